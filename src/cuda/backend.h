#pragma once

// What the operators ask of the CUDA back end, once their arguments have passed the checks. A build
// without CUDA links absent.cpp in its place.

#include <cstdint>
#include <memory>

#include "elementwise/plan.h"
#include "lanewise/context.h"
#include "lanewise/foreach.h"
#include "ops/compare/plan.h"
#include "ops/voxelize/grid.h"

namespace lanewise::detail::gpu {

// Where a call's work goes.
struct Queue {
  const char* op;
  Device device;
  const Context& context;
};

// Device memory that is allocated and freed in the order of the queue's stream.
std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes);

void swap_axes(const Queue& queue, const TensorView& x, const TensorView& out);

// The plan's operands are the mask, lhs and, unless the test is against a scalar, rhs.
void compare(const Queue& queue, const ElementwisePlan& plan, const Comparison& comparison);

// The plan's operands are out, x1, x2 and x3.
void addcdiv(const Queue& queue, const ElementwisePlan& plan, DType dtype, double scalar,
             Rounding rounding);

inline Queue queue_of(const VoxelCall& call) {
  return {call.op, call.clouds[0].device(), call.context};
}

// The methods of Voxelizer.
Voxels voxels(const VoxelCall& call);
VoxelsWithIds voxels_with_ids(const VoxelCall& call);
Tensor voxel_ids(const VoxelCall& call);
Tensor dynamic_coordinates(const VoxelCall& call);
VoxelFeatures voxel_means(const VoxelCall& call);
VoxelFeatures pillars(const VoxelCall& call, PillarLayout layout);

}  // namespace lanewise::detail::gpu
