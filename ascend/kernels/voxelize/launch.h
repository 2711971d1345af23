#pragma once

// Launches the voxelization kernel directly, with only the ACL runtime.

#include <cstdint>
#include <vector>

#include "acl/acl.h"
#include "plan.h"

struct VoxelizationResult {
  std::vector<float> voxels;   // [M, maxPoints, columns]
  std::vector<int32_t> coors;  // [M, 3] as z, y, x.
  std::vector<int32_t> numPoints;
};

// Copies the points to the device, runs the kernel and copies its results back. It throws
// std::runtime_error if ACL reports a failure.
VoxelizationResult Voxelize(const std::vector<float>& points, int64_t columns,
                            const VoxelizationSettings& settings, aclrtStream stream);
