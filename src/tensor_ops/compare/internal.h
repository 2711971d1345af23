#pragma once

// The bindings use this beside the public interface.

#include "lanewise/compare.h"

namespace lanewise::detail {

// Returns a number that the floating `dtype` holds, and with which `op` gives the results that it
// would give with `rhs` itself in float64. Comparing with it therefore rounds nothing.
double equivalent_bound(DType dtype, CompareOp op, double rhs);

}  // namespace lanewise::detail
