#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Says how 16-bit floats are rounded. Both choices give the same float32 and float64 results.
enum class Rounding : std::uint8_t {
  once,      ///< Computes in float32 and rounds the result.
  stepwise,  ///< Rounds after the division, the multiplication and the addition.
};

/// Returns `x1[i] + (x2[i] / x3[i]) * scalar` for each position, in one parallel pass. The lists
/// have one length and one floating dtype, and the tensors at a position have one shape. `scalar`
/// is rounded to float32 unless the tensors are float64.
LANEWISE_API std::vector<Tensor> foreach_addcdiv(std::span<const TensorView> x1,
                                                 std::span<const TensorView> x2,
                                                 std::span<const TensorView> x3, double scalar,
                                                 Rounding rounding = Rounding::once,
                                                 const Context& context = {});

/// Writes the results to `out`. `out[i]` may be exactly an input at position i, so passing `x1`
/// updates in place; any other overlap is refused.
LANEWISE_API void foreach_addcdiv(std::span<const TensorView> x1, std::span<const TensorView> x2,
                                  std::span<const TensorView> x3, double scalar, Rounding rounding,
                                  std::span<const TensorView> out, const Context& context = {});

/// These two forms take a scalar for each position, so `scalars` is as long as the lists.
LANEWISE_API std::vector<Tensor> foreach_addcdiv(std::span<const TensorView> x1,
                                                 std::span<const TensorView> x2,
                                                 std::span<const TensorView> x3,
                                                 std::span<const double> scalars,
                                                 Rounding rounding = Rounding::once,
                                                 const Context& context = {});
LANEWISE_API void foreach_addcdiv(std::span<const TensorView> x1, std::span<const TensorView> x2,
                                  std::span<const TensorView> x3, std::span<const double> scalars,
                                  Rounding rounding, std::span<const TensorView> out,
                                  const Context& context = {});

}  // namespace lanewise
