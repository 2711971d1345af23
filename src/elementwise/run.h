#pragma once

#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "elementwise/plan.h"

namespace lanewise::detail {

// A tile is the range of elements for one call of a kernel. Its operands are dense and aligned to
// their elements, as strided and broadcast ones are copied through L1. Without those it can be very
// long. A packed operand starts on a byte, and the kernel zeroes the unused bits of its last byte.
struct Tile {
  std::byte* const* data;  // There is one pointer for each operand.
  std::int64_t size;
  int worker;
  // This is set if the outputs will not fit the cache and the first is aligned to a cache line. A
  // kernel that uses streaming stores must call finish_streaming() before it returns.
  bool stream;
  std::size_t position = 0;  // The tile belongs to the tensors at this index of the lists.
};

// Covers the plan with tiles, in one balanced parallel pass. `threads` comes from plan_threads().
void run_elementwise(const ElementwisePlan& plan, int threads,
                     FunctionRef<void(const Tile&)> kernel);

}  // namespace lanewise::detail
