#pragma once

#include "elementwise/run.h"
#include "lanewise/foreach.h"

namespace lanewise::detail {

// The tile's operands are out, x1, x2 and x3.
using AddcdivKernel = void (*)(const Tile&, double scalar);

AddcdivKernel addcdiv_kernel(Isa isa, DType dtype, Rounding rounding);

}  // namespace lanewise::detail
