#include "lanewise/swap.h"

#include "core/check.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "ops/swap/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "swap_last2_axes";

Dims swapped_shape(const TensorView& x) {
  if (x.rank() < 2) fail_value(kOp, "x has shape ", x.shape(), ", expected at least two axes");
  Dims shape = x.shape();
  std::swap(shape[x.rank() - 2], shape[x.rank() - 1]);
  return shape;
}

void run(const TensorView& x, const TensorView& out, const Context& context) {
  if (x.device().type == DeviceType::cuda)
    return gpu::swap_axes({kOp, x.device(), context}, x, out);
  cpu::swap_axes(kOp, x, out, context);
}

}  // namespace

Tensor swap_last2_axes(const TensorView& x, const Context& context) {
  Tensor out = allocate_on(kOp, x.device(), x.dtype(), swapped_shape(x), context);
  run(x, out, context);
  return out;
}

void swap_last2_axes(const TensorView& x, const TensorView& out, const Context& context) {
  check_same_device(kOp, "x", x, "out", out);
  check_output(kOp, "out", out, x.dtype(), swapped_shape(x));
  check_disjoint(kOp, "out", out, "x", x);
  run(x, out, context);
}

}  // namespace lanewise
