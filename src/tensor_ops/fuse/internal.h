#pragma once

#include "lanewise/fuse.h"

namespace lanewise::detail {

// Says that only its dtype made `input` a packed_input(), as in a Python formula. The kernel then
// refuses a tensor whose shape would also fit one flag in each byte.
void doubt_packed_input(Formula& formula, Formula::Value input);

}  // namespace lanewise::detail
