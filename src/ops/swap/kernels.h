#pragma once

#include <cstddef>
#include <cstdint>

#include "lanewise/context.h"
#include "ops/swap/plan.h"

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

// Runs tiles [begin, end) with streaming stores. `scratch` is aligned to a cache line.
using StreamKernel = void (*)(TransposeKernel, const SwapPlan&, std::int64_t begin,
                              std::int64_t end, std::byte* scratch);

StreamKernel bands_kernel(Isa isa);
StreamKernel units_kernel(Isa isa);
StreamKernel staged_kernel();  // It exists only for AVX2.

}  // namespace lanewise::detail
