// GPU memory comes from PyTorch. A result is the tensor that torch.empty() made, as one that only
// wrapped its memory would ignore record_stream().

#include "bindings/interop.h"

namespace lanewise::python {
namespace {

// This deleter releases the PyTorch tensor that owns the memory.
struct Release {
  PyObject* tensor;

  void operator()(void* /*data*/) const {
    const nb::gil_scoped_acquire gil;
    Py_DECREF(tensor);
  }
};

}  // namespace

Tensor allocate_with_torch(DType dtype, const Dims& shape, Device device, void* /*stream*/) {
  const nb::gil_scoped_acquire gil;
  const nb::module_ torch = nb::module_::import_("torch");
  nb::list lengths;
  for (const std::int64_t length : shape) lengths.append(length);
  // PyTorch allocates on its current stream, which is the context's.
  nb::object tensor =
      torch.attr("empty")(lengths, nb::arg("dtype") = torch.attr(name_of(dtype)),
                          nb::arg("device") = torch.attr("device")("cuda", device.index));
  void* data = PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr());
  return {TensorView(data, dtype, shape, {}, device),
          std::shared_ptr<void>(data, Release{tensor.release().ptr()})};
}

nb::object torch_allocation(const Tensor& tensor) {
  const auto* release = std::get_deleter<Release>(tensor.owner());
  return release != nullptr ? nb::borrow(release->tensor) : nb::object();
}

}  // namespace lanewise::python
