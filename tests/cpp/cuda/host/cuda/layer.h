#pragma once

// Stands in for src/cuda/layer.h, so that kernels run on host threads under the sanitizers.

#include <cstring>
#include <memory>

#include "core/function_ref.h"
#include "core/half.h"
#include "cuda/kernel.h"

#define LANEWISE_DEVICE inline
#define LANEWISE_UNROLL
#define LANEWISE_NO_UNROLL

namespace lanewise::detail::gpu {

void barrier();

// Ends the program on an access that would fault on a GPU.
void require_alignment(const void* address, std::size_t alignment);

template <class T>
T load(const std::byte* address) {
  require_alignment(address, alignof(T));
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store(std::byte* address, const T& value) {
  require_alignment(address, alignof(T));
  std::memcpy(address, &value, sizeof value);
}

inline float to_float(Float16 x) { return widen(x); }
inline float to_float(BFloat16 x) { return widen(x); }
inline Float16 nearest_float16(float x) { return to_float16(x); }
inline BFloat16 nearest_bfloat16(float x) { return to_bfloat16(x); }

// Runs every thread of every block. Only if `cooperative` may they call barrier().
void run_grid(std::int64_t blocks, bool cooperative, FunctionRef<void(Thread)> body);

template <class Kernel>
void launch(const Queue& /*queue*/, std::int64_t blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= kMaxKernelBytes);
  if constexpr (Cooperative<Kernel>) {
    const auto shared = std::make_unique<typename Kernel::Shared[]>(blocks);
    std::memset(static_cast<void*>(shared.get()), 0xA5, blocks * sizeof shared[0]);
    run_grid(blocks, true, [&](Thread thread) { kernel(thread, shared[thread.block]); });
  } else {
    run_grid(blocks, false, kernel);
  }
}

}  // namespace lanewise::detail::gpu
