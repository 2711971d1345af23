// GPU memory comes from PyTorch. A result is the tensor that torch.empty() made, as one that only
// wrapped its memory would ignore record_stream().

#include <string_view>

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

// Only scratch memory can be of an unsigned dtype that PyTorch lacks, as it does before 2.3, so the
// signed one of the same width will do.
nb::object torch_dtype(nb::handle torch, DType dtype) {
  const std::string_view name = name_of(dtype);
  const bool lacking = name.starts_with("uint") && !nb::hasattr(torch, name_of(dtype));
  return torch.attr(name_of(dtype) + (lacking ? 1 : 0));
}

}  // namespace

Tensor allocate_with_torch(DType dtype, const Dims& shape, Device device, void* /*stream*/) {
  const nb::gil_scoped_acquire gil;
  const nb::module_ torch = nb::module_::import_("torch");
  nb::list lengths;
  for (const std::int64_t length : shape) lengths.append(length);
  // Only tests allocate on the CPU.
  const nb::object place = device.type == DeviceType::cpu
                               ? nb::object(nb::str("cpu"))
                               : torch.attr("device")("cuda", device.index);
  const OutsideTransforms outside;
  // PyTorch allocates on its current stream, which is the context's.
  nb::object tensor = torch.attr("empty")(lengths, nb::arg("dtype") = torch_dtype(torch, dtype),
                                          nb::arg("device") = place);
  void* data = PyLong_AsVoidPtr(tensor.attr("data_ptr")().ptr());
  return {TensorView(data, dtype, shape, {}, device),
          std::shared_ptr<void>(data, Release{tensor.release().ptr()})};
}

nb::object torch_allocation(const Tensor& tensor) {
  const auto* release = std::get_deleter<Release>(tensor.owner());
  return release != nullptr ? nb::borrow(release->tensor) : nb::object();
}

}  // namespace lanewise::python
