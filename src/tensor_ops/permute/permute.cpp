#include "lanewise/swap.h"

#include "core/check.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "tensor_ops/permute/backend.h"
#include "tensor_ops/permute/request.h"

namespace lanewise {
namespace detail {

PermuteRequest PermuteRequest::any_order(const TensorView& x, const Dims& axes) {
  constexpr const char* kOp = "permute";
  const auto rank = static_cast<std::int64_t>(x.rank());
  if (axes.size() != x.rank()) {
    fail_value(kOp, "axes is ", axes, ", expected one entry for each axis of x, which has shape ",
               x.shape());
  }
  constexpr std::int64_t kTaken = -1;
  Dims unused = x.shape();
  Dims shape;
  Dims strides;
  for (const std::int64_t entry : axes) {
    if (entry < -rank || entry >= rank) {
      fail_value(kOp, "axes is ", axes, ", expected entries from ", -rank, " to ", rank - 1);
    }
    const std::int64_t axis = entry < 0 ? entry + rank : entry;
    if (unused[axis] == kTaken) {
      fail_value(kOp, "axes is ", axes, ", which names axis ", axis, " twice");
    }
    shape.push_back(std::exchange(unused[axis], kTaken));
    strides.push_back(x.byte_strides()[axis]);
  }
  return {kOp, x.reinterpreted(x.dtype(), std::move(shape), std::move(strides))};
}

PermuteRequest PermuteRequest::last_two_swapped(const TensorView& x) {
  constexpr const char* kOp = "swap_last2_axes";
  if (x.rank() < 2) fail_value(kOp, "x has shape ", x.shape(), ", expected at least two axes");
  Dims shape = x.shape();
  Dims strides = x.byte_strides();
  for (Dims* dims : {&shape, &strides}) std::swap((*dims)[x.rank() - 2], dims->back());
  return {kOp, x.reinterpreted(x.dtype(), std::move(shape), std::move(strides))};
}

Tensor PermuteRequest::run(const Context& context) const {
  Tensor out = allocate_on(op, permuted.device(), permuted.dtype(), permuted.shape(), context);
  run(out, context);
  return out;
}

void PermuteRequest::run(const TensorView& out, const Context& context) const {
  check_same_device(op, "x", permuted, "out", out);
  check_output(op, "out", out, permuted.dtype(), permuted.shape());
  check_disjoint(op, "out", out, "x", permuted);
  if (out.device().type == DeviceType::cpu) {
    return cpu::permute(op, permuted, out, conjugate, context);
  }
  gpu::permute({op, out.device(), context}, plan_layout(permuted, out, conjugate));
}

}  // namespace detail

Tensor permute(const TensorView& x, const Dims& axes, const Context& context) {
  return detail::PermuteRequest::any_order(x, axes).run(context);
}

void permute(const TensorView& x, const Dims& axes, const TensorView& out, const Context& context) {
  detail::PermuteRequest::any_order(x, axes).run(out, context);
}

Tensor swap_last2_axes(const TensorView& x, const Context& context) {
  return detail::PermuteRequest::last_two_swapped(x).run(context);
}

void swap_last2_axes(const TensorView& x, const TensorView& out, const Context& context) {
  detail::PermuteRequest::last_two_swapped(x).run(out, context);
}

}  // namespace lanewise
