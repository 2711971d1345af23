#pragma once

#include <cuda_runtime_api.h>

namespace cub {

// It adds nothing. Like CUB's, it takes the thread's last error for its own.
struct DeviceScan {
  static cudaError_t InclusiveScan(const auto&...) { return cudaGetLastError(); }
};

}  // namespace cub
