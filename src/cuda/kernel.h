#pragma once

// A kernel is a struct that holds its arguments and has `operator()(Thread) const`. One whose
// threads cooperate declares a type `Shared`, takes a `Shared&` too, and may call barrier().

#include <cstddef>
#include <cstdint>

#include "cuda/queue.h"

namespace lanewise::detail::gpu {

inline constexpr int kThreads = 256;  // Every block has this many threads.
inline constexpr std::size_t kMaxKernelBytes = 4096;

struct Thread {
  std::int64_t block;
  int index;  // This is the thread's index within its block.

  constexpr std::int64_t in_grid() const { return block * kThreads + index; }
};

template <class Kernel>
concept Cooperative = requires {
  typename Kernel::Shared;
};

}  // namespace lanewise::detail::gpu
