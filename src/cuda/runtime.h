#pragma once

// Only the few files that call the CUDA runtime include this header.

#include <cuda_runtime_api.h>

#include "cuda/queue.h"

namespace lanewise::detail::gpu {

// Throws unless `status` is success.
void check(const Queue& queue, cudaError_t status);

// Drops an error that a destructor cannot throw, which the application would otherwise take for
// that of its own next launch.
inline void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

// Makes the queue's device the thread's current one while it lives.
class DeviceScope {
 public:
  explicit DeviceScope(const Queue& queue);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = 0;
  bool switched_ = false;
};

inline cudaStream_t stream_of(const Queue& queue) {
  return static_cast<cudaStream_t>(queue.context.stream);
}

}  // namespace lanewise::detail::gpu
