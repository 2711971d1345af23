#pragma once

#include "cuda/queue.h"
#include "ops/voxelize/grid.h"

namespace lanewise::detail::gpu {

inline Queue queue_of(const VoxelCall& call) {
  return {call.op, call.clouds[0].device(), call.context};
}

Voxels voxels(const VoxelCall& call);
VoxelsWithIds voxels_with_ids(const VoxelCall& call);
Tensor voxel_ids(const VoxelCall& call);
Tensor dynamic_coordinates(const VoxelCall& call);
VoxelFeatures voxel_means(const VoxelCall& call);
VoxelFeatures pillars(const VoxelCall& call, PillarLayout layout);

}  // namespace lanewise::detail::gpu
