#pragma once

#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "lanewise/voxelize.h"

namespace lanewise::detail {

// A tile of one cloud's voxels, and where its results start. Coordinates are already there.
struct VoxelTile {
  RowView points;
  const GroupTile& groups;
  void* features;
  std::int32_t* num_points;
  const std::int32_t* zyx;
  std::int64_t zyx_stride;
};

inline std::int64_t pillar_columns(std::int64_t point_columns, PillarLayout layout) {
  return point_columns + (layout.with_distance ? 7 : 6);
}

// The centre of cell 0. Detectors compute it in Python, so in float64.
inline double first_centre_of(const VoxelSettings& settings, int axis) {
  return settings.voxel_size[axis] / 2 + settings.point_range[axis];
}

// Writes the features of float32 or float64 points to `out`, in that dtype.
void write_pillars(const VoxelTile& tile, const VoxelSettings& settings, PillarLayout layout,
                   void* out);

}  // namespace lanewise::detail
