#pragma once

#include <cstdint>
#include <optional>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Returns the number of true entries in a mask of any shape. A bool mask has one entry in each
/// byte. A uint8 one holds packed bits, as from MaskMode::bit, and all of its bits count unless
/// `length` gives the number of entries in a row, after which they are padding.
LANEWISE_API std::int64_t count_true(const TensorView& mask,
                                     std::optional<std::int64_t> length = std::nullopt,
                                     const Context& context = {});

/// Returns the rows of `x` whose entry in `mask` is true, in their order, as a contiguous tensor.
/// `x` has any dtype and at least one axis. `mask` has one axis, with a bool for each row or, if it
/// is uint8, a packed bit. Padding bits select nothing.
LANEWISE_API Tensor compress(const TensorView& mask, const TensorView& x,
                             const Context& context = {});

}  // namespace lanewise
