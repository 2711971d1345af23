// PyTorch's tracers record only its own operators. They would keep the result of a plain call as a
// constant, and forget what it wrote, so such a call is refused.

#include "bindings/interop.h"

namespace lanewise::python {
namespace {

// These queries are cheap enough to make at every call. None stands for one that this version of
// PyTorch lacks.
struct Probes {
  nb::object is_tracing;
  nb::object dispatch_modes;
  nb::object function_modes;
};

const Probes* probes = nullptr;  // The GIL guards it, and it is never destroyed.

[[gnu::noinline]] const Probes* find_probes() {
  const nb::module_ native = nb::module_::import_("torch._C");
  return new Probes{nb::getattr(native, "_is_tracing", nb::none()),
                    nb::getattr(native, "_len_torch_dispatch_stack", nb::none()),
                    nb::getattr(native, "_len_torch_function_stack", nb::none())};
}

bool holds(nb::handle probe) {
  if (probe.is_none()) return false;
  const nb::object answer = nb::steal(PyObject_CallNoArgs(probe.ptr()));
  if (!answer.is_valid()) throw nb::python_error();
  return answer.ptr() != Py_False && PyLong_AsLong(answer.ptr()) != 0;
}

// This imports nothing, because a tracer that is running has already been imported.
nb::object loaded(const char* module) {
  return nb::borrow(PyDict_GetItemString(PyImport_GetModuleDict(), module));
}

// torch.export and AOTAutograd also record through make_fx. Other modes do not, and are harmless.
[[gnu::noinline]] bool make_fx_is_recording() {
  const nb::object module = loaded("torch.fx.experimental.proxy_tensor");
  if (!module.is_valid()) return false;
  if (const nb::object current = nb::getattr(module, "get_proxy_mode", nb::none());
      !current.is_none()) {
    return !current().is_none();
  }
  // Older versions keep the modes of `pre_dispatch=True` apart, and pause a mode with a flag.
  nb::list modes(loaded("torch.utils._python_dispatch").attr("_get_current_dispatch_mode_stack")());
  const nb::object by_key = nb::getattr(loaded("torch._ops"), "_mode_stack_per_key", nb::dict());
  for (const nb::handle stack : by_key.attr("values")()) modes.extend(stack);
  if (const nb::object early =
          nb::getattr(loaded("torch._ops"), "_get_current_dispatch_mode_pre_dispatch", nb::none());
      !early.is_none()) {
    modes.append(early());
  }
  for (const nb::handle mode : modes) {
    if (nb::isinstance(mode, module.attr("ProxyTorchDispatchMode")) &&
        nb::getattr(mode, "enable_tracing", Py_True).is(Py_True)) {
      return true;
    }
  }
  return false;
}

bool exporting_to_onnx() {
  const nb::object module = loaded("torch.onnx");
  return module.is_valid() && holds(module.attr("is_in_onnx_export"));
}

// torch.jit.trace records an autograd.Function as one node, which gets its outputs when forward()
// returns, and which runs forward() again at each call. The ONNX exporter replaces that node by the
// function's symbolic(), and without one falls back on what it saw forward() do.
[[gnu::noinline]] bool inside_a_recorded_function() {
  const nb::object graph = loaded("torch._C").attr("_get_tracing_state")().attr("graph")();
  for (const nb::handle node : graph.attr("findAllNodes")("prim::PythonOp")) {
    if (holds(node.attr("outputsSize"))) continue;
    const nb::object function = nb::getattr(node.attr("pyobj")(), "__self__", nb::none());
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
  if ((holds(probes->dispatch_modes) || holds(probes->function_modes)) && make_fx_is_recording()) {
    refuse(argument, "make_fx or torch.export", kUseAnOperator);
  }
}

}  // namespace lanewise::python
