#pragma once

// A back end gets arguments whose dtypes, shapes and devices have passed the checks. `values` and
// `grad` are matrices, and the results are contiguous.

#include <cstdint>

#include "cuda/queue.h"
#include "lanewise/segment.h"

namespace lanewise::detail {

struct SegmentCall {
  const char* op;
  const char* ids_name;
  TensorView values;
  TensorView ids;
  std::int64_t count;
  Reduce reduce;
};

// Refuses the integer sum of this segment, which the dtype of the values cannot hold.
[[noreturn]] void refuse_sum(const SegmentCall& call, std::int64_t segment);

namespace cpu {

// `holders` is null, or receives the first row that holds each result of min, max or mode, and the
// number of rows for an empty segment.
void segment_reduce(const SegmentCall& call, void* out, std::int64_t* holders,
                    const Context& context);

void segment_reduce_backward(const SegmentCall& call, const TensorView& grad, void* out,
                             const Context& context);

}  // namespace cpu

// A GPU would have to wait to refuse an id of `count` or more, so it fails an assertion instead.
namespace gpu {

void segment_reduce(const Queue& queue, const SegmentCall& call, void* out, std::int64_t* holders);

void segment_reduce_backward(const Queue& queue, const SegmentCall& call, const TensorView& grad,
                             void* out);

}  // namespace gpu
}  // namespace lanewise::detail
