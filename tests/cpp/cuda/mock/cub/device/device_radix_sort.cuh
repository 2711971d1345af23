#pragma once

#include <cuda_runtime_api.h>

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* /*other*/) : current(current) {}
  T* Current() const { return current; }
  T* current;
};

// It sorts nothing. Like CUB's, it takes the thread's last error for its own.
struct DeviceRadixSort {
  static cudaError_t SortPairs(const auto&...) { return cudaGetLastError(); }
};

}  // namespace cub
