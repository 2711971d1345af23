#include "lanewise/compare.h"

#include "bindings/arguments.h"
#include "bindings/interop.h"
#include "core/check.h"
#include "tensor_ops/compare/internal.h"

namespace lanewise::python {
namespace {

constexpr const char* kOp = "compare";

CompareOp op_arg(nb::handle object) {
  return choice_arg<CompareOp>(kOp, "op", object, {"eq", "ne", "lt", "gt", "le", "ge"});
}

// A Python number takes the tensor's dtype, whereas a NumPy scalar keeps its value, as in NumPy.
Scalar rhs_arg(DType dtype, CompareOp op, nb::handle object) {
  const Scalar rhs = scalar_arg(kOp, "rhs", object, !detail::is_float(dtype));
  if (!detail::is_float(dtype) || !is_numpy_scalar(object)) return rhs;
  return detail::equivalent_bound(dtype, op, rhs.to_double());
}

nb::object compare_binding(nb::handle lhs_object, nb::handle rhs_object, nb::handle op_object,
                           nb::handle mode_object, nb::handle out_object) {
  const CompareOp op = op_arg(op_object);
  const auto mode = choice_arg<MaskMode>(kOp, "mode", mode_object, {"bool", "bit"});
  const TensorArg lhs = tensor_arg(kOp, "lhs", lhs_object, {.ignores_grad = true});
  const bool untraced = lhs.framework == Framework::torch;
  const Context context = context_for(lhs.view.device());

  const auto run = [&](const auto& rhs, std::int64_t size) {
    // The GIL is kept for up to 10 microseconds, of which releasing it would take a thirtieth.
    const std::int64_t elements = size / 400 * (2 * size_of(lhs.view.dtype()) + 1);
    if (out_object.is_none()) {
      return to_python(
          without_gil(elements, [&] { return compare(lhs.view, rhs, op, mode, context); }),
          lhs.framework);
    }
    const TensorArg out =
        tensor_arg(kOp, "out", out_object, {.written = true, .untraced = untraced});
    without_gil(elements, [&] { compare(lhs.view, rhs, op, mode, out.view, context); });
    mark_written(out);
    return nb::borrow(out_object);
  };
  if (!is_tensor(rhs_object))
    return run(rhs_arg(lhs.view.dtype(), op, rhs_object), lhs.view.size());
  const TensorArg rhs =
      tensor_arg(kOp, "rhs", rhs_object, {.ignores_grad = true, .untraced = untraced});
  // Small operands of different shapes can broadcast to a large result.
  return run(rhs.view, lhs.view.shape() == rhs.view.shape() ? lhs.view.size() : detail::kMaxBytes);
}

}  // namespace

void bind_compare(nb::module_& module) {
  const auto any = nb::arg().none();  // None gets our own error message.
  module.def("compare", compare_binding, any, any, any, any, any);
  module.def("equivalent_bound", [](nb::handle dtype, nb::handle op, double rhs) {
    using enum DType;
    const auto index =
        choice_index(kOp, "dtype", dtype, {"float16", "bfloat16", "float32", "float64"});
    return detail::equivalent_bound(std::array{float16, bfloat16, float32, float64}[index],
                                    op_arg(op), rhs);
  });
}

}  // namespace lanewise::python
