// Swaps the last two axes of two complex tensors with AsdSip.

#include <utility>
#include <vector>

#include "acl/acl.h"
#include "acl_meta.h"
#include "asdsip.h"
#include "check.h"

using namespace AsdSip;
using Values = std::vector<std::complex<float>>;

static aclTensor* CreateTensor(const std::vector<int64_t>& shape, void* device) {
  aclTensor* tensor = aclCreateTensor(shape.data(), shape.size(), ACL_COMPLEX64, nullptr, 0,
                                      ACL_FORMAT_ND, shape.data(), shape.size(), device);
  Require(tensor != nullptr);
  return tensor;
}

static Values Swap(const Values& input, std::vector<int64_t> shape, aclrtStream stream) {
  const size_t bytes = input.size() * sizeof(input[0]);
  void* inDevice = nullptr;
  void* outDevice = nullptr;
  Check(aclrtMalloc(&inDevice, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMalloc(&outDevice, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMemcpy(inDevice, bytes, input.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  aclTensor* in = CreateTensor(shape, inDevice);
  std::swap(shape[shape.size() - 2], shape.back());
  aclTensor* out = CreateTensor(shape, outDevice);

  size_t workspaceSize = 0;
  void* workspace = nullptr;
  Require(swapLast2AxesGetWorkspaceSize(in, out, &workspaceSize) == AsdSip::NO_ERROR);
  Require(aclrtMalloc(&workspace, workspaceSize, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS);
  Require(swapLast2Axes(in, out, stream, workspace) == AsdSip::ErrorType::ACL_SUCCESS);
  Check(aclrtSynchronizeStream(stream));

  Values output(input.size());
  Check(aclrtMemcpy(output.data(), bytes, outDevice, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  for (const auto& value : output) std::printf("%g ", value.real());
  std::printf("\n");

  Check(aclDestroyTensor(in));
  Check(aclDestroyTensor(out));
  Check(aclrtFree(inDevice));
  Check(aclrtFree(outDevice));
  Check(aclrtFree(workspace));
  return output;
}

int main() {
  const int32_t deviceId = 0;
  aclrtStream stream = nullptr;
  Check(aclInit(nullptr));
  Check(aclrtSetDevice(deviceId));
  Check(aclrtCreateStream(&stream));

  Require(Swap({1, 2, 3}, {1, 3}, stream) == Values{1, 2, 3});
  Require(Swap({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, {2, 2, 3}, stream) ==
          Values{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11});

  Check(aclrtDestroyStream(stream));
  Check(aclrtResetDevice(deviceId));
  Check(aclFinalize());
}
