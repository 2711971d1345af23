#pragma once

// Staging copies elements between a strided operand and a dense buffer.

#include <cstddef>
#include <cstdint>
#include <span>

#include "elementwise/plan.h"

namespace lanewise::detail {

struct StridedOperand {
  std::byte* base;
  OperandKind kind;
  std::span<const std::int64_t> lengths;  // The innermost axis comes first.
  std::span<const std::int64_t> strides;
  bool from_memory = false;  // The call's operands exceed the caches.

  std::byte* address(std::int64_t element) const;
};

// Moves elements [begin, begin + count) into `buffer` for an input, and out of it for an output.
// For a packed operand the range starts on a byte of its row, and `buffer` has one spare byte.
void stage(const StridedOperand& operand, std::int64_t begin, std::int64_t count,
           std::byte* buffer);

}  // namespace lanewise::detail
