#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/check.h"
#include "core/parallel.h"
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

struct Sharing {
  // Cuts the tiles into about `tasks` ranges, and calls `body(begin, end, worker)` for each.
  void run(std::int64_t tiles, const auto& body) const {
    const std::int64_t share = ceil_div(tiles, tasks);
    parallel_for(threads, ceil_div(tiles, share), [&](std::int64_t task, int worker) {
      body(task * share, std::min((task + 1) * share, tiles), worker);
    });
  }

  int threads;
  std::int64_t tasks;
};

using UnitsKernel = void (*)(TransposeKernel, const UnitPlan&, Sharing);
using BandsKernel = void (*)(const BandPlan&, Sharing);

UnitsKernel units_kernel(Isa isa);
BandsKernel bands_kernel(Isa isa);

}  // namespace lanewise::detail
