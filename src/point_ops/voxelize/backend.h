#pragma once

// Each back end gets a request that has passed the checks.

#include "core/function_ref.h"
#include "cuda/queue.h"
#include "point_ops/voxelize/request.h"

namespace lanewise::detail {

// A back end calls this once with the number of voxels. Only then do the targets have memory.
// A GPU passes 0 if no target's size depends on that number, so as not to wait for it.
using Reserve = FunctionRef<void(std::int64_t voxels)>;

// Returns whether the request needs the points to be grouped. Dynamic coordinates alone do not.
inline bool needs_groups(const VoxelRequest& request) { return !request.out[Product::cells]; }

namespace cpu {
std::int64_t scratch_bytes(const VoxelRequest& request);
void voxelize(const VoxelRequest& request, Reserve reserve);
}  // namespace cpu

namespace gpu {
inline Queue queue_of(const VoxelRequest& request) {
  return {request.op, request.device(), request.context};
}
std::int64_t scratch_bytes(const VoxelRequest& request);
void voxelize(const VoxelRequest& request, Reserve reserve);
}  // namespace gpu

}  // namespace lanewise::detail
