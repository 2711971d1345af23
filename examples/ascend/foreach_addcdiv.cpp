// Computes x1 + (x2 / x3) * 0.5 on lists of two tensors with aclnn.

#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_foreach_addcdiv_scalar.h"
#include "check.h"

using Values = std::vector<float>;

// Copies the values to the device, and appends the new block to `blocks`.
static aclTensor* CreateTensor(const Values& values, const std::vector<int64_t>& shape,
                               std::vector<void*>& blocks) {
  const size_t bytes = values.size() * sizeof(float);
  void* device = nullptr;
  Check(aclrtMalloc(&device, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMemcpy(device, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  blocks.push_back(device);
  aclTensor* tensor = aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT, nullptr, 0,
                                      ACL_FORMAT_ND, shape.data(), shape.size(), device);
  Require(tensor != nullptr);
  return tensor;
}

static aclTensorList* CreateList(const Values& matrix, const Values& row,
                                 std::vector<void*>& blocks) {
  const aclTensor* tensors[] = {CreateTensor(matrix, {2, 3}, blocks),
                                CreateTensor(row, {1, 3}, blocks)};
  aclTensorList* list = aclCreateTensorList(tensors, 2);
  Require(list != nullptr);
  return list;
}

static Values CopyOut(const void* device, size_t count) {
  Values values(count);
  const size_t bytes = count * sizeof(float);
  Check(aclrtMemcpy(values.data(), bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  for (const float value : values) std::printf("%g ", value);
  std::printf("\n");
  return values;
}

int main() {
  const int32_t deviceId = 0;
  aclrtStream stream = nullptr;
  Check(aclInit(nullptr));
  Check(aclrtSetDevice(deviceId));
  Check(aclrtCreateStream(&stream));

  std::vector<void*> blocks;
  aclTensorList* out = CreateList(Values(6), Values(3), blocks);
  aclTensorList* x1 = CreateList({1, 2, 3, 4, 5, 6}, {7, 8, 9}, blocks);
  aclTensorList* x2 = CreateList({4, 4, 4, 8, 8, 8}, {-6, 3, 0}, blocks);
  aclTensorList* x3 = CreateList({1, 2, 4, 1, 2, 4}, {3, 3, 3}, blocks);
  aclTensor* scalar = CreateTensor({0.5F}, {1}, blocks);

  uint64_t workspaceSize = 0;
  aclOpExecutor* executor = nullptr;
  Check(aclnnForeachAddcdivScalarGetWorkspaceSize(x1, x2, x3, scalar, out, &workspaceSize,
                                                  &executor));
  void* workspace = nullptr;
  if (workspaceSize > 0) {
    Check(aclrtMalloc(&workspace, workspaceSize, ACL_MEM_MALLOC_HUGE_FIRST));
    blocks.push_back(workspace);
  }
  Check(aclnnForeachAddcdivScalar(workspace, workspaceSize, executor, stream));
  Check(aclrtSynchronizeStream(stream));

  Require(CopyOut(blocks[0], 6) == Values{3, 3, 3.5F, 8, 7, 7});
  Require(CopyOut(blocks[1], 3) == Values{6, 8.5F, 9});

  for (aclTensorList* list : {x1, x2, x3, out}) Check(aclDestroyTensorList(list));
  Check(aclDestroyTensor(scalar));
  for (void* block : blocks) Check(aclrtFree(block));
  Check(aclrtDestroyStream(stream));
  Check(aclrtResetDevice(deviceId));
  Check(aclFinalize());
}
