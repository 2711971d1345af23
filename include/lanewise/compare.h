#pragma once

#include <cstdint>

#include "lanewise/context.h"
#include "lanewise/scalar.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Comparisons follow IEEE 754: with a NaN only `ne` is true, and -0 equals +0.
enum class CompareOp : std::uint8_t { eq, ne, lt, gt, le, ge };

enum class MaskMode : std::uint8_t {
  /// The mask is a bool tensor whose bytes are 0 or 1.
  boolean,
  /// The mask is a uint8 tensor, in which element 8j + n of a row is bit n of byte j. Rows are
  /// padded with zero bits.
  bit,
};

/// Compares two tensors of one real dtype, which broadcast as in NumPy.
LANEWISE_API Tensor compare(const TensorView& lhs, const TensorView& rhs,
                            CompareOp op = CompareOp::lt, MaskMode mode = MaskMode::boolean,
                            const Context& context = {});

/// Compares with a number, which is first rounded to the dtype if `lhs` holds floats.
LANEWISE_API Tensor compare(const TensorView& lhs, Scalar rhs, CompareOp op = CompareOp::lt,
                            MaskMode mode = MaskMode::boolean, const Context& context = {});

/// These two forms write the mask to `out`.
LANEWISE_API void compare(const TensorView& lhs, const TensorView& rhs, CompareOp op, MaskMode mode,
                          const TensorView& out, const Context& context = {});
LANEWISE_API void compare(const TensorView& lhs, Scalar rhs, CompareOp op, MaskMode mode,
                          const TensorView& out, const Context& context = {});

}  // namespace lanewise
