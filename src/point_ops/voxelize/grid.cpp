#include "point_ops/voxelize/grid.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/float_environment.h"

namespace lanewise::detail {
namespace {

constexpr std::array kAxisNames{"x", "y", "z"};
constexpr std::uint64_t kMostGridSlots = 1 << 26;  // Such a table takes 256 MiB.
// This many cells from the origin, rounding to float32 moves a face by up to 1/256 of a cell.
// Detectors' grids reach a few thousand.
constexpr double kFloat32Reach = 1 << 16;
// Nothing is rounded on an axis that starts at 0 with a power of two as its size. This far, float32
// also holds the cells' centres.
constexpr double kExactReach = 1 << 22;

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
  grid.arithmetic = dtype_of<Real>();
  for (int axis = 0; axis < 3; ++axis) {
    const auto size = static_cast<Real>(settings.voxel_size[axis]);
    const auto min = static_cast<Real>(settings.point_range[axis]);
    const auto max = static_cast<Real>(settings.point_range[axis + 3]);
    const double cells = std::round((max - min) / size);
    if (!(cells >= 1 && cells <= kMostRows)) {
      fail_value(op, "point_range and voxel_size give ", cells, " cells along ", kAxisNames[axis],
                 ", expected 1 to ", kMostRows);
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

bool needs_float64(const VoxelSettings& settings) {
  using Limits = std::numeric_limits<float>;
  for (int axis = 0; axis < 3; ++axis) {
    const double size = settings.voxel_size[axis];
    const double reach = std::max(-settings.point_range[axis], settings.point_range[axis + 3]);
    const bool exact = settings.point_range[axis] == 0 && size == std::ldexp(1.0, std::ilogb(size));
    if (reach > (exact ? kExactReach : kFloat32Reach) * size || size < Limits::min() ||
        reach > Limits::max() / 4) {
      return true;
    }
  }
  return false;
}

void check_resolution(const char* op, const VoxelSettings& settings, DType points) {
  if (points == DType::float64 || !needs_float64(settings)) return;
  const int fraction_bits = points == DType::float32 ? 23 : points == DType::float16 ? 10 : 7;
  for (int axis = 0; axis < 3; ++axis) {
    const double nearest = std::max(settings.point_range[axis], -settings.point_range[axis + 3]);
    const double step = nearest > 0 ? std::ldexp(1.0, std::ilogb(nearest) - fraction_bits) : 0;
    if (step <= settings.voxel_size[axis]) continue;
    fail_value(op, "the points are ", points, ", which cannot resolve this grid: ", nearest,
               " from the origin along ", kAxisNames[axis], ", it moves in steps of ", step,
               ", but voxel_size is ", settings.voxel_size[axis],
               "; use float64 points, or subtract an origin before narrowing them");
  }
}

VoxelGrid make_grid(const char* op, const VoxelSettings& settings, DType points) {
  const bool wide = points == DType::float64 || needs_float64(settings);
  return wide ? grid_in<double>(op, settings) : grid_in<float>(op, settings);
}

}  // namespace lanewise::detail
