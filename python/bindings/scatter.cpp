#include "lanewise/scatter.h"

#include "bindings/arguments.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

nb::object reduce_binding(nb::handle features_object, nb::handle coors_object,
                          nb::handle reduce_object) {
  constexpr const char* kOp = "scatter_reduce";
  const auto reduce = choice_arg<Reduce>(kOp, "reduce", reduce_object, {"sum", "mean", "max"});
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

UnusedRows unused_rows(bool skip) { return skip ? UnusedRows::skip : UnusedRows::refuse; }

nb::object canvas_binding(nb::handle features_object, nb::handle coors_object,
                          std::int64_t batch_size, std::int64_t nx, std::int64_t ny, bool skip,
                          nb::handle out_object) {
  constexpr const char* kOp = "bev_canvas";
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  const Context context = context_for(features.view.device());
  const auto paint = [&](const auto&... out) {
    return without_gil(detail::kMaxBytes, [&] {
      return bev_canvas(features.view, coors.view, batch_size, {nx, ny}, unused_rows(skip), out...,
                        context);
    });
  };
  if (out_object.is_none()) return to_python(paint(), features.framework);
  const TensorArg out = tensor_arg(kOp, "out", out_object, {.written = true});
  paint(out.view);
  mark_written(out);
  return nb::borrow(out_object);
}

nb::object canvas_backward_binding(nb::handle grad_object, nb::handle coors_object, bool skip) {
  constexpr const char* kOp = "bev_canvas_backward";
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  const Context context = context_for(grad.view.device());
  const Tensor result = without_gil(grad.view.size(), [&] {
    return bev_canvas_backward(grad.view, coors.view, unused_rows(skip), context);
  });
  return to_python(result, grad.framework);
}

}  // namespace

void bind_scatter(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("scatter_reduce", reduce_binding, any, any, any);
  module.def("gather_to_points", gather_binding, any, any, any);
  module.def("bev_canvas", canvas_binding, any, any, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             any);
  module.def("bev_canvas_backward", canvas_backward_binding, any, any, nb::arg());
}

}  // namespace lanewise::python
