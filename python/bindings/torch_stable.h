#pragma once

// PyTorch's stable C functions describe a tensor in a fraction of the time that DLPack and Python
// methods take. They are found at run time, so Lanewise does not link to PyTorch.

#include <optional>

#include "bindings/tensors.h"

namespace lanewise::python {

// Views a real, strided CPU tensor whose memory holds the values that it shows. For any other
// tensor, and with a PyTorch before 2.16, there is no result and the caller must use DLPack.
std::optional<TensorView> view_plain_torch_tensor(nb::handle tensor);

// A tensor without memory is described as its offset from null. Real addresses are nearly always
// too high to be such an offset.
inline bool is_surely_memory(std::uintptr_t address) { return address >> 44 != 0; }

}  // namespace lanewise::python
