#pragma once

#include <cstdint>
#include <vector>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "ops/voxelize/grid.h"
#include "ops/voxelize/pillars.h"

namespace lanewise::detail {

// The clouds' points, grouped by voxel. Each result is written from this.
class GroupedClouds {
 public:
  // With `widen`, 16-bit points are converted first, as mean() and pillars() need.
  explicit GroupedClouds(const VoxelCall& call, bool widen = false);

  Voxels voxels();
  VoxelFeatures mean();
  VoxelFeatures pillars(PillarLayout layout);
  Tensor voxel_ids() const;
  VoxelStatistics statistics() const;

 private:
  struct Cloud {
    Rows points;
    Groups groups;
    std::int64_t first_point = 0;
    std::int64_t first_voxel = 0;
  };

  VoxelFeatures write(const Dims& voxel_shape, FunctionRef<void(const VoxelTile&)> write_tile);

  VoxelCall call_;
  Isa isa_;
  DType dtype_;
  std::int64_t columns_;
  std::vector<Cloud> clouds_;
  std::int64_t points_ = 0;
  std::int64_t voxels_ = 0;
};

Tensor dynamic_coordinates(const VoxelCall& call);

}  // namespace lanewise::detail
