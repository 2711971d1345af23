#pragma once

// What each back end does with a checked call. The plan's operands are out, x1, x2 and x3.

#include "cuda/queue.h"
#include "elementwise/plan.h"
#include "lanewise/foreach.h"

namespace lanewise::detail {

namespace cpu {
void addcdiv(const char* op, const ElementwisePlan& plan, DType dtype, double scalar,
             Rounding rounding, const Context& context);
}

namespace gpu {
void addcdiv(const Queue& queue, const ElementwisePlan& plan, DType dtype, double scalar,
             Rounding rounding);
}

}  // namespace lanewise::detail
