#include "lanewise/fuse.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <utility>

#include "bindings/arguments.h"
#include "core/check.h"
#include "core/overlap.h"
#include "tensor_ops/fuse/internal.h"

namespace lanewise::python {
namespace {

using Value = Formula::Value;

// Python refers to a value by its index in `values`, which it calls the value's place.
struct Builder {
  Formula formula;
  std::vector<Value> values;

  std::size_t keep(Value value) {
    values.push_back(value);
    return values.size() - 1;
  }
};

// Capsules, unlike bound classes, may outlive the interpreter without a report of leaks.
template <class T>
constexpr const char* kCapsuleName =
    std::is_same_v<T, Builder> ? "lanewise.Formula" : "lanewise.FusedKernel";

template <class T>
nb::capsule wrap(std::unique_ptr<T> object) {
  return {object.release(), kCapsuleName<T>, [](void* p) noexcept { delete static_cast<T*>(p); }};
}

template <class T>
T& unwrap(nb::handle capsule) {
  void* object = PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<T>);
  if (object == nullptr) throw nb::python_error();
  return *static_cast<T*>(object);
}

DType dtype_named(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(DType::complex128); ++i) {
    if (name == name_of(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  detail::fail_type("fuse", "unknown dtype '", name, "'");
}

// `detail` is the value of a constant, or the name of anything else.
std::size_t add_leaf(nb::handle capsule, const std::string& kind, const std::string& dtype,
                     nb::handle detail) {
  auto& builder = unwrap<Builder>(capsule);
  Formula& formula = builder.formula;
  if (kind == "constant") {
    return builder.keep(
        formula.constant(scalar_arg("fuse", "a constant", detail), dtype_named(dtype)));
  }
  const auto name = nb::cast<std::string>(detail);
  if (kind == "packed_input") return builder.keep(formula.packed_input(name));
  if (kind == "scalar") return builder.keep(formula.scalar(dtype_named(dtype), name));
  return builder.keep(formula.input(dtype_named(dtype), name));
}

std::vector<Value> values_at(const Builder& builder, const nb::list& places) {
  std::vector<Value> values;
  for (const nb::handle place : places)
    values.push_back(builder.values.at(nb::cast<std::size_t>(place)));
  return values;
}

Value make_node(Formula& formula, const nb::str& op, const std::vector<Value>& x,
                const std::string& dtype) {
  const std::string_view name = op.c_str();
  if (name == "select") return formula.select(x.at(0), x.at(1), x.at(2));
  if (name == "cast") return formula.cast(x.at(0), dtype_named(dtype));
  if (name == "doubt_bytes" || name == "doubt_condition") {
    using enum detail::Doubt;
    detail::doubt_packed_input(formula, x.at(0), name == "doubt_bytes" ? bytes : condition);
    return x[0];
  }
  if (name == "pack_bits") return formula.pack_bits(x.at(0));
  if (name == "unpack_bits") {
    return x.size() == 2 ? formula.unpack_bits(x[0], x[1]) : formula.unpack_bits(x.at(0));
  }
  if (x.size() == 1) {
    return formula.apply(choice_arg<UnaryOp>("fuse", "op", op,
                                             {"negative", "abs", "reciprocal", "sqrt", "exp", "log",
                                              "floor", "ceil", "round", "logical_not"}),
                         x[0]);
  }
  if (name.size() == 2) {
    return formula.compare(
        x.at(0), x.at(1),
        choice_arg<CompareOp>("fuse", "op", op, {"eq", "ne", "lt", "gt", "le", "ge"}));
  }
  return formula.apply(
      choice_arg<BinaryOp>("fuse", "op", op,
                           {"add", "subtract", "multiply", "divide", "minimum", "maximum",
                            "logical_and", "logical_or", "logical_xor"}),
      x.at(0), x.at(1));
}

std::size_t add_node(nb::handle capsule, const nb::str& op, const nb::list& operands,
                     const std::string& dtype) {
  auto& builder = unwrap<Builder>(capsule);
  return builder.keep(make_node(builder.formula, op, values_at(builder, operands), dtype));
}

nb::capsule compile_formula(nb::handle capsule, const nb::list& outputs, const std::string& name) {
  const auto& builder = unwrap<Builder>(capsule);
  return wrap(std::make_unique<FusedKernel>(builder.formula, values_at(builder, outputs), name));
}

// Holds the tensors of one call. A single tensor is held as a list of one.
class Operands {
 public:
  Operands(const char* op, bool foreach, std::size_t most) : op_(op), foreach_(foreach) {
    lists_.reserve(most);
  }

  void add_output(const char* name, nb::handle object) {
    outputs_.push_back(&convert(name, object, {.written = true}));
    output_objects_.push_back(object);
  }

  // Returns the name of the dtype, which is empty for an empty list.
  const char* add_input(const char* name, nb::handle object) {
    const auto same = std::find_if(output_objects_.begin(), output_objects_.end(),
                                   [&](nb::handle out) { return out.is(object); });
    inputs_.push_back(same != output_objects_.end() ? outputs_[same - output_objects_.begin()]
                                                    : &convert(name, object, {}));
    const std::vector<TensorView>& views = inputs_.back()->views;
    return views.empty() ? "" : name_of(views[0].dtype());
  }

  // `order` has the place, among the inputs added, of each of the kernel's inputs.
  void reorder_inputs(const nb::list& order) {
    const Lists added = std::exchange(inputs_, {});
    for (const nb::handle place : order) inputs_.push_back(added.at(nb::cast<std::size_t>(place)));
  }

  void run_into(const FusedKernel& kernel, const std::vector<Scalar>& scalars) const {
    const Context context = context_for({});
    without_gil(elements(), [&] {
      if (foreach_) return kernel.for_each(spans(inputs_), scalars, spans(outputs_), context);
      return kernel(firsts(inputs_), scalars, firsts(outputs_), context);
    });
    for (const TensorListArg* output : outputs_) mark_written(*output);
  }

  nb::list run_allocating(const FusedKernel& kernel, const std::vector<Scalar>& scalars) const {
    const Context context = context_for({});
    nb::list results;
    if (!foreach_) {
      for (const Tensor& tensor :
           without_gil(elements(), [&] { return kernel(firsts(inputs_), scalars, context); })) {
        results.append(to_python(tensor, framework_at(0)));
      }
      return results;
    }
    for (const std::vector<Tensor>& tensors : without_gil(
             elements(), [&] { return kernel.for_each(spans(inputs_), scalars, context); })) {
      nb::list list;
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        list.append(to_python(tensors[i], framework_at(i)));
      }
      results.append(list);
    }
    return results;
  }

 private:
  using Lists = std::vector<const TensorListArg*>;

  const TensorListArg& convert(const char* name, nb::handle object, Usage usage) {
    if (foreach_) return lists_.emplace_back(tensor_list_arg(op_, name, object, usage));
    TensorArg tensor = tensor_arg(op_, name, object, usage);
    return lists_.emplace_back(
        TensorListArg{nb::make_tuple(object), {tensor.view}, {tensor.owner}});
  }

  static std::vector<FusedKernel::List> spans(const Lists& lists) {
    std::vector<FusedKernel::List> result;
    result.reserve(lists.size());
    for (const TensorListArg* list : lists) result.emplace_back(list->views);
    return result;
  }

  static std::vector<TensorView> firsts(const Lists& lists) {
    std::vector<TensorView> result;
    result.reserve(lists.size());
    for (const TensorListArg* list : lists) result.push_back(list->views[0]);
    return result;
  }

  // Small inputs of different shapes can broadcast to a large result.
  std::int64_t elements() const {
    if (foreach_) return detail::kMaxBytes;
    const TensorView& first = inputs_.at(0)->views[0];
    for (const TensorListArg* list : inputs_) {
      if (list->views[0].shape() != first.shape()) return detail::kMaxBytes;
    }
    return first.size();
  }

  Framework framework_at(std::size_t position) const {
    for (const TensorListArg* list : inputs_) {
      if (list->framework(position) == Framework::torch) return Framework::torch;
    }
    return Framework::numpy;
  }

  const char* op_;
  bool foreach_;
  std::vector<TensorListArg> lists_;  // It must not grow past its reserve: others point into it.
  Lists inputs_;
  Lists outputs_;
  std::vector<nb::handle> output_objects_;
};

// `prepare(dtypes)` returns the kernel for the tensors' dtypes, its scalars, and the order in which
// it takes the tensors, or None for the given one. The result has an item for each output unless
// `out` is given.
nb::list run_fused(const char* op, const nb::list& names, const nb::list& tensors, nb::handle out,
                   bool foreach, const nb::callable& prepare) {
  const nb::tuple outputs = out.is_none() ? nb::tuple() : nb::tuple(out);
  Operands operands(op, foreach, tensors.size() + outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = outputs.size() == 1 ? "out" : "out[" + std::to_string(i) + "]";
    operands.add_output(name.c_str(), outputs[i]);
  }
  nb::list dtypes;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    dtypes.append(operands.add_input(nb::cast<const char*>(names[i]), tensors[i]));
  }
  const nb::tuple prepared(prepare(dtypes));
  const auto& kernel = unwrap<FusedKernel>(prepared[0]);
  if (!prepared[2].is_none()) operands.reorder_inputs(nb::list(prepared[2]));
  std::vector<Scalar> scalars;
  for (const nb::handle number : nb::list(prepared[1])) {
    scalars.push_back(scalar_arg(op, "a scalar", number));
  }
  if (out.is_none()) return operands.run_allocating(kernel, scalars);
  operands.run_into(kernel, scalars);
  return {};
}

// Checks that a fused kernel could take the tensor, and returns its dtype and shape.
nb::tuple describe_tensor(const char* op, const char* name, nb::handle object, bool written) {
  const TensorArg tensor = tensor_arg(op, name, object, {.written = written});
  const TensorView& view = tensor.view;
  detail::require_cpu(op, name, view);
  if (written) detail::check_output(op, name, view, view.dtype(), view.shape());
  nb::list shape;
  for (const std::int64_t length : view.shape()) shape.append(length);
  return nb::make_tuple(name_of(view.dtype()), nb::tuple(shape));
}

bool tensors_overlap(nb::handle a, nb::handle b) {
  return detail::may_overlap(tensor_arg("fuse", "a", a).view, tensor_arg("fuse", "b", b).view);
}

}  // namespace

void bind_fuse(nb::module_& module) {
  const nb::arg arg;
  const auto any = nb::arg().none();
  module.def("new_formula", [] { return wrap(std::make_unique<Builder>()); });
  module.def("add_leaf", add_leaf);
  module.def("add_node", add_node);
  module.def("compile_formula", compile_formula);
  module.def("run_fused", run_fused, arg, arg, arg, any, arg, arg);
  module.def("describe_tensor", describe_tensor, arg, arg, any, arg);
  module.def("tensors_overlap", tensors_overlap);
}

}  // namespace lanewise::python
