#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/fuse/graph.h"

namespace lanewise::detail {

// Kernels work on whole blocks of this many elements, which is one word of mask.
inline constexpr std::int64_t kFuseBlock = 64;

// `size` is a positive multiple of kFuseBlock. `out` may be an operand of its own width.
using StepKernel = void (*)(std::byte* out, const std::byte* a, const std::byte* b,
                            const std::byte* c, std::int64_t size);

struct FuseKernels {
  // For every computed opcode but `compare`, which uses that operator's kernels.
  StepKernel (*step)(Opcode op, DType dtype, DType source_dtype);
  // Copies whole cache lines past the caches. `to` is aligned to one.
  void (*stream)(std::byte* to, const std::byte* from, std::int64_t bytes);
  void (*finish_streaming)();
};

FuseKernels fuse_kernels(Isa isa);

}  // namespace lanewise::detail
