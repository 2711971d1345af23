#pragma once

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// An uninitialised, contiguous tensor on the CPU or a GPU.
Tensor allocate_on(const char* op, Device device, DType dtype, const Dims& shape,
                   const Context& context);

}  // namespace lanewise::detail
