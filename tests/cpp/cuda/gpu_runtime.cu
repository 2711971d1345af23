// The tests' device on a real GPU. compute-sanitizer guards the ends of its memory.

#include <cuda_runtime_api.h>

#include <stdexcept>

#include "device.h"

namespace lanewise::test {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

// It does not wait for the default stream, so work that went there by mistake comes too late.
cudaStream_t stream() {
  static const cudaStream_t made = [] {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }();
  return made;
}

}  // namespace

std::shared_ptr<void> device_memory(std::int64_t bytes, bool /*guard_start*/) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

void copy_bytes(void* to, const void* from, std::int64_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
  check(cudaStreamSynchronize(stream()));
}

Context device_context() { return {.stream = stream()}; }

}  // namespace lanewise::test
