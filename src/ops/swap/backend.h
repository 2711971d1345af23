#pragma once

// What each back end does with a swap whose arguments have passed the checks.

#include "cuda/queue.h"
#include "ops/swap/layout.h"

namespace lanewise::detail {

namespace cpu {
void swap_axes(const char* op, const TensorView& x, const TensorView& out, const Context& context);
}

namespace gpu {
void swap_axes(const Queue& queue, const TensorView& x, const TensorView& out);
void permute(const Queue& queue, const PermuteLayout& layout);
}  // namespace gpu

}  // namespace lanewise::detail
