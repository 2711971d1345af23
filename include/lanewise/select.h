#pragma once

#include "lanewise/compare.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Returns `a` where the condition holds and `b` elsewhere. `condition` is a bool tensor, or a
/// uint8 one in MaskMode::bit. `a` and `b` have one real dtype. All three broadcast as in NumPy,
/// except that a packed condition never broadcasts along its last axis. A uint8 condition is
/// refused if its shape would also fit one flag in each byte, as it does for rows of up to 8
/// elements.
LANEWISE_API Tensor select(const TensorView& condition, const TensorView& a, const TensorView& b,
                           const Context& context = {});

/// Writes the result to `out`, which may be exactly an input.
LANEWISE_API void select(const TensorView& condition, const TensorView& a, const TensorView& b,
                         const TensorView& out, const Context& context = {});

/// These two forms state the condition's format. With MaskMode::boolean it is bool or uint8, and
/// every byte other than 0 is true.
LANEWISE_API Tensor select(const TensorView& condition, MaskMode mode, const TensorView& a,
                           const TensorView& b, const Context& context = {});
LANEWISE_API void select(const TensorView& condition, MaskMode mode, const TensorView& a,
                         const TensorView& b, const TensorView& out, const Context& context = {});

}  // namespace lanewise
