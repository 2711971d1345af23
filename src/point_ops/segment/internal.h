#pragma once

// scatter_reduce and the Python package use these parts of the operator, which are not public.

#include <cstdint>
#include <utility>

#include "lanewise/segment.h"

namespace lanewise::detail {

// Returns segment_reduce() by min, max or mode, and the int64 index of the first row that holds
// each result. An empty segment has the number of rows there.
std::pair<Tensor, Tensor> segment_extremes(const TensorView& values, const TensorView& ids,
                                           std::int64_t count, Reduce reduce,
                                           const Context& context);

// Error messages use these names for the operator and its arguments.
struct SegmentNames {
  const char* op;
  const char* values;
  const char* ids;
};

Tensor segment_gradient(const SegmentNames& names, const TensorView& grad, const TensorView& values,
                        const TensorView& ids, Reduce reduce, const Context& context);

}  // namespace lanewise::detail
