#pragma once

// This header holds everything that kernels use of CUDA. The tests replace this header to run the
// same kernels on host threads, so whatever is added here needs a twin in
// tests/cpp/cuda/host/cuda/layer.h.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/half.h"
#include "cuda/kernel.h"

#define LANEWISE_DEVICE __device__ __forceinline__
#define LANEWISE_UNROLL _Pragma("unroll")
#define LANEWISE_NO_UNROLL _Pragma("unroll 1")

// assert() calls this function, but its header does not declare it in a release build.
extern "C" __host__ __device__ void __assert_fail(const char* message, const char* file,
                                                  unsigned line, const char* function) noexcept;

namespace lanewise::detail::gpu {

LANEWISE_DEVICE void barrier() { __syncthreads(); }

// Fails an assertion, in release builds too. CUDA prints the message and stops the kernel, and
// every later call of the process on that device fails.
LANEWISE_DEVICE void fail_on_device(const char* message) {
  __assert_fail(message, "lanewise", 0, "a kernel");
  __trap();  // Nothing returns here, so no register is saved for the call above.
}

// The address is a multiple of alignof(T).
template <class T>
LANEWISE_DEVICE T load(const std::byte* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
LANEWISE_DEVICE void store(std::byte* address, const T& value) {
  *reinterpret_cast<T*>(address) = value;
}

// These atomic operations work on a std::uint32_t or std::uint64_t in device memory. They order no
// other access. Those that write return the previous value.
template <class T>
LANEWISE_DEVICE T atomic_load(const T* address) {
  return *static_cast<const volatile T*>(address);
}

LANEWISE_DEVICE std::uint32_t atomic_add(std::uint32_t* address, std::uint32_t value) {
  return atomicAdd(address, value);
}
LANEWISE_DEVICE std::uint32_t atomic_min(std::uint32_t* address, std::uint32_t value) {
  return atomicMin(address, value);
}
LANEWISE_DEVICE std::uint64_t atomic_min(std::uint64_t* address, std::uint64_t value) {
  return atomicMin(reinterpret_cast<unsigned long long*>(address), value);
}
LANEWISE_DEVICE std::uint32_t compare_and_swap(std::uint32_t* address, std::uint32_t expected,
                                               std::uint32_t value) {
  return atomicCAS(address, expected, value);
}

LANEWISE_DEVICE float to_float(Float16 x) { return __half2float(__ushort_as_half(x.bits)); }
LANEWISE_DEVICE float to_float(BFloat16 x) { return __uint_as_float(unsigned{x.bits} << 16); }
LANEWISE_DEVICE Float16 nearest_float16(float x) { return {__half_as_ushort(__float2half_rn(x))}; }
LANEWISE_DEVICE BFloat16 nearest_bfloat16(float x) {
  return {__bfloat16_as_ushort(__float2bfloat16_rn(x))};
}

// Asking for four resident blocks allows 64 registers; left alone, ptxas spills to stay at 32.
// __grid_constant__ lets a kernel index its own arrays without a copy in local memory.
template <class Kernel>
__global__ void __launch_bounds__(kThreads, 4) enter(const __grid_constant__ Kernel kernel) {
  const Thread thread{blockIdx.x, static_cast<int>(threadIdx.x)};
  if constexpr (Cooperative<Kernel>) {
    __shared__ typename Kernel::Shared shared;
    kernel(thread, shared);
  } else {
    kernel(thread);
  }
}

void launch_entry(const Queue& queue, std::int64_t blocks, const void* entry, const void* kernel);

template <class Kernel>
void launch(const Queue& queue, std::int64_t blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= kMaxKernelBytes);
  launch_entry(queue, blocks, reinterpret_cast<const void*>(&enter<Kernel>), &kernel);
}

}  // namespace lanewise::detail::gpu
