#pragma once

#include "elementwise/run.h"
#include "lanewise/context.h"

namespace lanewise::detail {

// Parameters of one variant share a kernel and a plan. The plan's outputs are the parameter, the
// two moments, and then the running maximum and the master copy if there are any. Its inputs are
// the same tensors in the same order, and then the gradient.
struct AdamVariant {
  DType param;
  DType grad;
  bool amsgrad;
  bool master;

  int outputs() const { return 3 + static_cast<int>(amsgrad) + static_cast<int>(master); }
  friend bool operator==(const AdamVariant&, const AdamVariant&) = default;
};

// The kernel rounds these numbers to the dtype of the state, and computes for each element:
//
//   g = grad * grad_factor + p * coupled_decay
//   m = m * beta1 + g * (1 - beta1)
//   v = v * beta2 + g * (1 - beta2) * g
//   p = p * shrink - m * step_size / (sqrt(v) * root_correction + eps)
struct AdamCoefficients {
  double grad_factor;
  double coupled_decay;
  double beta1;
  double beta2;
  double shrink;
  double step_size;
  double root_correction;
  double eps;
};

using AdamKernel = void (*)(const Tile&, const AdamVariant&, const AdamCoefficients&);

AdamKernel adam_kernel(Isa isa, const AdamVariant& variant);

// Sums the squares of `size` dense elements in float64. Element i goes to running sum i % 16, and
// those sums are then added in order, so the width of the vectors does not change the result.
using SquaresKernel = double (*)(const std::byte* data, std::int64_t size);

SquaresKernel squares_kernel(Isa isa, DType dtype);

}  // namespace lanewise::detail
