#include "lanewise/quantize.h"

#include <nanobind/stl/array.h>

#include "bindings/arguments.h"

namespace lanewise::python {
namespace {

using Triple = std::array<double, 3>;

nb::object quantize_binding(nb::handle points_object, Triple voxel_size, Triple origin,
                            nb::handle order_object) {
  constexpr const char* kOp = "quantize";
  const auto order = choice_arg<VoxelOrder>(kOp, "order", order_object, {"first_seen", "sorted"});
  const TensorArg points = tensor_arg(kOp, "points", points_object, {.ignores_grad = true});
  const Context context = context_for(points.view.device());
  const Quantized grid = without_gil(points.view.size(), [&] {
    return quantize(points.view, {voxel_size, origin}, order, context);
  });
  const Framework to = points.framework;
  return nb::make_tuple(to_python(grid.cells, to), to_python(grid.index, to),
                        to_python(grid.inverse, to), to_python(grid.counts, to));
}

nb::object pick_binding(nb::handle inverse_object, nb::handle counts_object, nb::handle k_object) {
  constexpr const char* kOp = "pick";
  const TensorArg inverse = tensor_arg(kOp, "inverse", inverse_object);
  const TensorArg counts = tensor_arg(kOp, "counts", counts_object);
  const Context context = context_for(inverse.view.device());
  const Tensor for_each_cell(counts.view, nullptr);  // Only its length matters.
  const Quantized grid{for_each_cell, for_each_cell, {inverse.view, nullptr}, for_each_cell};
  const auto pick = [&](const auto& k) {
    return to_python(without_gil(inverse.view.size(), [&] { return grid.pick(k, context); }),
                     inverse.framework);
  };
  if (nb::isinstance<nb::int_>(k_object)) return pick(nb::cast<std::int64_t>(k_object));
  return pick(tensor_arg(kOp, "k", k_object).view);
}

nb::object downsample_binding(nb::handle points_object, Triple voxel_size, Triple origin,
                              nb::handle reduce_object, std::int64_t min_points) {
  constexpr const char* kOp = "downsample";
  const auto reduce = choice_arg<Downsample>(kOp, "reduce", reduce_object, {"mean", "first"});
  const TensorArg points = tensor_arg(kOp, "points", points_object);
  const Context context = context_for(points.view.device());
  const Tensor result = without_gil(points.view.size(), [&] {
    return downsample(points.view, {voxel_size, origin}, reduce, min_points, context);
  });
  return to_python(result, points.framework);
}

}  // namespace

void bind_quantize(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("quantize", quantize_binding, any, nb::arg(), nb::arg(), any);
  module.def("pick", pick_binding, any, any, any);
  module.def("downsample", downsample_binding, any, nb::arg(), nb::arg(), any, nb::arg());
}

}  // namespace lanewise::python
