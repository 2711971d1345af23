#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor_ops/compare/plan.h"

namespace lanewise::detail {

// The operands are dense, as in a Tile. The caller has applied `swap_operands`.
struct CompareArgs {
  const std::byte* lhs;
  const std::byte* rhs;  // For a test against a number, it is `lhs`.
  std::byte* out;
  std::int64_t size;
  MaskMode mode;
  bool stream = false;
  bool from_memory = false;
};

using CompareKernel = void (*)(const Comparison&, const CompareArgs&);

CompareKernel compare_kernel(Isa isa, const Comparison& comparison);

}  // namespace lanewise::detail
