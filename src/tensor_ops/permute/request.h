#pragma once

// permute and swap_last2_axes share this request. The Python bindings use it to pass on PyTorch's
// lazy conjugation, which a TensorView cannot express.

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

class PermuteRequest {
 public:
  // These check the rank of `x` and the axes.
  static PermuteRequest any_order(const TensorView& x, const Dims& axes);
  static PermuteRequest last_two_swapped(const TensorView& x);

  // Flips the top bit of each element on the way, which conjugates a complex number of any width.
  void conjugate() { conjugate_ = true; }

  Tensor run(const Context& context) const;
  void run(const TensorView& out, const Context& context) const;

 private:
  PermuteRequest(const char* op, const TensorView& x, Dims shape, Dims strides);
  void copy_to(const TensorView& out, const Context& context) const;

  const char* op_;
  TensorView permuted_;  // This views the memory of `x` with the shape of the result.
  bool conjugate_ = false;
};

}  // namespace lanewise::detail
