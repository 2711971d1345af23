#pragma once

// A uint8 mask may hold packed bits, or one flag in each byte. An operator that takes one without
// being told which calls these functions, so that all of them draw the same line.

#include <cstdint>
#include <optional>

#include "core/check.h"

namespace lanewise::detail {

// Refuses a uint8 mask of this shape unless it fits rows of `length` elements as packed bits. That
// is enough for an operator that broadcasts no mask and takes no flags. `how` tells the user how to
// state each reading, and ends the message.
inline void require_packed_length(const char* op, Name mask, const Dims& shape,
                                  std::optional<std::int64_t> length, const char* how) {
  if (shape.empty()) fail_value(op, mask, " is uint8, but has no axes to hold packed bits; ", how);
  if (length && shape.back() != ceil_div(*length, 8)) {
    fail_value(op, mask, " is uint8 of shape ", shape, ", but packed bits for rows of ", *length,
               " elements need a last axis of ", ceil_div(*length, 8), "; ", how);
  }
}

// Also refuses the mask if it fits the rows as flags, broadcast or not. Without a length, both
// readings fit.
inline void require_packed_shape(const char* op, Name mask, const Dims& shape,
                                 std::optional<std::int64_t> length, const char* how) {
  require_packed_length(op, mask, shape, length, how);
  const std::int64_t bytes = shape.back();
  if (length ? bytes == 1 : bytes > 0) {
    fail_value(op, mask, " is uint8 of shape ", shape,
               ", which could hold either packed bits or one flag in each byte; ", how);
  }
}

}  // namespace lanewise::detail
