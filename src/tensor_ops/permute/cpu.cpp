#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/isa.h"
#include "core/parallel.h"
#include "elementwise/run.h"
#include "tensor_ops/permute/backend.h"
#include "tensor_ops/permute/kernels.h"

namespace lanewise::detail {
namespace {

void copy_view(const TensorView& from, const TensorView& to, ElementKernels kernels, int threads) {
  const int width = size_of(to.dtype());
  ElementwisePlan plan({{width, true}, {width}});
  plan.add(to.shape(), std::array{&to, &from});
  run_elementwise(plan, threads, [&](const Tile& tile) {
    if (kernels.conjugate) return kernels.conjugate(tile.data[0], tile.data[1], tile.size);
    std::memcpy(tile.data[0], tile.data[1], tile.size * width);
  });
}

}  // namespace

void cpu::permute(const char* op, const TensorView& from, const TensorView& to, bool conjugate,
                  const Context& context) {
  const PermuteLayout layout = plan_layout(from, to, conjugate);
  const std::int64_t bytes = 2 * layout.bytes;
  const Isa isa = resolve_isa(op, context);
  const int threads = plan_threads(op, context, bytes);
  const TransposeKernel transpose = element_kernels(isa, layout.width, conjugate).transpose;
  if (bytes == 0) return;
  // A task fills and empties its pipeline once, so it should hold many tiles.
  const std::int64_t each = bytes / threads / (32 * cache_sizes().l2);
  const Sharing sharing{threads,
                        threads == 1 ? 1 : threads * std::clamp<std::int64_t>(each, 1, 16)};

  PermutePlan plan = plan_permute(layout, cache_sizes());
  if (auto* bands = std::get_if<BandPlan>(&plan)) {
    // Kept rows repay their memory only in a task of several bands.
    bands->keeps &= bands->tiles / sharing.tasks >= 2 * bands->loops[0].length;
    run_plan(isa, *bands, sharing);
  } else if (const auto* units = std::get_if<UnitPlan>(&plan)) {
    run_plan(isa, transpose, *units, sharing);
  } else if (const auto* direct = std::get_if<TilePlan>(&plan)) {
    sharing.run(direct->tiles, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) transpose(direct->tile_at(index));
    });
  } else {
    copy_view(from, to, element_kernels(isa, size_of(to.dtype()), conjugate), threads);
  }
}

}  // namespace lanewise::detail
