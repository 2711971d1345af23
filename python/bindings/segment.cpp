#include "bindings/arguments.h"
#include "point_ops/segment/internal.h"

namespace lanewise::python {
namespace {

Reduce reduce_arg(const char* op, nb::handle object) {
  return choice_arg<Reduce>(op, "reduce", object, {"sum", "mean", "max", "min", "mode"});
}

nb::object reduce_binding(nb::handle values_object, nb::handle ids_object, std::int64_t count,
                          nb::handle reduce_object, bool with_holders) {
  constexpr const char* kOp = "segment_reduce";
  const Reduce reduce = reduce_arg(kOp, reduce_object);
  const TensorArg values = tensor_arg(kOp, "values", values_object);
  const TensorArg ids = tensor_arg(kOp, "ids", ids_object);
  const Context context = context_for(values.view.device());
  const auto run = [&](const auto& function) {
    return without_gil(std::max(values.view.size(), count),
                       [&] { return function(values.view, ids.view, count, reduce, context); });
  };
  if (!with_holders) return to_python(run(segment_reduce), values.framework);
  const auto [extremes, holders] = run(detail::segment_extremes);
  return nb::make_tuple(to_python(extremes, values.framework),
                        to_python(holders, values.framework));
}

nb::object backward_binding(nb::handle grad_object, nb::handle values_object, nb::handle ids_object,
                            nb::handle reduce_object) {
  constexpr const char* kOp = "segment_reduce_backward";
  const Reduce reduce = reduce_arg(kOp, reduce_object);
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg values = tensor_arg(kOp, "values", values_object, {.ignores_grad = true});
  const TensorArg ids = tensor_arg(kOp, "ids", ids_object);
  const Context context = context_for(grad.view.device());
  const Tensor result = without_gil(values.view.size(), [&] {
    return segment_reduce_backward(grad.view, values.view, ids.view, reduce, context);
  });
  return to_python(result, grad.framework);
}

}  // namespace

void bind_segment(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("segment_reduce", reduce_binding, any, any, nb::arg(), any, nb::arg());
  module.def("segment_reduce_backward", backward_binding, any, any, any, any);
}

}  // namespace lanewise::python
