#include "lanewise/compare.h"

#include <array>

#include "core/check.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "tensor_ops/compare/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "compare";

// Describes a call whose inputs have passed the checks.
struct Call {
  const TensorView& lhs;
  const TensorView* rhs;  // It is null when the right-hand side is a scalar.
  Comparison comparison;
  MaskMode mode;
  Dims shape;

  DType mask_dtype() const { return mode == MaskMode::bit ? DType::uint8 : DType::boolean; }
  Dims mask_shape() const { return mode == MaskMode::bit ? packed_shape(shape) : shape; }
};

void check_settings(DType dtype, const Dims& shape, CompareOp op, MaskMode mode) {
  if (is_complex(dtype)) fail_type(kOp, "lhs has dtype ", dtype, ", expected a real dtype");
  if (op > CompareOp::ge) fail_value(kOp, "unknown op ", static_cast<int>(op));
  if (mode > MaskMode::bit) fail_value(kOp, "unknown mode ", static_cast<int>(mode));
  if (mode == MaskMode::bit && shape.empty()) {
    fail_value(kOp, "bit mode packs the last axis, but the operands have no axes");
  }
}

Call check_inputs(const TensorView& lhs, const TensorView& rhs, CompareOp op, MaskMode mode) {
  check_same_device(kOp, "lhs", lhs, "rhs", rhs);
  if (lhs.dtype() != rhs.dtype()) {
    fail_type(kOp, "lhs has dtype ", lhs.dtype(), " but rhs has dtype ", rhs.dtype(),
              "; cast one of them");
  }
  Dims shape = broadcast_shapes(kOp, "lhs", lhs.shape(), "rhs", rhs.shape());
  checked_bytes(kOp, lhs.dtype(), shape);
  check_settings(lhs.dtype(), shape, op, mode);
  return {lhs, &rhs, plan_comparison(lhs.dtype(), op), mode, std::move(shape)};
}

Call check_inputs(const TensorView& lhs, Scalar rhs, CompareOp op, MaskMode mode) {
  check_settings(lhs.dtype(), lhs.shape(), op, mode);
  return {lhs, nullptr, plan_comparison(lhs.dtype(), op, rhs, lhs.device().type), mode,
          lhs.shape()};
}

void run(const Call& call, const TensorView& out, const Context& context) {
  std::array operands{&out, &call.lhs, call.rhs};
  if (call.comparison.swap_operands) std::swap(operands[1], operands[2]);
  const CompareCall checked{call.comparison, call.mode, call.shape,
                            std::span(operands).first(call.rhs != nullptr ? 3 : 2)};
  if (out.device().type == DeviceType::cuda) {
    return gpu::compare({kOp, out.device(), context}, checked.plan(), call.comparison);
  }
  cpu::compare(kOp, checked, context);
}

Tensor run_allocating(const Call& call, const Context& context) {
  Tensor out = allocate_on(kOp, call.lhs.device(), call.mask_dtype(), call.mask_shape(), context);
  run(call, out, context);
  return out;
}

void run_into(const Call& call, const TensorView& out, const Context& context) {
  check_same_device(kOp, "lhs", call.lhs, "out", out);
  check_output(kOp, "out", out, call.mask_dtype(), call.mask_shape());
  const auto check = call.mode == MaskMode::bit ? check_disjoint : check_in_place_or_disjoint;
  check(kOp, "out", out, "lhs", call.lhs);
  if (call.rhs != nullptr) check(kOp, "out", out, "rhs", *call.rhs);
  run(call, out, context);
}

}  // namespace

Tensor compare(const TensorView& lhs, const TensorView& rhs, CompareOp op, MaskMode mode,
               const Context& context) {
  return run_allocating(check_inputs(lhs, rhs, op, mode), context);
}

Tensor compare(const TensorView& lhs, Scalar rhs, CompareOp op, MaskMode mode,
               const Context& context) {
  return run_allocating(check_inputs(lhs, rhs, op, mode), context);
}

void compare(const TensorView& lhs, const TensorView& rhs, CompareOp op, MaskMode mode,
             const TensorView& out, const Context& context) {
  run_into(check_inputs(lhs, rhs, op, mode), out, context);
}

void compare(const TensorView& lhs, Scalar rhs, CompareOp op, MaskMode mode, const TensorView& out,
             const Context& context) {
  run_into(check_inputs(lhs, rhs, op, mode), out, context);
}

}  // namespace lanewise
