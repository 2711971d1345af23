#pragma once

// A number is normally rounded to its float dtype. Outside that dtype's normal range, rounding
// would lose its digits or make it infinite, so its operation is computed in a wider dtype.

#include <span>
#include <vector>

#include "tensor_ops/fuse/graph.h"

namespace lanewise::detail {

// Returns the value of a float dtype that is nearest to `number`.
double nearest(DType dtype, double number);

// Returns false for a number outside the normal range of a float dtype, unless it is exact there.
bool in_range(DType dtype, double number);

// Adds wider forms of the operations that take a wide_constant, or one of `scalars` that is out of
// range, and makes `outputs` use them. `scalars` may be empty. A wide_constant remains where the
// number itself would have to be stored, and would be infinite.
void widen_operations(Graph& graph, std::vector<Formula::Value>& outputs,
                      std::span<const Scalar> scalars);

}  // namespace lanewise::detail
