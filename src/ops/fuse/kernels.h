#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/fuse/program.h"

namespace lanewise::detail {

// Kernels work on whole blocks of this many elements, which is one word of mask.
inline constexpr std::int64_t kFuseBlock = 64;

// `size` is a positive multiple of kFuseBlock. `out` may be an operand of its own width.
using StepKernel = void (*)(std::byte* out, const std::byte* a, const std::byte* b,
                            const std::byte* c, std::int64_t size);

struct FuseKernels {
  // For every step but a chain and a comparison, which uses that operator's kernels.
  StepKernel (*step)(Opcode op, DType dtype, DType source_dtype);
  // Prefetches `ahead` bytes beyond what it reads.
  void (*chain)(std::span<const Link> links, std::byte* const* slots, std::int64_t size,
                std::int64_t ahead);
  // Copies whole cache lines past the caches. `to` is aligned to one.
  void (*stream)(std::byte* to, const std::byte* from, std::int64_t bytes);
  void (*finish_streaming)();
};

FuseKernels fuse_kernels(Isa isa);

}  // namespace lanewise::detail
