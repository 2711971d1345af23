#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/isa.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "elementwise/run.h"
#include "tensor_ops/permute/backend.h"
#include "tensor_ops/permute/kernels.h"

namespace lanewise::detail {
namespace {

void copy_view(const TensorView& from, const TensorView& to, ConjugateKernel conjugate,
               int threads) {
  const int width = size_of(to.dtype());
  ElementwisePlan plan({{width, true}, {width}});
  plan.add(to.shape(), std::array{&to, &from});
  run_elementwise(plan, threads, [&](const Tile& tile) {
    if (conjugate != nullptr) return conjugate(tile.data[0], tile.data[1], tile.size);
    std::memcpy(tile.data[0], tile.data[1], tile.size * width);
  });
}

// Returns null for a method that has no buffers.
BufferedKernel buffered_kernel(SwapMethod method, Isa isa) {
  return method == SwapMethod::bands      ? bands_kernel(isa)
         : method == SwapMethod::panels   ? panels_kernel()
         : method == SwapMethod::units    ? units_kernel(isa)
         : method == SwapMethod::gathered ? run_gathered
                                          : nullptr;
}

}  // namespace

void cpu::permute(const char* op, const TensorView& from, const TensorView& to, bool conjugate,
                  const Context& context) {
  const PermuteLayout layout = plan_layout(from, to, conjugate);
  const std::int64_t bytes = 2 * layout.bytes();
  const Isa isa = resolve_isa(op, context);
  const int threads = plan_threads(op, context, bytes);
  const TransposeKernel transpose = transpose_kernel(isa, layout.width, conjugate);
  if (bytes == 0) return;
  const SwapPlan plan = plan_swap(layout, isa, cache_sizes());
  if (plan.method == SwapMethod::copy) {
    return copy_view(from, to, conjugate ? conjugate_kernel(isa, size_of(to.dtype())) : nullptr,
                     threads);
  }

  // A task fills and empties its pipeline once, so it should hold many tiles. A task of panels
  // also has partial cache lines along its top and bottom.
  const std::int64_t task_bytes = (plan.method == SwapMethod::panels ? 128 : 8) * cache_sizes().l2;
  const std::int64_t wanted_tasks =
      threads == 1 ? 1 : threads * std::clamp<std::int64_t>(bytes / threads / task_bytes, 1, 16);
  const std::int64_t share = ceil_div(plan.tiles, wanted_tasks);
  const BufferedKernel buffered = buffered_kernel(plan.method, isa);
  const std::shared_ptr<void> scratch =
      buffered != nullptr ? allocate(plan.scratch_bytes * threads) : nullptr;
  parallel_for(threads, ceil_div(plan.tiles, share), [&](std::int64_t task, int worker) {
    const std::int64_t begin = task * share;
    const std::int64_t end = std::min(begin + share, plan.tiles);
    if (buffered != nullptr) {
      buffered(transpose, plan, begin, end,
               static_cast<std::byte*>(scratch.get()) + plan.scratch_bytes * worker);
    } else if (transpose != nullptr) {
      for (std::int64_t index = begin; index < end; ++index) transpose(plan.tile_at(index));
    } else {
      for (std::int64_t index = begin; index < end; ++index) {
        transpose_runs(plan.tile_at(index), plan.width);
      }
    }
  });
}

}  // namespace lanewise::detail
