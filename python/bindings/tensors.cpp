#include "bindings/tensors.h"

#include "bindings/interop.h"
#include "bindings/mapped_memory.h"
#include "bindings/torch_stable.h"

namespace lanewise::python {

bool is_tensor(nb::handle object) {
  if (PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr())) return false;
  if (is_numpy_array(object) || is_torch_tensor(object)) return true;
  // NumPy's scalars have __dlpack__ from version 2.6 on, and so do the classes of tensors.
  return !is_numpy_scalar(object) && !PyType_Check(object.ptr()) &&
         nb::hasattr(object, "__dlpack__");
}

namespace {

TensorArg convert(const Argument& argument, nb::handle object) {
  const auto& [op, name, usage] = argument;
  // This spares the later tensors of a PyTorch list a search through their base classes.
  if (usage.untraced && is_torch_tensor(object)) return from_torch(argument, object);
  if (is_numpy_array(object)) return from_numpy(argument, object);
  if (is_torch_tensor(object)) return from_torch(argument, object);
  if (is_tensor(object)) return from_dlpack(argument, object);
  detail::fail_type(op, name, " is of type ", Py_TYPE(object.ptr())->tp_name,
                    ", expected a NumPy array, a PyTorch tensor or an object with __dlpack__");
}

// Builds the view of a PyTorch tensor where it belongs, if nothing is left to check about it.
bool append_plain(nb::handle object, Usage usage, TensorListArg& list) {
  if (!usage.untraced || !usage.ignores_grad || !has_plain_type(object)) return false;
  const std::optional<PlainTensor> plain = describe_plain_tensor(object);
  if (!plain) return false;
  mark_if_mapped(list.views.emplace_back(plain->data, plain->dtype, plain->shape, plain->strides),
                 object, usage.written);
  return true;
}

}  // namespace

TensorArg tensor_arg(const char* op, Name name, nb::handle object, Usage usage) {
  TensorArg result = convert({op, name, usage}, object);
  mark_if_mapped(result.view, object, usage.written);
  return result;
}

TensorListArg tensor_list_arg(const char* op, const char* name, nb::handle list, Usage usage) {
  // A tensor is iterable too, but passing one is a mistake.
  const bool iterable = PyList_Check(list.ptr()) || PyTuple_Check(list.ptr()) ||
                        (!is_tensor(list) && nb::hasattr(list, "__iter__"));
  if (!iterable) {
    detail::fail_type(op, name, " is of type ", Py_TYPE(list.ptr())->tp_name,
                      ", expected a list of tensors");
  }
  const nb::tuple items(list);  // This is a snapshot, since converting an item may run Python code.
  const auto count = static_cast<std::int64_t>(items.size());
  TensorListArg result{items, {}, {}};
  result.views.reserve(count);
  // Gradients are checked last, when the conversion has brought the tensors into the cache.
  const bool checks_grad_last = count > 1 && !usage.ignores_grad && is_torch_tensor(items[0]);
  usage.ignores_grad |= checks_grad_last;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i + 8 < count) __builtin_prefetch(PyTuple_GET_ITEM(items.ptr(), i + 8));
    if (append_plain(PyTuple_GET_ITEM(items.ptr(), i), usage, result)) continue;
    TensorArg item = tensor_arg(op, {name, i}, PyTuple_GET_ITEM(items.ptr(), i), usage);
    usage.untraced |= item.framework == Framework::torch;
    result.views.push_back(std::move(item.view));
    if (item.owner.ptr() != PyTuple_GET_ITEM(items.ptr(), i)) {
      result.owners.push_back(std::move(item.owner));
    }
  }
  if (checks_grad_last) refuse_torch_derivatives(op, name, items);
  return result;
}

Framework TensorListArg::framework(std::size_t i) const {
  return is_torch_tensor(PyTuple_GET_ITEM(items.ptr(), i)) ? Framework::torch : Framework::numpy;
}

void mark_written(const TensorArg& tensor) {
  if (tensor.framework == Framework::torch) {
    raise_torch_versions(nb::make_tuple(torch_tensor_of(tensor.owner)));
  }
}

void mark_written(const TensorListArg& tensors) {
  if (std::all_of(tensors.items.begin(), tensors.items.end(), is_torch_tensor)) {
    return raise_torch_versions(tensors.items);
  }
  nb::list some;
  for (const nb::handle item : tensors.items) {
    if (is_torch_tensor(item)) some.append(item);
  }
  raise_torch_versions(some);
}

nb::object to_python(const Tensor& tensor, Framework framework, const TensorArg* dtype_from) {
  const nb::handle source = dtype_from != nullptr ? nb::handle(dtype_from->owner) : nb::handle();
  return framework == Framework::torch ? to_torch(tensor, source) : to_numpy(tensor, source);
}

}  // namespace lanewise::python
