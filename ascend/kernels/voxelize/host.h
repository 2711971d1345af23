#pragma once

// The host's side of the voxelization kernel. It uses only the ACL runtime.

#include <array>
#include <cstdint>
#include <vector>

#include "acl/acl.h"
#include "kernel/tiling.h"

struct VoxelizationSettings {
  std::array<float, 3> voxelSize;   // x, y, z.
  std::array<float, 6> pointRange;  // The three minima, then the three maxima.
  int64_t maxPoints;
  int64_t maxVoxels;
  VoxelizationMethod method;
  int32_t cores;  // At most the chip's vector cores.
};

struct VoxelizationPlan {
  VoxelizationTiling tiling;
  uint64_t workspaceBytes;
};

// Throws std::invalid_argument if the settings or the input exceed the kernel's limits.
VoxelizationPlan PlanVoxelization(const VoxelizationSettings& settings, int64_t pointCount,
                                  int64_t columns);

struct VoxelizationResult {
  std::vector<float> voxels;   // [M, maxPoints, columns]
  std::vector<int32_t> coors;  // [M, 3] as z, y, x.
  std::vector<int32_t> numPoints;
};

// Copies the points to the device, runs the kernel and copies its results back. It throws
// std::runtime_error if ACL reports a failure.
VoxelizationResult Voxelize(const std::vector<float>& points, int64_t columns,
                            const VoxelizationSettings& settings, aclrtStream stream);
