#include "lanewise/compress.h"

#include "bindings/arguments.h"

namespace lanewise::python {
namespace {

std::optional<std::int64_t> length_arg(const char* op, nb::handle object) {
  if (object.is_none()) return std::nullopt;
  if (PyIndex_Check(object.ptr()) == 0 || PyBool_Check(object.ptr())) {
    detail::fail_type(op, "length is of type ", Py_TYPE(object.ptr())->tp_name,
                      ", expected an integer");
  }
  const std::int64_t length = PyNumber_AsSsize_t(object.ptr(), nullptr);  // It clips a huge value.
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return length;
}

std::int64_t count_binding(nb::handle mask_object, nb::handle length_object) {
  constexpr const char* kOp = "count_true";
  const std::optional<std::int64_t> length = length_arg(kOp, length_object);
  const TensorArg mask = tensor_arg(kOp, "mask", mask_object, {.ignores_grad = true});
  const Context context = context_for(mask.view.device());
  return without_gil(mask.view.size() / 8, [&] { return count_true(mask.view, length, context); });
}

nb::object compress_binding(nb::handle mask_object, nb::handle x_object) {
  constexpr const char* kOp = "compress";
  const TensorArg mask = tensor_arg(kOp, "mask", mask_object, {.ignores_grad = true});
  const TensorArg x = tensor_arg(kOp, "x", x_object, {.bits_only = true});
  const Context context = context_for(x.view.device());
  const Tensor rows = without_gil(std::max(x.view.size(), mask.view.size()),
                                  [&] { return compress(mask.view, x.view, context); });
  return to_python(rows, x.framework, &x);
}

}  // namespace

void bind_compress(nb::module_& module) {
  const auto any = nb::arg().none();  // None gets our own error message.
  module.def("count_true", count_binding, any, any);
  module.def("compress", compress_binding, any, any);
}

}  // namespace lanewise::python
