#pragma once

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Returns the contiguous tensor whose axis `i` is axis `axes[i]` of `x`. `axes` names each axis
/// once, and a negative entry counts from the end. `x` has any dtype and any strides.
LANEWISE_API Tensor permute(const TensorView& x, const Dims& axes, const Context& context = {});

/// Writes the result to `out`, which has any strides and must not overlap `x`.
LANEWISE_API void permute(const TensorView& x, const Dims& axes, const TensorView& out,
                          const Context& context = {});

/// Returns the contiguous tensor with `result[..., j, i] = x[..., i, j]`. `x` has any dtype and a
/// rank of 2 or more. The bits are copied, so complex numbers are not conjugated.
LANEWISE_API Tensor swap_last2_axes(const TensorView& x, const Context& context = {});

/// Writes the result to `out`, which has any strides and must not overlap `x`.
LANEWISE_API void swap_last2_axes(const TensorView& x, const TensorView& out,
                                  const Context& context = {});

}  // namespace lanewise
