#pragma once

#include "lanewise/fuse.h"

namespace lanewise::detail {

// How a formula uses a uint8 input that might hold one flag in each byte.
enum class Doubt : std::uint8_t {
  none,
  bytes,      // At most it is inverted, combined with its like, and returned.
  condition,  // It chooses between elements.
};

// Says that only its dtype made `input` a packed_input(), as in a Python formula. The kernel then
// refuses a tensor whose shape would also fit flags, unless both readings give the same bytes.
void doubt_packed_input(Formula& formula, Formula::Value input, Doubt doubt);

}  // namespace lanewise::detail
