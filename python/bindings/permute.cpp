#include "bindings/arguments.h"
#include "bindings/interop.h"
#include "tensor_ops/permute/request.h"

namespace lanewise::python {
namespace {

using detail::PermuteRequest;

// Views made with `bits_only` hide differences of byte order and between rare dtypes.
void check_same_dtype(const char* op, nb::handle x, nb::handle out) {
  const auto name = [](nb::handle tensor) -> std::string {
    if (!is_numpy_array(tensor) && !is_torch_tensor(tensor)) return "";
    const std::string text = nb::str(nb::handle(nb::getattr(tensor, "dtype"))).c_str();
    return text.substr(text.rfind('.') + 1);
  };
  if (nb::getattr(x, "dtype", nb::none()).is(nb::getattr(out, "dtype", nb::none()))) return;
  const std::string wanted = name(x);
  const std::string given = name(out);
  if (!wanted.empty() && !given.empty() && wanted != given) {
    detail::fail_type(op, "out has dtype ", given, ", expected ", wanted);
  }
}

Dims axes_arg(const char* op, nb::handle object) {
  if (PySequence_Check(object.ptr()) == 0) {
    detail::fail_type(op, "axes is of type ", Py_TYPE(object.ptr())->tp_name,
                      ", expected a sequence of integers");
  }
  Dims axes;
  for (const nb::handle item : nb::tuple(object)) {
    if (PyIndex_Check(item.ptr()) == 0 || PyBool_Check(item.ptr())) {
      detail::fail_type(op, Name("axes", std::ssize(axes)), " is of type ",
                        Py_TYPE(item.ptr())->tp_name, ", expected an integer");
    }
    axes.push_back(PyNumber_AsSsize_t(item.ptr(), nullptr));  // A huge value is clipped.
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return axes;
}

// `make_request` receives the view of x.
template <class MakeRequest>
nb::object run(const char* op, nb::handle x_object, nb::handle out_object,
               const MakeRequest& make_request) {
  // Conjugating a lazy conjugate again gives a view of the stored values. The kernels then
  // conjugate as they move them, which saves the pass and the temporary of resolve_conj().
  const bool conjugate = is_torch_tensor(x_object) && x_object.attr("is_conj")().is(Py_True);
  const nb::object stored = conjugate ? x_object.attr("conj")() : nb::borrow(x_object);
  const TensorArg x = tensor_arg(op, "x", stored, {.bits_only = true});
  const Context context = context_for(x.view.device());
  PermuteRequest request = make_request(x.view);
  request.conjugate = conjugate;
  if (out_object.is_none()) {
    return to_python(without_gil(x.view.size(), [&] { return request.run(context); }), x.framework,
                     &x);
  }
  const TensorArg out = tensor_arg(op, "out", out_object, {.written = true, .bits_only = true});
  check_same_dtype(op, x_object, out_object);
  without_gil(x.view.size(), [&] { request.run(out.view, context); });
  mark_written(out);
  return nb::borrow(out_object);
}

nb::object permute_binding(nb::handle x, nb::handle axes_object, nb::handle out) {
  const Dims axes = axes_arg("permute", axes_object);
  return run("permute", x, out,
             [&](const TensorView& view) { return PermuteRequest::any_order(view, axes); });
}

nb::object swap_binding(nb::handle x, nb::handle out) {
  return run("swap_last2_axes", x, out, PermuteRequest::last_two_swapped);
}

}  // namespace

void bind_permute(nb::module_& module) {
  const auto any = nb::arg().none();  // None gets our own error message.
  module.def("permute", permute_binding, any, any, any);
  module.def("swap_last2_axes", swap_binding, any, any);
}

}  // namespace lanewise::python
