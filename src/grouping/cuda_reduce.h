#pragma once

// These functions reduce the groups' rows on a GPU, to the same bits as the CPU. An empty group
// gives zeros.

#include "grouping/cuda_fold.h"
#include "lanewise/segment.h"

namespace lanewise::detail::gpu {

// Writes `results` rows of the sums or means of floats, which it adds in `precision`: float32 or
// float64. The rows after the last group are zero.
void sum_floats(const Queue& queue, const GroupedRows& rows, DType precision, bool mean,
                std::int64_t results, Output out);

// Says where a reduction writes a row for each group. For min and max, either pointer may be null.
struct Reduced {
  void* values;  // The values have the dtype of the input.
  // For min, max and mode, this receives the first row that holds each result, or the number of
  // rows for an empty group.
  std::int64_t* holders = nullptr;
  // This word in device memory is lowered to the index of each integer sum that does not fit the
  // dtype. Without it, such a sum fails an assertion.
  std::uint64_t* first_overflow = nullptr;
};

// Reduces the matrix `values` by anything but the mode, with scratch memory of its own. Floats are
// summed in at least `precision`.
void reduce_groups(const Queue& queue, const GroupList& groups, const TensorView& values,
                   Reduce reduce, Reduced out, DType precision = DType::float32);

}  // namespace lanewise::detail::gpu
