#pragma once

#include "bindings/tensors.h"

namespace lanewise::python {

// Marks the view as mapped, unless the memory of `object` is cheaply known to be no file's. The
// overlap check asks the kernel only if an output and another operand are marked, so more effort
// goes into clearing a tensor that is `written`.
void mark_if_mapped(TensorView& view, nb::handle object, bool written);

}  // namespace lanewise::python
