#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/isa.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "elementwise/run.h"
#include "ops/swap/backend.h"
#include "ops/swap/kernels.h"

namespace lanewise::detail {
namespace {

void copy_swapped_view(const TensorView& x, const TensorView& out, int threads) {
  Dims strides = x.byte_strides();
  std::swap(strides[x.rank() - 2], strides[x.rank() - 1]);
  const auto swapped = TensorView::from_byte_strides(x.data(), x.dtype(), out.shape(), strides);
  const int width = size_of(x.dtype());
  ElementwisePlan plan({{width, true}, {width}});
  plan.add(out.shape(), std::array{&out, &swapped});
  run_elementwise(plan, threads, [&](const Tile& tile) {
    std::memcpy(tile.data[0], tile.data[1], tile.size * width);
  });
}

}  // namespace

void cpu::swap_axes(const char* op, const TensorView& x, const TensorView& out,
                    const Context& context) {
  const std::int64_t bytes = 2 * x.size() * size_of(x.dtype());
  const Isa isa = resolve_isa(op, context);
  const int threads = plan_threads(op, context, bytes);
  const TurnKernel turn = turn_kernel(isa, size_of(x.dtype()));
  if (bytes == 0) return;
  const SwapPlan plan = plan_swap(x, out, cache_sizes());
  if (plan.method == SwapMethod::copy) return copy_swapped_view(x, out, threads);

  // A task fills and empties the pipeline once, so it should hold many tiles.
  const std::int64_t wanted_tasks =
      threads == 1
          ? 1
          : threads * std::clamp<std::int64_t>(bytes / threads / (8 * cache_sizes().l2), 1, 16);
  const std::int64_t share = ceil_div(plan.tiles, wanted_tasks);
  const bool streamed = plan.method != SwapMethod::direct;
  const std::shared_ptr<void> scratch = streamed ? allocate(plan.scratch_bytes * threads) : nullptr;
  parallel_for(threads, ceil_div(plan.tiles, share), [&](std::int64_t task, int worker) {
    const std::int64_t begin = task * share;
    const std::int64_t end = std::min(begin + share, plan.tiles);
    if (streamed) {
      (plan.method == SwapMethod::bands ? bands_kernel : units_kernel)(isa)(
          turn, plan, begin, end,
          static_cast<std::byte*>(scratch.get()) + plan.scratch_bytes * worker);
    } else {
      for (std::int64_t index = begin; index < end; ++index) turn(plan.tile_at(index));
    }
  });
}

}  // namespace lanewise::detail
