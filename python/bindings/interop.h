#pragma once

// These are the parts of tensors.h that are specific to NumPy, PyTorch or DLPack.

#include <optional>
#include <span>

#include "bindings/dlpack.h"
#include "bindings/tensors.h"

namespace lanewise::python {

void import_numpy();
bool is_numpy_array(nb::handle object);
bool is_numpy_scalar(nb::handle object);
// Returns the object whose memory an array shows, or an invalid handle if NumPy or Lanewise
// allocated that memory.
nb::handle numpy_lender(nb::handle array);
TensorArg from_numpy(const Argument& argument, nb::handle array);
nb::object to_numpy(const Tensor& tensor, nb::handle dtype_from);

// Never imports PyTorch: if the program has not, it has no such tensors.
bool is_torch_tensor(nb::handle object);
bool torch_grad_enabled();
// Returns a name from lanewise._torch_private, which alone knows PyTorch's private parts.
nb::object torch_private(const char* name);
// Inside torch.func.grad, every tensor that PyTorch makes is a wrapper without memory. While this
// object lives, it makes ordinary ones.
class OutsideTransforms {
 public:
  OutsideTransforms();
  ~OutsideTransforms();
  OutsideTransforms(const OutsideTransforms&) = delete;
  OutsideTransforms& operator=(const OutsideTransforms&) = delete;

  bool left_one() const { return guard_.is_valid(); }

 private:
  nb::object guard_;
};
// Raises if an item has a derivative that the call would lose. It asks PyTorch once for the list.
void refuse_torch_derivatives(const char* op, const char* name, const nb::tuple& items);
// Raises if a tracer of PyTorch's is recording, as it would not see this call.
void refuse_torch_tracers(const Argument& argument);
TensorArg from_torch(const Argument& argument, nb::handle tensor);
nb::object to_torch(const Tensor& tensor, nb::handle dtype_from);
// Returns the tensor behind the `owner` of a result of from_torch().
nb::object torch_tensor_of(nb::handle owner);
// Takes a list or a tuple.
void raise_torch_versions(nb::handle tensors);

// Only PyTorch's tensors can be on a GPU. Results and scratch come from its allocator, which knows
// about streams and graphs. allocate_with_torch() takes the GIL itself.
void* torch_stream(Device device);
Tensor allocate_with_torch(DType dtype, const Dims& shape, Device device, void* stream);
// Returns the PyTorch tensor behind a result of allocate_with_torch(), or an invalid object.
nb::object torch_allocation(const Tensor& tensor);

TensorView view_of(const Argument& argument, const dlpack::Tensor& tensor);
// Returns the tensor in a capsule, which still owns it.
const dlpack::Tensor& tensor_in(nb::handle capsule);
TensorArg from_dlpack(const Argument& argument, nb::handle producer);
dlpack::DataType dlpack_dtype(DType dtype);
dlpack::VersionedTensor* to_dlpack(const Tensor& tensor, dlpack::DataType dtype);
nb::object to_dlpack_capsule(const Tensor& tensor, dlpack::DataType dtype);

// Returns the dtype that stands in for an unknown one of this many bytes under `bits_only`.
std::optional<DType> dtype_of_width(std::int64_t bytes);

}  // namespace lanewise::python
