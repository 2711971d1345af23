// PyTorch's tracers record only its own operators. They would keep the result of a plain call as a
// constant, and forget what it wrote, so such a call is refused.

#include "bindings/interop.h"

namespace lanewise::python {
namespace {

// These queries are cheap enough to make at every call.
struct Probes {
  nb::object is_tracing = torch_private("is_jit_tracing");
  nb::object dispatch_modes = torch_private("count_dispatch_modes");
  // An argument that is no tensor "has a torch function" only while a function mode is on.
  nb::object function_modes = nb::module_::import_("torch.overrides").attr("has_torch_function");
  nb::object no_tensor = nb::make_tuple(nb::none());
};

const Probes* probes = nullptr;  // The GIL guards it, and it is never destroyed.

[[gnu::noinline]] const Probes* find_probes() { return new Probes; }

bool holds(PyObject* answer) {
  if (answer == nullptr) throw nb::python_error();
  const nb::object owner = nb::steal(answer);
  return answer != Py_False && PyObject_IsTrue(answer) != 0;
}

bool holds(const nb::object& probe) { return holds(PyObject_CallNoArgs(probe.ptr())); }

bool exporting_to_onnx() {
  return holds(nb::module_::import_("torch.onnx").attr("is_in_onnx_export"));
}

// torch.jit.trace records an autograd.Function as one node, which runs forward() again at each
// call. The ONNX exporter replaces that node by the function's symbolic(), and without one falls
// back on what it saw forward() do.
[[gnu::noinline]] bool inside_a_recorded_function() {
  const nb::object functions = torch_private("unfinished_traced_functions")();
  for (const nb::handle function : functions) {
    if (!exporting_to_onnx() || nb::hasattr(function, "symbolic")) return true;
  }
  return false;
}

[[noreturn]] void refuse(const Argument& argument, const char* tracer, const char* remedy) {
  detail::fail_runtime(argument.op, tracer, " cannot record this call, and would keep its result ",
                       "as a constant; ", remedy, ", or make the call outside the traced code");
}

}  // namespace

void refuse_torch_tracers(const Argument& argument) {
  constexpr const char* kUseAnOperator =
      "use the operator in lanewise.torch, wrap the call with torch.library.custom_op";
  if (probes == nullptr) probes = find_probes();
  if (holds(probes->is_tracing) && !inside_a_recorded_function()) {
    if (!exporting_to_onnx()) refuse(argument, "torch.jit.trace", kUseAnOperator);
    refuse(argument, "the ONNX exporter",
           "use PyTorch's own operators, wrap the call in a torch.autograd.Function that has a "
           "symbolic()");
  }
  // Modes that record nothing are harmless.
  if ((holds(probes->dispatch_modes) ||
       holds(PyObject_CallOneArg(probes->function_modes.ptr(), probes->no_tensor.ptr()))) &&
      holds(torch_private("make_fx_is_recording"))) {
    refuse(argument, "make_fx or torch.export", kUseAnOperator);
  }
}

}  // namespace lanewise::python
