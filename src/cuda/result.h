#pragma once

#include "core/memory.h"
#include "cuda/queue.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Allocates an uninitialised, contiguous tensor on the CPU or a GPU.
Tensor allocate_on(const char* op, Device device, DType dtype, const Dims& shape,
                   const Context& context);

// Works like lay_out(), for scratch memory on a GPU.
template <class Routine>
Tensor lay_out_on(const gpu::Queue& queue, const Routine& routine) {
  ScratchLayout layout;
  routine(layout);
  Tensor block = allocate_on(queue.op, queue.device, DType::uint8, {layout.bytes()}, queue.context);
  layout = ScratchLayout(block.data());
  routine(layout);
  return block;
}

}  // namespace lanewise::detail
