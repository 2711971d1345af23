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

// Raises if grad mode is on and an item requires grad. It asks PyTorch once for the whole list.
void refuse_torch_gradients(const char* op, const char* name, const nb::tuple& items);

// A tensor without memory is described as its offset from null. Real addresses are nearly always
// too high to be such an offset.
inline bool is_surely_memory(std::uintptr_t address) { return address >> 44 != 0; }

}  // namespace lanewise::python
