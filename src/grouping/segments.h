#pragma once

// This header groups rows on the CPU by ids that the caller already has, and reduces any groups in
// every dtype.

#include <atomic>
#include <cstdint>

#include "grouping/groups.h"
#include "lanewise/segment.h"

namespace lanewise::detail {

// Groups rows by `ids`, a vector of int32 or int64. Negative ids are skipped, and one of `count` or
// more is an error. The sizes in bytes are those of Groups::number().
class Segments {
 public:
  Segments(const char* op, const char* name, const TensorView& ids, std::int64_t count,
           std::int64_t group_bytes, std::int64_t row_bytes, Isa isa, int threads);

  const Groups& groups() const { return *groups_; }

 private:
  OwnedGroups groups_;
};

// Sums or averages one column of float32 or float64 by such ids, in one pass on one thread. Returns
// false, and writes nothing, if it cannot or if grouping is quicker.
bool reduce_column(const TensorView& values, const TensorView& ids, std::int64_t count,
                   Reduce reduce, void* out, int threads);

// Says where a reduction writes. Each array is contiguous, and has a row for each group.
struct Reduced {
  void* values;  // The values have the dtype of the input.
  std::int32_t* counts;
  // For min, max and mode, this optional array receives the first row that holds each result, or
  // the number of rows for an empty group.
  std::int64_t* holders = nullptr;
  // An integer sum needs this. It is lowered to each group whose sum does not fit the dtype.
  std::atomic<std::int64_t>* first_overflow = nullptr;
};

// Reduces the rows of the matrix `values`. Floats are summed in at least `precision`.
void reduce_groups(const Groups& groups, const TensorView& values, Reduce reduce, Reduced out,
                   Isa isa, int threads, DType precision = DType::float32);

}  // namespace lanewise::detail
