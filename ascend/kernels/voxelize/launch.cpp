#include "launch.h"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "aclrtlaunch_voxelize.h"

namespace {

void Check(int64_t status) {
  if (status == ACL_SUCCESS) return;
  const char* message = aclGetRecentErrMsg();
  throw std::runtime_error(message != nullptr ? message : "an ACL call failed");
}

using DeviceMemory = std::unique_ptr<void, aclError (*)(void*)>;

DeviceMemory Allocate(uint64_t bytes) {
  void* block = nullptr;
  Check(aclrtMalloc(&block, std::max<uint64_t>(bytes, 1), ACL_MEM_MALLOC_HUGE_FIRST));
  return {block, aclrtFree};
}

// The kernel does not write the rows past its voxel count, so they start with a known value.
DeviceMemory AllocateOutput(uint64_t bytes) {
  DeviceMemory memory = Allocate(bytes);
  if (bytes > 0) Check(aclrtMemset(memory.get(), bytes, 0xFF, bytes));
  return memory;
}

template <class T>
std::vector<T> Download(const DeviceMemory& from, int64_t count) {
  std::vector<T> values(count);
  const size_t bytes = count * sizeof(T);
  if (count > 0)
    Check(aclrtMemcpy(values.data(), bytes, from.get(), bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  return values;
}

}  // namespace

VoxelizationResult Voxelize(const std::vector<float>& points, int64_t columns,
                            const VoxelizationSettings& settings, aclrtStream stream) {
  const auto floats = static_cast<int64_t>(points.size());
  planning::Require(columns > 0 && floats % columns == 0, "the points must be whole rows");
  VoxelizationPlan plan = PlanVoxelization(settings, floats / columns, columns);
  const int64_t rows = plan.tiling.maxVoxels;
  const int64_t voxelFloats = settings.maxPoints * columns;

  const size_t inputBytes = floats * sizeof(float);
  const DeviceMemory input = Allocate(inputBytes);
  const DeviceMemory voxels = AllocateOutput(rows * voxelFloats * sizeof(float));
  const DeviceMemory coors = AllocateOutput(rows * 3 * sizeof(int32_t));
  const DeviceMemory numPoints = AllocateOutput(rows * sizeof(int32_t));
  const DeviceMemory voxelCount = Allocate(sizeof(int32_t));
  const DeviceMemory workspace = Allocate(plan.workspaceBytes);
  if (floats > 0)
    Check(
        aclrtMemcpy(input.get(), inputBytes, points.data(), inputBytes, ACL_MEMCPY_HOST_TO_DEVICE));

  Check(ACLRT_LAUNCH_KERNEL(voxelize)(settings.cores, stream, input.get(), voxels.get(),
                                      coors.get(), numPoints.get(), voxelCount.get(),
                                      workspace.get(), &plan.tiling));
  Check(aclrtSynchronizeStream(stream));

  const int64_t count = Download<int32_t>(voxelCount, 1)[0];
  return {Download<float>(voxels, count * voxelFloats), Download<int32_t>(coors, count * 3),
          Download<int32_t>(numPoints, count)};
}
