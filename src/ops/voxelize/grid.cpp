#include "ops/voxelize/grid.h"

#include <cmath>
#include <string>

#include "core/check.h"
#include "core/float_environment.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr std::array kAxisNames{"x", "y", "z"};
constexpr std::uint64_t kMostGridSlots = 1 << 26;  // A table of 256 MiB.

struct Preset {
  std::string_view name;
  VoxelSettings settings;
};

// OpenPCDet's values, with its test-time limit on voxels.
constexpr std::array kPresets{
    Preset{"kitti-pillars", {{.16, .16, 4}, {0, -39.68, -3, 69.12, 39.68, 1}, 32, 40000}},
    Preset{"kitti-second", {{.05, .05, .1}, {0, -40, -3, 70.4, 40, 1}, 5, 40000}},
    Preset{"nuscenes-pillars", {{.2, .2, 8}, {-51.2, -51.2, -5, 51.2, 51.2, 3}, 20, 30000}},
    Preset{"nuscenes-centerpoint", {{.075, .075, .2}, {-54, -54, -5, 54, 54, 3}, 10, 160000}},
    Preset{"waymo-pillars", {{.32, .32, 6}, {-74.88, -74.88, -2, 74.88, 74.88, 4}, 20, 150000}},
    Preset{"waymo-centerpoint", {{.1, .1, .15}, {-75.2, -75.2, -2, 75.2, 75.2, 4}, 5, 150000}},
    Preset{"argoverse2", {{.1, .1, .2}, {-200, -200, -20, 200, 200, 20}, 20, 160000}},
};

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

void detail::check_settings(const char* op, const VoxelSettings& settings) {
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

VoxelGrid detail::make_grid(const char* op, const VoxelSettings& settings, DType points) {
  return points == DType::float64 ? grid_in<double>(op, settings) : grid_in<float>(op, settings);
}

void detail::check_points(const char* op, Name name, const TensorView& points) {
  if (!is_float(points.dtype())) {
    fail_type(op, name, " has dtype ", points.dtype(),
              ", expected float16, bfloat16, float32 or float64");
  }
  if (points.rank() != 2 || points.shape()[1] < 3) {
    fail_value(op, name, " has shape ", points.shape(),
               ", expected [N, C] with at least 3 columns: x, y, z");
  }
  if (points.shape()[0] > kMostRows) {
    fail_value(op, name, " has ", points.shape()[0], " rows, expected at most ", kMostRows);
  }
}

Voxelizer::Voxelizer(const VoxelSettings& settings) : settings_(settings) {
  check_settings("Voxelizer", settings);
}

Voxelizer Voxelizer::preset(std::string_view name) {
  std::string known;
  for (const Preset& preset : kPresets) {
    if (preset.name == name) return Voxelizer(preset.settings);
    known.append(known.empty() ? "" : ", ").append(preset.name);
  }
  fail_value("Voxelizer", "unknown preset '", name, "', expected one of ", known);
}

std::vector<std::string_view> Voxelizer::presets() {
  std::vector<std::string_view> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.push_back(preset.name);
  return names;
}

std::array<std::int64_t, 3> Voxelizer::grid_size(DType points) const {
  return make_grid("Voxelizer", settings_, points).cells;
}

}  // namespace lanewise
