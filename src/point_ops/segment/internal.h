#pragma once

// scatter_reduce and the Python package use these parts of the operator, which are not public.

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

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

// Computes the float64 sums of segment_reduce() for rows that arrive in pieces. The bits are those
// of one call on all rows, and the memory grows with the segments, not with the rows.
class RunningSums {
 public:
  // `values` is contiguous float64 [N], and `ids` is contiguous int64 [N] and below `count`.
  void add(const TensorView& values, const TensorView& ids, std::int64_t count);
  // Returns the sums, and leaves this object empty.
  Tensor finish();

 private:
  // A segment's finished blocks are a stack of partial sums, like the digits of a binary counter.
  struct Closed {
    std::int64_t blocks = 0;
    std::vector<double> stack;
  };

  void close_block(std::int64_t segment);

  std::vector<double> open_;          // This holds the sum of each segment's latest block.
  std::vector<std::uint8_t> filled_;  // This counts the rows in that block.
  std::unordered_map<std::int64_t, Closed> closed_;
};

}  // namespace lanewise::detail
