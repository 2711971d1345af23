#pragma once

#include <cstddef>
#include <cstdint>

#include "lanewise/context.h"
#include "ops/swap/plan.h"

namespace lanewise::detail {

// Moves a block of any size and strides with ordinary stores. It is meant for data in cache.
using TurnKernel = void (*)(const SwapBlock&);

TurnKernel turn_kernel(Isa isa, int width);

// Runs tiles [begin, end) with streaming stores. `scratch` is aligned to a cache line.
using StreamKernel = void (*)(TurnKernel, const SwapPlan&, std::int64_t begin, std::int64_t end,
                              std::byte* scratch);

StreamKernel bands_kernel(Isa isa);
StreamKernel units_kernel(Isa isa);

}  // namespace lanewise::detail
