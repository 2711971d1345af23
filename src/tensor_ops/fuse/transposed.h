#pragma once

#include <vector>

#include "elementwise/list_call.h"

namespace lanewise::detail {

// The element-wise planner reads a transposed input one element at a time, so large ones are better
// transposed first. Returns the lists of a call that has been planned, inputs and then outputs,
// with contiguous copies in place of such inputs. The result is empty if there are none.
std::vector<std::vector<TensorView>> with_transposed_inputs(const ListCall& call,
                                                            const Context& context);

}  // namespace lanewise::detail
