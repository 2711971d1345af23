#pragma once

// These helpers serve kernels whose threads work independently of each other.

#include <algorithm>

#include "core/check.h"
#include "cuda/layer.h"

namespace lanewise::detail::gpu {

// Calls `body(i)` for each i below `count`, each in a thread of its own.
template <class Body>
struct ForEach {
  std::int64_t count;
  Body body;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    if (thread.in_grid() < count) body(thread.in_grid());
  }
};

template <class Body>
void for_each_thread(const Queue& queue, std::int64_t count, const Body& body) {
  launch(queue, ceil_div(count, kThreads), ForEach<Body>{count, body});
}

// Returns the number of threads for a pass that reduces `rows` into a few totals. Thread i takes
// the rows i, i + threads and so on, so that few atomic operations reach the totals.
constexpr std::int64_t threads_for_totals(std::int64_t rows) {
  return std::min<std::int64_t>(ceil_div(rows, 8), 1 << 17);
}

// Takes an atomic minimum, but skips the write if it would change nothing. Reads of one address
// proceed in parallel, whereas atomic writes to it are serialized.
template <class T>
LANEWISE_DEVICE void lower_to(T* address, T value) {
  if (value < atomic_load(address)) atomic_min(address, value);
}

}  // namespace lanewise::detail::gpu
