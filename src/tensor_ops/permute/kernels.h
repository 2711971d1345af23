#pragma once

#include <algorithm>

#include "core/check.h"
#include "core/parallel.h"
#include "lanewise/context.h"
#include "tensor_ops/permute/plan.h"

namespace lanewise::detail {

using TransposeKernel = void (*)(const SwapBlock&);

struct ElementKernels {
  // Transposes a block of any size and strides with ordinary stores. It is meant for data in cache.
  TransposeKernel transpose;
  // Copies `count` adjacent complex numbers, and conjugates them. It is null for other elements.
  void (*conjugate)(std::byte* to, const std::byte* from, std::int64_t count);
};

ElementKernels element_kernels(Isa isa, std::int64_t width, bool conjugate);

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

void run_plan(Isa isa, TransposeKernel transpose, const UnitPlan& plan, Sharing sharing);
void run_plan(Isa isa, const BandPlan& plan, Sharing sharing);

}  // namespace lanewise::detail
