#include "lanewise/compare.h"

#include "bindings/arguments.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

nb::object compare_binding(nb::handle lhs_object, nb::handle rhs_object, nb::handle op_object,
                           nb::handle mode_object, nb::handle out_object) {
  constexpr const char* kOp = "compare";
  const auto op = choice_arg<CompareOp>(kOp, "op", op_object, {"eq", "ne", "lt", "gt", "le", "ge"});
  const auto mode = choice_arg<MaskMode>(kOp, "mode", mode_object, {"bool", "bit"});
  const TensorArg lhs = tensor_arg(kOp, "lhs", lhs_object, {.ignores_grad = true});
  const Context context = context_for(lhs.view.device());

  const auto run = [&](const auto& rhs, std::int64_t elements) {
    if (out_object.is_none()) {
      return to_python(
          without_gil(elements, [&] { return compare(lhs.view, rhs, op, mode, context); }),
          lhs.framework);
    }
    const TensorArg out = tensor_arg(kOp, "out", out_object, {.written = true});
    without_gil(elements, [&] { compare(lhs.view, rhs, op, mode, out.view, context); });
    mark_written(out);
    return nb::borrow(out_object);
  };
  if (!is_tensor(rhs_object)) {
    return run(scalar_arg(kOp, "rhs", rhs_object, !detail::is_float(lhs.view.dtype())),
               lhs.view.size());
  }
  const TensorArg rhs = tensor_arg(kOp, "rhs", rhs_object, {.ignores_grad = true});
  // Small operands of different shapes can broadcast to a large result.
  return run(rhs.view, lhs.view.shape() == rhs.view.shape() ? lhs.view.size() : detail::kMaxBytes);
}

}  // namespace

void bind_compare(nb::module_& module) {
  const auto any = nb::arg().none();  // None gets our own error message.
  module.def("compare", compare_binding, any, any, any, any, any);
}

}  // namespace lanewise::python
