#pragma once

// These functions cut the cost of each PyTorch tensor in a list.
//
// PyTorch's stable C functions describe a tensor in a fraction of the time that DLPack and Python
// methods take. They are found at run time, so Lanewise does not link to PyTorch.

#include <optional>

#include "bindings/tensors.h"

namespace lanewise::python {

// The spans point into the tensor.
struct PlainTensor {
  void* data;
  DType dtype;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides;

  TensorView view() const { return {data, dtype, shape, strides}; }
};

// Describes a real, strided CPU tensor whose memory holds the values that it shows. For any other
// tensor, and with a PyTorch before 2.16, there is no result and the caller must use DLPack.
std::optional<PlainTensor> describe_plain_tensor(nb::handle tensor);

// A subclass may give its own meaning to the memory, so only Tensor and Parameter may be described.
bool has_plain_type(nb::handle object);

}  // namespace lanewise::python
