#pragma once

// These operators reduce the rows that share an id.

#include <cstdint>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Floats are summed in float32, or in float64 for float64 values. The rows are added in order
/// within blocks of 64, and the blocks' sums are then added pairwise. `min` and `max` give NaN if
/// any row has one. An integer sum is exact, and is an error if the dtype cannot hold it. An
/// integer mean is always exact, and is rounded down.
/// `mode` is the most frequent value, and the lowest wins a tie; it counts all NaNs as one value
/// above every number, and -0.0 as 0.0.
enum class Reduce : std::uint8_t { sum, mean, max, min, mode };

/// Reduces the rows of `values`, [N] or [N, C] floats or integers, that have equal `ids`, which are
/// [N] in int32 or int64 and below `count`. The result is [count] or [count, C] in the dtype of
/// `values`. Rows with a negative id are skipped, and a segment without rows gives 0. An id of
/// `count` or more is an error, which on a GPU is a failed assertion.
LANEWISE_API Tensor segment_reduce(const TensorView& values, const TensorView& ids,
                                   std::int64_t count, Reduce reduce = Reduce::sum,
                                   const Context& context = {});

/// Returns the gradient of segment_reduce() with respect to float `values`, given that of its
/// result. For `min`, `max` and `mode`, the first row that holds the result gets all of it.
LANEWISE_API Tensor segment_reduce_backward(const TensorView& grad, const TensorView& values,
                                            const TensorView& ids, Reduce reduce = Reduce::sum,
                                            const Context& context = {});

}  // namespace lanewise
