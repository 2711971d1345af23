#pragma once

#include "bindings/tensors.h"

namespace lanewise::python {

// Returns true unless the memory of `object` is cheaply known to be no file's. The overlap check
// asks the kernel only if this holds for an output and for another operand, so more effort goes
// into clearing a tensor that is `written`.
bool may_be_mapped(const TensorView& view, nb::handle object, bool written);

}  // namespace lanewise::python
