#pragma once

// This header stands in for src/cuda/layer.h, so that kernels run on host threads under the
// sanitizers.

#include <atomic>
#include <cstring>
#include <functional>
#include <memory>

#include "core/function_ref.h"
#include "core/half.h"
#include "cuda/kernel.h"

#define LANEWISE_DEVICE inline
#define LANEWISE_UNROLL
#define LANEWISE_NO_UNROLL

namespace lanewise::detail::gpu {

void barrier();

// Makes the next wait for the device throw the message. Unlike a GPU's, the thread goes on, and the
// device works again afterwards.
void fail_on_device(const char* message);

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

// May run others of the grid's threads before it returns. Each atomic operation starts with it, so
// threads overtake each other at every step that could race, however few cores the host has.
void give_way();

template <class T>
T atomic_load(const T* address) {
  give_way();
  return std::atomic_ref(*const_cast<T*>(address)).load(std::memory_order_relaxed);
}

inline std::uint32_t atomic_add(std::uint32_t* address, std::uint32_t value) {
  give_way();
  return std::atomic_ref(*address).fetch_add(value, std::memory_order_relaxed);
}

template <class T>
T atomic_min(T* address, T value) {
  T held = atomic_load(address);
  const std::atomic_ref word(*address);
  while (value < held && !word.compare_exchange_weak(held, value, std::memory_order_relaxed)) {
  }
  return held;
}

inline std::uint32_t compare_and_swap(std::uint32_t* address, std::uint32_t expected,
                                      std::uint32_t value) {
  give_way();
  std::atomic_ref(*address).compare_exchange_strong(expected, value, std::memory_order_relaxed);
  return expected;
}

inline float to_float(Float16 x) { return widen(x); }
inline float to_float(BFloat16 x) { return widen(x); }
inline Float16 nearest_float16(float x) { return to_float16(x); }
inline BFloat16 nearest_bfloat16(float x) { return to_bfloat16(x); }

// Runs every thread of every block. Only if `cooperative` may they call barrier().
void run_grid(std::int64_t blocks, bool cooperative, FunctionRef<void(Thread)> body);

// Does a step of the stream's work now, or records it if a graph is being captured.
void enqueue(std::function<void()> step);

// As on a GPU, a launch copies the kernel's arguments.
template <class Kernel>
void launch(const Queue& /*queue*/, std::int64_t blocks, const Kernel& kernel) {
  static_assert(sizeof(Kernel) <= kMaxKernelBytes);
  if (blocks == 0) return;
  enqueue([blocks, kernel] {
    if constexpr (Cooperative<Kernel>) {
      const auto shared = std::make_unique<typename Kernel::Shared[]>(blocks);
      std::memset(static_cast<void*>(shared.get()), 0xA5, blocks * sizeof shared[0]);
      run_grid(blocks, true, [&](Thread thread) { kernel(thread, shared[thread.block]); });
    } else {
      run_grid(blocks, false, kernel);
    }
  });
}

}  // namespace lanewise::detail::gpu
