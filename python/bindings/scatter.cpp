#include "lanewise/scatter.h"

#include "bindings/arguments.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

Reduce reduce_arg(const char* op, nb::handle object) {
  return choice_arg<Reduce>(op, "reduce", object, {"sum", "mean", "max"});
}

nb::object reduce_binding(nb::handle features_object, nb::handle coors_object,
                          nb::handle reduce_object) {
  constexpr const char* kOp = "scatter_reduce";
  const Reduce reduce = reduce_arg(kOp, reduce_object);
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  const Context context = context_for(features.view.device());
  const Scattered result = without_gil(features.view.size(), [&] {
    return scatter_reduce(features.view, coors.view, reduce, context);
  });
  const Framework to = features.framework;
  return nb::make_tuple(to_python(result.features, to), to_python(result.coors, to),
                        to_python(result.num_points, to), to_python(result.voxel_ids, to));
}

nb::object reduce_backward_binding(nb::handle grad_object, nb::handle features_object,
                                   nb::handle ids_object, nb::handle reduce_object) {
  constexpr const char* kOp = "scatter_reduce_backward";
  const Reduce reduce = reduce_arg(kOp, reduce_object);
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg features = tensor_arg(kOp, "features", features_object, {.ignores_grad = true});
  const TensorArg ids = tensor_arg(kOp, "voxel_ids", ids_object);
  const Context context = context_for(grad.view.device());
  const Tensor result = without_gil(features.view.size(), [&] {
    return scatter_reduce_backward(grad.view, features.view, ids.view, reduce, context);
  });
  return to_python(result, grad.framework);
}

nb::object gather_binding(nb::handle features_object, nb::handle ids_object,
                          nb::handle fill_object) {
  constexpr const char* kOp = "gather_to_points";
  const Scalar fill = scalar_arg(kOp, "fill", fill_object);
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const TensorArg ids = tensor_arg(kOp, "voxel_ids", ids_object);
  const Context context = context_for(features.view.device());
  const Tensor result = without_gil(features.view.size() + ids.view.size(), [&] {
    return gather_to_points(features.view, ids.view, fill, context);
  });
  return to_python(result, features.framework);
}

nb::object canvas_binding(nb::handle features_object, nb::handle coors_object,
                          std::int64_t batch_size, std::int64_t nx, std::int64_t ny) {
  constexpr const char* kOp = "bev_canvas";
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  const Context context = context_for(features.view.device());
  const Tensor result = without_gil(detail::kMaxBytes, [&] {
    return bev_canvas(features.view, coors.view, batch_size, {nx, ny}, context);
  });
  return to_python(result, features.framework);
}

nb::object canvas_backward_binding(nb::handle grad_object, nb::handle coors_object) {
  constexpr const char* kOp = "bev_canvas_backward";
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  const Context context = context_for(grad.view.device());
  const Tensor result = without_gil(
      grad.view.size(), [&] { return bev_canvas_backward(grad.view, coors.view, context); });
  return to_python(result, grad.framework);
}

}  // namespace

void bind_scatter(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("scatter_reduce", reduce_binding, any, any, any);
  module.def("scatter_reduce_backward", reduce_backward_binding, any, any, any, any);
  module.def("gather_to_points", gather_binding, any, any, any);
  module.def("bev_canvas", canvas_binding, any, any, nb::arg(), nb::arg(), nb::arg());
  module.def("bev_canvas_backward", canvas_backward_binding, any, any);
}

}  // namespace lanewise::python
