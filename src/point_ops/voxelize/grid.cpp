#include "point_ops/voxelize/grid.h"

#include <cmath>

#include "core/check.h"
#include "core/float_environment.h"

namespace lanewise::detail {
namespace {

constexpr std::array kAxisNames{"x", "y", "z"};
constexpr std::uint64_t kMostGridSlots = 1 << 26;  // Such a table takes 256 MiB.

void check_axis(const char* op, const VoxelSettings& settings, int axis) {
  const double size = settings.voxel_size[axis];
  const double min = settings.point_range[axis];
  const double max = settings.point_range[axis + 3];
  if (!std::isfinite(size) || size <= 0) {
    fail_value(op, "voxel_size is ", size, " along ", kAxisNames[axis],
               ", expected a finite number above 0");
  }
  if (!std::isfinite(min) || !std::isfinite(max) || min >= max) {
    fail_value(op, "point_range runs from ", min, " to ", max, " along ", kAxisNames[axis],
               ", expected finite numbers with the minimum below the maximum, in the order "
               "(x_min, y_min, z_min, x_max, y_max, z_max)");
  }
}

template <class Real>
VoxelGrid grid_in(const char* op, const VoxelSettings& settings) {
  const DefaultFloatEnvironment environment;
  VoxelGrid grid{};
  for (int axis = 0; axis < 3; ++axis) {
    const auto size = static_cast<Real>(settings.voxel_size[axis]);
    const auto min = static_cast<Real>(settings.point_range[axis]);
    const auto max = static_cast<Real>(settings.point_range[axis + 3]);
    const double cells = std::round((max - min) / size);
    if (!(cells >= 1 && cells <= kMostRows)) {
      fail_value(op, "point_range and voxel_size give ", cells, " cells along ", kAxisNames[axis],
                 ", expected 1 to ", kMostRows,
                 sizeof(Real) == 4 ? "; float32 cannot resolve this grid, use float64 points" : "");
    }
    grid.min[axis] = min;
    grid.size[axis] = size;
    grid.cells[axis] = static_cast<std::int64_t>(cells);
  }
  const auto [x, y, z] = grid.cells;
  grid.key = KeyLayout(std::array{z, y, x});
  if (grid.key.bits > 64) {
    fail_value(op, "a grid of ", x, " x ", y, " x ", z, " cells needs ", grid.key.bits,
               " bits to name a cell, expected at most 64; use larger voxels or a smaller range");
  }
  if (settings.strategy == VoxelStrategy::grid && grid.key.largest >= kMostGridSlots) {
    fail_value(op, "strategy 'grid' would need a table of ", (grid.key.largest >> 18) + 1,
               " MiB for ", x, " x ", y, " x ", z, " cells, expected at most ",
               kMostGridSlots >> 18, " MiB; use 'auto' or 'hash'");
  }
  return grid;
}

}  // namespace

void check_settings(const char* op, const VoxelSettings& settings) {
  for (int axis = 0; axis < 3; ++axis) check_axis(op, settings, axis);
  if (settings.max_points < 1 || settings.max_points > kMostRows) {
    fail_value(op, "max_points is ", settings.max_points, ", expected 1 to ", kMostRows);
  }
  if (const std::int64_t limit = settings.max_voxels.value_or(1); limit < 1) {
    fail_value(op, "max_voxels is ", limit, ", expected at least 1; leave it out for no limit");
  }
  if (settings.order > VoxelOrder::sorted) {
    fail_value(op, "unknown order ", static_cast<int>(settings.order));
  }
  if (settings.strategy > VoxelStrategy::sort) {
    fail_value(op, "unknown strategy ", static_cast<int>(settings.strategy));
  }
  grid_in<double>(op, settings);
}

VoxelGrid make_grid(const char* op, const VoxelSettings& settings, DType points) {
  return points == DType::float64 ? grid_in<double>(op, settings) : grid_in<float>(op, settings);
}

}  // namespace lanewise::detail
