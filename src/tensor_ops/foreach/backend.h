#pragma once

// The back ends receive a checked call. The plan's operands are out, x1, x2 and x3, and `scalars`
// holds either one number for all positions or one for each.

#include <span>

#include "cuda/queue.h"
#include "elementwise/plan.h"
#include "lanewise/foreach.h"

namespace lanewise::detail {

inline double scalar_at(std::span<const double> scalars, std::size_t position) {
  return scalars[scalars.size() == 1 ? 0 : position];
}

namespace cpu {
void addcdiv(const char* op, const ElementwisePlan& plan, DType dtype,
             std::span<const double> scalars, Rounding rounding, const Context& context);
}

namespace gpu {
void addcdiv(const Queue& queue, const ElementwisePlan& plan, DType dtype,
             std::span<const double> scalars, Rounding rounding);
}

}  // namespace lanewise::detail
