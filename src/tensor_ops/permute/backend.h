#pragma once

// Each back end receives a permutation whose arguments have passed the checks.

#include "cuda/queue.h"
#include "tensor_ops/permute/layout.h"

namespace lanewise::detail {

namespace cpu {
// `from` is the input, viewed with the shape of `to`.
void permute(const char* op, const TensorView& from, const TensorView& to, bool conjugate,
             const Context& context);
}  // namespace cpu

namespace gpu {
void permute(const Queue& queue, const PermuteLayout& layout);
}

}  // namespace lanewise::detail
