#include "bindings/interop.h"
#include "bindings/torch_stable.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

// The parts of PyTorch that we use are looked up once, because the cost of each tensor bounds the
// speed of a call on lists.
struct Torch {
  nb::object tensor_type;
  nb::object parameter_type;
  nb::object is_grad_enabled;
  nb::object any_may_require_grad;
  nb::object dual_level;
  nb::object inside_a_transform;
  nb::object storage_offset;
  nb::object is_neg;
  nb::object is_conj;
  nb::object increment_version;
  bool increments_lists;  // Older versions take one tensor at a time.
  nb::object to_dlpack;
  nb::object from_dlpack;
  nb::object bool_dtype;
  nb::object uint8_dtype;
  nb::object requires_grad_name;
  const dlpack::ExchangeApi* exchange;  // Older versions lack it, and it is null.
};

const dlpack::ExchangeApi* find_exchange_api(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* api = static_cast<dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (api != nullptr && api->version.major != 1) api = api->older;
  return api != nullptr && api->export_borrowed != nullptr ? api : nullptr;
}

bool takes_a_list(nb::handle function) {
  try {
    function(nb::list());
    return true;
  } catch (const nb::python_error&) {
    return false;
  }
}

const Torch* found = nullptr;  // The GIL guards it, and it is never destroyed.

[[gnu::noinline]] const Torch* find_torch() {
  const nb::object module = nb::borrow(PyDict_GetItemString(PyImport_GetModuleDict(), "torch"));
  if (!module.is_valid() || !nb::hasattr(module, "from_dlpack")) return nullptr;
  const nb::object type = module.attr("Tensor");
  const nb::object increment = torch_private("increment_version");
  found = new Torch{type,
                    module.attr("nn").attr("Parameter"),
                    module.attr("is_grad_enabled"),
                    torch_private("any_may_require_grad"),
                    torch_private("dual_level"),
                    torch_private("inside_a_transform"),
                    type.attr("storage_offset"),
                    type.attr("is_neg"),
                    type.attr("is_conj"),
                    increment,
                    takes_a_list(increment),
                    module.attr("utils").attr("dlpack").attr("to_dlpack"),
                    module.attr("from_dlpack"),
                    module.attr("bool"),
                    module.attr("uint8"),
                    nb::steal(PyUnicode_InternFromString("requires_grad")),
                    find_exchange_api(type)};
  return found;
}

// The result is null until the program has imported PyTorch.
const Torch* torch() { return found != nullptr ? found : find_torch(); }

bool is_true(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result).ptr() == Py_True;
}

bool ask(nb::handle method, nb::handle tensor) {
  return is_true(PyObject_CallOneArg(method.ptr(), tensor.ptr()));
}

void refuse_gradient(const char* op, Name name, nb::handle tensor) {
  if (is_true(PyObject_GetAttr(tensor.ptr(), torch()->requires_grad_name.ptr())) &&
      torch_grad_enabled()) {
    detail::fail_runtime(op, name,
                         " requires grad, which this call would not record; use lanewise.torch, "
                         "torch.no_grad() or detach()");
  }
}

// `owner` may be replaced by a capsule, which the description then points into.
dlpack::Tensor describe(nb::object& owner) {
  dlpack::Tensor description{};
  if (torch()->exchange == nullptr) {
    // to_dlpack() makes a view, which a transform would wrap. Out of the transform's sight it would
    // also export a wrapper and lose its derivative, but data_ptr() raises for those.
    const OutsideTransforms outside;
    if (outside.left_one()) owner.attr("data_ptr")();
    // The DLPack of PyTorch 2.1 has no bool, so masks cross it as bytes in both directions.
    const bool mask = torch()->bool_dtype.is(nb::getattr(owner, "dtype"));
    const nb::object capsule =
        torch()->to_dlpack(mask ? owner.attr("view")(torch()->uint8_dtype) : owner);
    owner = nb::make_tuple(owner, capsule);
    description = tensor_in(capsule);
    if (mask) description.dtype = dlpack_dtype(DType::boolean);
    return description;
  }
  if (torch()->exchange->export_borrowed(owner.ptr(), &description) != 0) throw nb::python_error();
  return description;
}

// A functionalized, fake or sharded tensor may have no memory, and is then described as its offset
// from null.
bool lacks_storage(const dlpack::Tensor& description, nb::handle owner) {
  const auto address = reinterpret_cast<std::uintptr_t>(description.data) + description.byte_offset;
  const nb::object tensor = torch_tensor_of(owner);
  const auto offset = nb::cast<std::uintptr_t>(torch()->storage_offset(tensor));
  return (description.data == nullptr || address == offset * (description.dtype.bits / 8)) &&
         nb::cast<std::int64_t>(tensor.attr("numel")()) > 0;
}

TensorView view_torch(const Argument& argument, nb::object& owner) {
  if (!has_plain_type(owner) && nb::hasattr(owner, "to_local")) {
    detail::fail_type(argument.op, argument.name,
                      " is a DTensor, whose elements are spread over processes; pass its local "
                      "shard, which to_local() returns");
  }
  dlpack::Tensor description{};
  try {
    description = describe(owner);
  } catch (const nb::python_error& error) {
    const std::string reason = nb::str(error.value()).c_str();
    detail::fail_type(argument.op, argument.name,
                      " is not a dense tensor in memory: ", reason.substr(0, reason.find('\n')));
  }
  if (lacks_storage(description, owner)) {
    detail::fail_type(argument.op, argument.name,
                      " is not a dense tensor in memory: it has no storage. Under PyTorch's "
                      "transforms and compiler, use lanewise.torch");
  }
  return view_of(argument, description);
}

bool in_forward_mode() {
  const nb::object level = nb::steal(PyObject_CallNoArgs(torch()->dual_level.ptr()));
  if (!level.is_valid()) throw nb::python_error();
  return nb::cast<long>(level) >= 0;
}

// Grad mode does not apply to tangents. An output's tangent would stay, and no longer be true.
[[gnu::noinline]] void refuse_tangent(const Argument& argument, nb::handle tensor) {
  nb::object owner = nb::borrow(tensor);
  view_torch(argument, owner);  // This refuses the wrappers of torch.func, which cannot be asked.
  if (ask(torch_private("has_tangent"), tensor)) {
    detail::fail_runtime(argument.op, argument.name,
                         " has a tangent, but there is no forward-mode gradient; use backward() "
                         "with lanewise.torch, or detach()");
  }
}

}  // namespace

bool has_plain_type(nb::handle object) {
  return found != nullptr &&
         (object.type().is(found->tensor_type) || object.type().is(found->parameter_type));
}

bool is_torch_tensor(nb::handle object) {
  const Torch* api = torch();
  if (api == nullptr) return false;
  return has_plain_type(object) ||
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(api->tensor_type.ptr()));
}

bool torch_grad_enabled() { return is_true(PyObject_CallNoArgs(torch()->is_grad_enabled.ptr())); }

nb::object torch_private(const char* name) {
  return nb::module_::import_("lanewise._torch_private").attr(name);
}

OutsideTransforms::OutsideTransforms() {
  if (!is_true(PyObject_CallNoArgs(torch()->inside_a_transform.ptr()))) return;
  guard_ = torch_private("outside_transforms")();
  guard_.attr("__enter__")();
}

OutsideTransforms::~OutsideTransforms() {
  if (!guard_.is_valid()) return;
  const nb::error_scope pending;
  Py_XDECREF(PyObject_CallMethod(guard_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
}

void refuse_torch_derivatives(const char* op, const char* name, const nb::tuple& items) {
  // The items are separate arguments, because PyTorch stops reading a list at a NumPy array.
  const bool gradients =
      torch_grad_enabled() &&
      is_true(PyObject_Call(torch()->any_may_require_grad.ptr(), items.ptr(), nullptr));
  const bool tangents = in_forward_mode();
  for (std::int64_t i = 0; (gradients || tangents) && i < std::ssize(items); ++i) {
    const nb::handle item = PyTuple_GET_ITEM(items.ptr(), i);
    if (!is_torch_tensor(item)) continue;
    if (gradients) refuse_gradient(op, {name, i}, item);
    if (tangents) refuse_tangent({op, {name, i}, {.bits_only = true}}, item);
  }
}

TensorArg from_torch(const Argument& argument, nb::handle tensor) {
  if (!argument.usage.untraced) refuse_torch_tracers(argument);
  if (!argument.usage.ignores_grad) {
    refuse_gradient(argument.op, argument.name, tensor);
    if (in_forward_mode()) refuse_tangent(argument, tensor);
  }
  const Torch& api = *torch();
  nb::object owner = nb::borrow(tensor);
  if (has_plain_type(tensor)) {
    if (const std::optional<PlainTensor> plain = describe_plain_tensor(tensor)) {
      return {plain->view(), std::move(owner), Framework::torch};
    }
  }
  TensorArg result{view_torch(argument, owner), std::move(owner), Framework::torch};
  const bool maybe_complex = detail::is_complex(result.view.dtype()) || argument.usage.bits_only;
  if (ask(api.is_neg, tensor) || (maybe_complex && ask(api.is_conj, tensor))) {
    if (argument.usage.written) {
      detail::fail_value(argument.op, argument.name,
                         " is lazily conjugated or negated, so it cannot be written in place");
    }
    result.owner = tensor.attr("resolve_conj")().attr("resolve_neg")();
    result.view = view_torch(argument, result.owner);
  }
  return result;
}

nb::object to_torch(const Tensor& tensor, nb::handle dtype_from) {
  if (nb::object own = torch_allocation(tensor); own.is_valid()) {
    if (!dtype_from.is_valid()) return own;
    const nb::object wanted = torch_tensor_of(dtype_from).attr("dtype");
    return wanted.is(own.attr("dtype")) ? own : own.attr("view")(wanted);
  }
  dlpack::DataType dtype = dlpack_dtype(tensor.dtype());
  if (dtype_from.is_valid()) {
    nb::object source = torch_tensor_of(dtype_from);
    dtype = describe(source).dtype;
  }
  const Torch& api = *torch();
  if (api.exchange == nullptr) {
    if (dtype.code != dlpack::kBool) return api.from_dlpack(to_dlpack_capsule(tensor, dtype));
    return api.from_dlpack(to_dlpack_capsule(tensor, dlpack_dtype(DType::uint8)))
        .attr("view")(api.bool_dtype);
  }
  void* object = nullptr;
  if (api.exchange->import_owned(to_dlpack(tensor, dtype), &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

void* torch_stream(Device device) {
  void* stream = nullptr;
  const dlpack::ExchangeApi* exchange = torch()->exchange;
  if (exchange == nullptr) {
    const nb::object current = nb::module_::import_("torch.cuda").attr("current_stream");
    return PyLong_AsVoidPtr(nb::object(current(device.index).attr("cuda_stream")).ptr());
  }
  if (exchange->current_stream(dlpack::kCuda, device.index, &stream) != 0) throw nb::python_error();
  return stream;
}

nb::object torch_tensor_of(nb::handle owner) {
  return PyTuple_Check(owner.ptr()) ? nb::object(owner[0]) : nb::borrow(owner);
}

void raise_torch_versions(nb::handle tensors) {
  if (nb::len(tensors) == 0) return;
  if (torch()->increments_lists) {
    ask(torch()->increment_version, tensors);
    return;
  }
  for (const nb::handle tensor : tensors) {
    // An inference tensor has no counter. Those versions raise for it, and newer ones skip it.
    if (!tensor.attr("is_inference")().is(Py_True)) torch()->increment_version(tensor);
  }
}

}  // namespace lanewise::python
