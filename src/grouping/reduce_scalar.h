#pragma once

#include "grouping/rows.h"
#include "grouping/segments.h"

namespace lanewise::detail {

// Runs the reductions that have no vector kernel, which are all those of integers and the mode of
// any dtype. They involve no floating-point rounding, so their results are the same everywhere.
void reduce_scalar(const Groups& groups, const RowView& rows, Reduce reduce, Reduced out,
                   int threads);

}  // namespace lanewise::detail
