#pragma once

#include <cstdint>

#include "lanewise/voxelize.h"

namespace lanewise::detail {

inline std::int64_t pillar_columns(std::int64_t point_columns, PillarLayout layout) {
  return point_columns + (layout.with_distance ? 7 : 6);
}

// The centre of cell 0. Detectors compute it in Python, so in float64.
inline double first_centre_of(const VoxelSettings& settings, int axis) {
  return settings.voxel_size[axis] / 2 + settings.point_range[axis];
}

// Pillars in float32 or float64 whose rows hold their raw columns so far.
struct RawPillars {
  void* features;
  DType dtype;
  std::int64_t count;
  std::int64_t point_columns;
  const std::int32_t* num_points;
  const std::int32_t* zyx;
  std::int64_t zyx_stride;
};

// Fills in the other columns of each point.
void decorate_pillars(const RawPillars& pillars, const VoxelSettings& settings,
                      PillarLayout layout);

}  // namespace lanewise::detail
