#include "lanewise/boxes.h"

#include "bindings/arguments.h"

namespace lanewise::python {
namespace {

nb::object boxes_binding(nb::handle points_object, nb::handle boxes_object,
                         nb::handle margin_object) {
  constexpr const char* kOp = "points_in_boxes";
  const double margin = scalar_arg(kOp, "margin", margin_object).to_double();
  const TensorArg points = tensor_arg(kOp, "points", points_object, {.ignores_grad = true});
  const TensorArg boxes = tensor_arg(kOp, "boxes", boxes_object, {.ignores_grad = true});
  const Context context = context_for(points.view.device());
  const Tensor result = without_gil(std::max(points.view.size(), boxes.view.size()), [&] {
    return points_in_boxes(points.view, boxes.view, margin, context);
  });
  return to_python(result, points.framework);
}

nb::object nms_binding(nb::handle boxes_object, nb::handle scores_object,
                       nb::handle threshold_object) {
  constexpr const char* kOp = "nms_rotated";
  const double threshold = scalar_arg(kOp, "threshold", threshold_object).to_double();
  const TensorArg boxes = tensor_arg(kOp, "boxes", boxes_object, {.ignores_grad = true});
  const TensorArg scores = tensor_arg(kOp, "scores", scores_object, {.ignores_grad = true});
  const Context context = context_for(boxes.view.device());
  const Tensor result = without_gil(
      boxes.view.size(), [&] { return nms_rotated(boxes.view, scores.view, threshold, context); });
  return to_python(result, boxes.framework);
}

}  // namespace

void bind_boxes(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("points_in_boxes", boxes_binding, any, any, any);
  module.def("nms_rotated", nms_binding, any, any, any);
}

}  // namespace lanewise::python
