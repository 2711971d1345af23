#pragma once

#include "grouping/rows.h"
#include "grouping/segments.h"

namespace lanewise::detail {

// The reductions that round nothing, and so need no vector kernel to agree everywhere: all those of
// integers, and the mode of any dtype.
void reduce_scalar(const Groups& groups, const RowView& rows, Reduce reduce, Reduced out,
                   int threads);

}  // namespace lanewise::detail
