#pragma once

#include <cstddef>
#include <cstdint>

#include "heap.h"
#include "lanewise/tensor.h"

namespace lanewise::ascend {

// Holds the arguments of aclCreateTensor. The tensor's memory is checked only when an operator
// needs it.
struct Descriptor {
  void* data;
  aclDataType type;
  aclFormat format;
  Dims shape;
  Dims strides;
  std::int64_t offset;
  std::int64_t elements = 0;
  // This counts the bytes from `data` to the end of the last element, and is 0 without elements.
  std::size_t reach = 0;

  // Checks the memory against the heap, and adds its block to `uses`.
  TensorView view(Name name, const Heap& heap, Uses& uses) const;
};

// Holds the type and value that were passed to aclCreateScalar.
struct Number {
  aclDataType type;
  std::array<std::byte, 16> bytes{};
};

}  // namespace lanewise::ascend
