#include "lanewise/sparse.h"

#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

using Numbers = std::vector<std::int64_t>;

// Runs `work(context)`. Even a small call takes long enough to release the GIL.
template <class Work>
auto released(const Work& work) {
  const Context context = context_for({});
  return without_gil(detail::kMaxBytes, [&] { return work(context); });
}

nb::tuple as_tuple(const Dims& dims) {
  return nb::tuple(nb::cast(Numbers(dims.begin(), dims.end())));
}

// Holds as much of a kernel map as the operators read.
struct MapArg {
  MapArg(const char* op, nb::handle table_object, bool inverted)
      : table(tensor_arg(op, "pairs", table_object)) {
    map.table = Tensor(table.view, nullptr);
    map.inverted = inverted;
  }

  TensorArg table;
  KernelMap map;
};

nb::object map_binding(nb::handle coors_object, const Numbers& size, const Numbers& spatial_shape,
                       const Numbers& stride, const Numbers& padding, const Numbers& dilation,
                       bool submanifold) {
  const TensorArg coors = tensor_arg("kernel_map", "coors", coors_object);
  const KernelMap map = released([&](const Context& context) {
    return kernel_map(coors.view, {size, stride, padding, dilation, submanifold}, spatial_shape,
                      context);
  });
  return nb::make_tuple(
      submanifold ? nb::borrow(coors_object) : to_python(map.coors, coors.framework),
      as_tuple(map.spatial_shape), as_tuple(map.kernel_size),
      to_python(map.table, coors.framework));
}

PackedWeight pack(nb::handle weight_object) {
  const TensorArg weight = tensor_arg("sparse_conv", "weight", weight_object);
  return released([&](const Context& context) { return PackedWeight(weight.view, context); });
}

nb::object conv_binding(nb::handle features_object, nb::handle weight_object, nb::handle table,
                        bool inverted, nb::handle bias, nb::handle scale, nb::handle shift,
                        nb::handle residual, bool relu, nb::handle out_object) {
  constexpr const char* kOp = "sparse_conv";
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const MapArg pairs(kOp, table, inverted);
  std::vector<nb::object> owners;
  const auto optional = [&](Name name, nb::handle object) -> std::optional<TensorView> {
    if (object.is_none()) return std::nullopt;
    const TensorArg tensor = tensor_arg(kOp, name, object);
    owners.push_back(tensor.owner);
    return tensor.view;
  };
  const Epilogue epilogue{optional("bias", bias), optional("scale", scale),
                          optional("shift", shift), optional("residual", residual), relu};
  const PackedWeight weight = nb::isinstance<PackedWeight>(weight_object)
                                  ? nb::cast<PackedWeight>(weight_object)
                                  : pack(weight_object);
  const auto convolve = [&](const auto&... out) {
    return released([&](const Context& context) {
      return sparse_conv(features.view, weight, pairs.map, epilogue, out..., context);
    });
  };
  if (out_object.is_none()) return to_python(convolve(), features.framework);
  const TensorArg out = tensor_arg(kOp, "out", out_object, {.written = true});
  convolve(out.view);
  mark_written(out);
  return nb::borrow(out_object);
}

nb::object gradient_binding(nb::handle grad_object, nb::handle features_object, nb::handle table,
                            bool inverted) {
  constexpr const char* kOp = "sparse_conv_weight_gradient";
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const MapArg pairs(kOp, table, inverted);
  return to_python(released([&](const Context& context) {
                     return sparse_conv_weight_gradient(grad.view, features.view, pairs.map,
                                                        context);
                   }),
                   grad.framework);
}

nb::object pool_binding(nb::handle features_object, nb::handle table, bool inverted,
                        bool with_winners) {
  constexpr const char* kOp = "sparse_max_pool";
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const MapArg pairs(kOp, table, inverted);
  Tensor winners;
  const Tensor maxima = released([&](const Context& context) {
    return sparse_max_pool(features.view, pairs.map, with_winners ? &winners : nullptr, context);
  });
  return nb::make_tuple(to_python(maxima, features.framework),
                        with_winners ? to_python(winners, features.framework) : nb::none());
}

nb::object dense_binding(nb::handle features_object, nb::handle coors_object,
                         std::int64_t batch_size, const Numbers& spatial_shape) {
  constexpr const char* kOp = "to_dense";
  const TensorArg features = tensor_arg(kOp, "features", features_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  return to_python(released([&](const Context& context) {
                     return to_dense(features.view, coors.view, batch_size, spatial_shape, context);
                   }),
                   features.framework);
}

nb::object dense_backward_binding(nb::handle grad_object, nb::handle coors_object) {
  constexpr const char* kOp = "to_dense_backward";
  const TensorArg grad = tensor_arg(kOp, "grad", grad_object);
  const TensorArg coors = tensor_arg(kOp, "coors", coors_object);
  return to_python(released([&](const Context& context) {
                     return to_dense_backward(grad.view, coors.view, context);
                   }),
                   grad.framework);
}

}  // namespace

void bind_sparse(nb::module_& module) {
  const auto any = nb::arg().none();
  const auto plain = nb::arg();
  nb::class_<PackedWeight>(module, "PackedWeight")
      .def(
          "__init__",
          [](PackedWeight* self, nb::handle weight) { new (self) PackedWeight(pack(weight)); }, any)
      .def_prop_ro("shape", [](const PackedWeight& weight) { return as_tuple(weight.shape()); });
  module.def("kernel_map", map_binding, any, plain, plain, plain, plain, plain, plain);
  module.def("sparse_conv", conv_binding, any, any, any, plain, any, any, any, any, plain, any);
  module.def("sparse_conv_weight_gradient", gradient_binding, any, any, any, plain);
  module.def("sparse_max_pool", pool_binding, any, any, plain, plain);
  module.def("to_dense", dense_binding, any, any, plain, plain);
  module.def("to_dense_backward", dense_backward_binding, any, any);
}

}  // namespace lanewise::python
