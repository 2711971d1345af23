#pragma once

// The back ends of compare get only calls whose arguments have passed the checks.

#include <array>
#include <span>

#include "cuda/queue.h"
#include "elementwise/plan.h"
#include "tensor_ops/compare/plan.h"

namespace lanewise::detail {

struct CompareCall {
  std::array<OperandKind, 3> kinds() const {
    const OperandKind input{comparison.width};
    return {OperandKind{mode == MaskMode::bit ? OperandKind::kPacked : 1, true}, input, input};
  }

  ElementwisePlan plan() const {
    const std::array all = kinds();
    ElementwisePlan plan({all.begin(), all.begin() + operands.size()});
    plan.add(shape, operands);
    return plan;
  }

  const Comparison& comparison;
  MaskMode mode;
  const Dims& shape;
  // The mask comes first, then one or two inputs, to which `swap_operands` has been applied.
  std::span<const TensorView* const> operands;
};

namespace cpu {
void compare(const char* op, const CompareCall& call, const Context& context);
}

namespace gpu {
void compare(const Queue& queue, const ElementwisePlan& plan, const Comparison& comparison);
}

}  // namespace lanewise::detail
