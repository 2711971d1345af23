#pragma once

// permute and swap_last2_axes share this request. The Python bindings use it to pass on PyTorch's
// lazy conjugation, which a TensorView cannot express.

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

struct PermuteRequest {
  // These check the rank of `x` and the axes.
  static PermuteRequest any_order(const TensorView& x, const Dims& axes);
  static PermuteRequest last_two_swapped(const TensorView& x);

  Tensor run(const Context& context) const;
  void run(const TensorView& out, const Context& context) const;

  const char* op;
  TensorView permuted;     // This views the memory of `x` with the shape of the result.
  bool conjugate = false;  // Flipping each element's top bit conjugates complex numbers.
};

}  // namespace lanewise::detail
