#include "lanewise/foreach.h"

#include <variant>

#include "bindings/arguments.h"
#include "bindings/interop.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

// Returns the numbers in a CPU tensor as Python's own, which converts them from any dtype.
nb::object tensor_numbers(const char* op, Name name, nb::handle object, bool several) {
  const TensorView view = tensor_arg(op, name, object).view;
  if (view.size() != 1 && !(several && view.rank() == 1)) {
    detail::fail_value(op, name, " has shape ", view.shape(), ", expected one number",
                       several ? ", or one axis with a number for each tensor" : "");
  }
  if (view.device().type != DeviceType::cpu) {
    detail::fail_value(op, name, " is on ", view.device(),
                       ", and reading it would wait for the GPU; pass ", name,
                       view.size() == 1 ? ".item()" : ".tolist()");
  }
  const nb::object array = is_numpy_array(object) || is_torch_tensor(object)
                               ? nb::borrow(object)
                               : nb::module_::import_("numpy").attr("from_dlpack")(object);
  return array.attr(view.size() == 1 ? "item" : "tolist")();
}

// The scalar is one number for all tensors or a number for each. A tensor with one element counts
// as a number, because optimizers keep their step sizes in such tensors.
std::variant<double, std::vector<double>> addcdiv_scalars(const char* op, nb::handle object) {
  const auto resolve = [&](Name name, nb::handle value, bool several) {
    return is_tensor(value) ? tensor_numbers(op, name, value, several) : nb::borrow(value);
  };
  const nb::object scalar = resolve("scalar", object, true);
  if (!PyList_Check(scalar.ptr()) && !PyTuple_Check(scalar.ptr())) {
    return scalar_arg(op, "scalar", scalar).to_double();
  }
  std::vector<double> scalars;
  for (const nb::handle item : nb::tuple(scalar)) {
    const Name name("scalar", std::ssize(scalars));
    scalars.push_back(scalar_arg(op, name, resolve(name, item, false)).to_double());
  }
  return scalars;
}

nb::object addcdiv_binding(nb::handle x1_object, nb::handle x2_object, nb::handle x3_object,
                           nb::handle scalar_object, nb::handle rounding_object,
                           nb::handle out_object) {
  constexpr const char* kOp = "foreach_addcdiv";
  const auto rounding =
      choice_arg<Rounding>(kOp, "rounding", rounding_object, {"once", "stepwise"});
  const auto scalars = addcdiv_scalars(kOp, scalar_object);
  const bool in_place = out_object.is(x1_object);
  const TensorListArg x1 = tensor_list_arg(kOp, "x1", x1_object, {.written = in_place});
  const bool untraced = !x1.views.empty() && x1.framework(0) == Framework::torch;
  const TensorListArg x2 = tensor_list_arg(kOp, "x2", x2_object, {.untraced = untraced});
  const TensorListArg x3 = tensor_list_arg(kOp, "x3", x3_object, {.untraced = untraced});
  const Context context = context_for(x1.views.empty() ? Device() : x1.views[0].device());
  std::int64_t elements = 0;
  for (const TensorView& view : x1.views) {
    elements = std::min(elements + view.size(), detail::kMaxBytes);
  }
  // The GIL is kept for up to 10 microseconds, of which releasing it would take a thirtieth.
  const auto run = [&](const auto&... out) {
    const auto with = [&](const auto& scalar) {
      return foreach_addcdiv(x1.views, x2.views, x3.views, scalar, rounding, out..., context);
    };
    return without_gil(elements / 32, [&] { return std::visit(with, scalars); });
  };

  if (out_object.is_none()) {
    const std::vector<Tensor> results = run();
    nb::list list;
    for (std::size_t i = 0; i < results.size(); ++i) {
      list.append(to_python(results[i], x1.framework(i)));
    }
    return list;
  }
  std::optional<TensorListArg> separate;
  if (!in_place) {
    separate = tensor_list_arg(kOp, "out", out_object, {.written = true, .untraced = untraced});
  }
  const TensorListArg& out = separate ? *separate : x1;
  run(out.views);
  mark_written(out);
  return nb::list(out.items);
}

}  // namespace

void bind_foreach(nb::module_& module) {
  const auto any = nb::arg().none();  // None gets our own error message.
  module.def("foreach_addcdiv", addcdiv_binding, any, any, any, any, any, any);
}

}  // namespace lanewise::python
