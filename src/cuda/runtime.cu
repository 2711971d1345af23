#include <limits>
#include <new>

#include "core/fail.h"
#include "cuda/layer.h"
#include "cuda/runtime.h"

namespace lanewise::detail::gpu {
namespace {

const char* advice_for(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "; the NVIDIA driver is missing, or older than this build's CUDA toolkit";
    case cudaErrorNoKernelImageForDevice:
      return "; add this GPU to CMAKE_CUDA_ARCHITECTURES (sm_75 or later) and rebuild";
    default:
      return "";
  }
}

}  // namespace

void check(const Queue& queue, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next call that asks for the last error would fail too.
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  fail_runtime(queue.op, "CUDA failed on ", queue.device, ": ", cudaGetErrorString(status),
               advice_for(status));
}

DeviceScope::DeviceScope(const Queue& queue) {
  check(queue, cudaGetDevice(&previous_));
  switched_ = previous_ != queue.device.index;
  if (switched_) check(queue, cudaSetDevice(queue.device.index));
}

DeviceScope::~DeviceScope() {
  if (switched_) ignore(cudaSetDevice(previous_));
}

void launch_entry(const Queue& queue, std::int64_t blocks, const void* entry, const void* kernel) {
  if (blocks == 0) return;
  if (blocks > std::numeric_limits<int>::max()) {
    fail_runtime(queue.op, "the tensors need ", blocks, " blocks, more than a CUDA grid holds");
  }
  const DeviceScope scope(queue);
  void* argument = const_cast<void*>(kernel);
  check(queue, cudaLaunchKernel(entry, dim3(static_cast<unsigned>(blocks)), dim3(kThreads),
                                &argument, 0, stream_of(queue)));
}

}  // namespace lanewise::detail::gpu
