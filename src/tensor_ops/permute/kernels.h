#pragma once

#include <cstddef>
#include <cstdint>

#include "lanewise/context.h"
#include "tensor_ops/permute/plan.h"

namespace lanewise::detail {

// Transposes a block of any size and strides with ordinary stores. It is meant for data in cache.
using TransposeKernel = void (*)(const SwapBlock&);

// Returns null unless `width` is 1, 2, 4, 8 or 16. Conjugated elements have at least 4 bytes.
TransposeKernel transpose_kernel(Isa isa, std::int64_t width, bool conjugate);

// Does the same for elements of any other width.
void transpose_runs(const SwapBlock& block, std::int64_t width);

// Copies `count` adjacent complex numbers of `width` bytes, and conjugates them.
using ConjugateKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

ConjugateKernel conjugate_kernel(Isa isa, int width);

// Runs the tiles from `begin` to `end` through buffers in `scratch`, which is aligned to a cache
// line.
using BufferedKernel = void (*)(TransposeKernel, const SwapPlan&, std::int64_t begin,
                                std::int64_t end, std::byte* scratch);

BufferedKernel bands_kernel(Isa isa);
BufferedKernel units_kernel(Isa isa);
BufferedKernel panels_kernel();  // It exists only for AVX2.
void run_gathered(TransposeKernel transpose, const SwapPlan& plan, std::int64_t begin,
                  std::int64_t end, std::byte* scratch);

}  // namespace lanewise::detail
