#pragma once

// Reductions of the groups' rows on a GPU, with the CPU's bits. Each writes `results` rows, of
// which those without a group, or with an empty one, are zero.

#include "grouping/cuda_fold.h"

namespace lanewise::detail::gpu {

// The sums or means of floats, added in `precision`, which is float32 or float64.
void sum_floats(const Queue& queue, const GroupedRows& rows, DType precision, bool mean,
                std::int64_t results, Output out);

}  // namespace lanewise::detail::gpu
