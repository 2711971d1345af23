#pragma once

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Runs a swap whose arguments have passed the checks.
void swap_on_cpu(const char* op, const TensorView& x, const TensorView& out,
                 const Context& context);

}  // namespace lanewise::detail
