#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor_ops/fuse/graph.h"

namespace lanewise::detail {

// Kernels work on whole blocks of this many elements, whose mask bits fill one 64-bit word.
inline constexpr std::int64_t kFuseBlock = 64;

// `size` is a positive multiple of kFuseBlock. `out` may be an operand of the same element width.
using StepKernel = void (*)(std::byte* out, const std::byte* a, const std::byte* b,
                            const std::byte* c, std::int64_t size);

struct FuseKernels {
  // Returns the kernel of a step. Chains (chain.h) and comparisons (tensor_ops/compare) have their
  // own.
  StepKernel (*step)(Opcode op, DType dtype, DType source_dtype);
  // Copies whole cache lines with streaming stores. `to` must be aligned to a cache line.
  void (*stream)(std::byte* to, const std::byte* from, std::int64_t bytes);
  void (*finish_streaming)();
};

FuseKernels fuse_kernels(Isa isa);

}  // namespace lanewise::detail
