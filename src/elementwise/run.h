#pragma once

#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "elementwise/plan.h"

namespace lanewise::detail {

// A run of elements for a kernel. Each operand is dense and aligned to its element. A packed one
// starts on a byte, and the kernel zeroes the unused bits of the last byte that it writes. A tile
// of dense tensors can be very long; strided and broadcast operands come through buffers in L1.
struct Tile {
  std::byte* const* data;  // One pointer for each operand.
  std::int64_t size;
  int worker;
  // The outputs will not fit the cache, and the first is aligned to a cache line. A kernel that
  // streams calls finish_streaming() before it returns.
  bool stream;
  std::size_t position = 0;  // The index in the lists of the tensors that the tile is part of.
};

// Covers the plan with tiles, in one balanced parallel pass. `threads` comes from plan_threads().
void run_elementwise(const ElementwisePlan& plan, int threads,
                     FunctionRef<void(const Tile&)> kernel);

}  // namespace lanewise::detail
