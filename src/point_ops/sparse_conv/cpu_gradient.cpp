// This file computes the gradient of a convolution's weight.
//
// The tiles are cut into spans by the sizes alone, and each span has float32 sums of its own, which
// take its pairs in their order. The spans are then added in float64. So no bit depends on the
// threads.

#include <functional>
#include <numeric>
#include <vector>

#include "core/isa.h"
#include "core/ranges.h"
#include "point_ops/sparse_conv/backend.h"
#include "point_ops/sparse_conv/kernels.h"

namespace lanewise::detail {
namespace {

constexpr std::int64_t kFewestTilesInSpan = 16;
// One product takes at most this many pairs, so that a panel of each side fits L1.
constexpr std::int64_t kMostDepth = 127;

// The rows of a product are the channels of one panel of the result's gradient.
struct PanelRows {
  constexpr PanelRows() {
    std::iota(inputs.begin(), inputs.begin() + kPanel, 0U);
    std::iota(slots.begin(), slots.end(), std::uint8_t{0});
  }
  std::array<std::uint32_t, kPanel + kPairsAhead> inputs{};
  std::array<std::uint8_t, kPanel> slots{};
};
constexpr PanelRows kPanelRows;

// The pairs of a tap wait here until they fill a product.
struct Waiting {
  std::array<std::uint32_t, kMostDepth> inputs;
  std::array<std::uint32_t, kMostDepth> outputs;
  std::int64_t count = 0;
};
constexpr std::int64_t kMostTapsInTask = 128;

}  // namespace

void cpu::weight_gradient(const char* op, const TensorView& grad, const TensorView& features,
                          const Table& table, bool inverted, const TensorView& out,
                          const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const std::int64_t channels = grad.shape()[1];
  const std::int64_t columns = features.shape()[1];
  const int threads = plan_threads(op, context, product_cost(table.pairs, columns, channels));
  if (out.size() == 0) return;

  const ConvKernels kernels = conv_kernels(isa, DType::float32);
  const Rows left(grad, DType::float32, isa, threads);
  const Rows right(features, DType::float32, isa, threads);
  const std::int64_t taps = table.taps();
  const std::int64_t tiles = table.tiles();
  const std::int64_t width = round_up(columns, kPanel);
  const std::int64_t tap_floats = channels * width;
  // All the sums together take about as much memory as the operands, at most.
  const std::int64_t span_tiles =
      std::max(kFewestTilesInSpan, taps * tap_floats / (channels + width) / kTileRows);
  const std::int64_t spans = ceil_div(tiles, span_tiles);
  const Tensor sums(DType::float32, {spans, taps, channels, width});
  const std::int64_t left_floats = round_up(channels, kPanel) * kMostDepth;
  const Tensor scratch(DType::float32, {threads, left_floats + width * kMostDepth});

  // Threads share the taps of a span only if there are too few spans.
  const std::int64_t parts = std::clamp(threads == 1 ? 1 : 8 * threads / (spans + 1),
                                        ceil_div(taps, kMostTapsInTask), taps);
  parallel_for(threads, spans * parts, [&](std::int64_t task, int worker) {
    const std::int64_t span = task / parts;
    const std::int64_t first_tap = task % parts * taps / parts;
    const std::int64_t end_tap = (task % parts + 1) * taps / parts;
    float* const span_sums = sums.data_as<float>() + span * taps * tap_floats;
    float* const left_panels = scratch.data_as<float>() + worker * scratch.shape()[1];
    float* const right_panels = left_panels + left_floats;
    std::fill(span_sums + first_tap * tap_floats, span_sums + end_tap * tap_floats, 0.F);
    std::vector<Waiting> waiting(end_tap - first_tap);
    const auto add_pairs = [&](std::int64_t tap) {
      Waiting& pairs = waiting[tap - first_tap];
      const std::int64_t count = std::exchange(pairs.count, 0);
      kernels.gather(left, (inverted ? pairs.inputs : pairs.outputs).data(), count, left_panels);
      kernels.gather(right, (inverted ? pairs.outputs : pairs.inputs).data(), count, right_panels);
      const std::int64_t deep = count | 1;
      for (std::int64_t channel = 0; channel < channels; channel += kPanel) {
        kernels.multiply({.left = reinterpret_cast<std::byte*>(left_panels + channel * deep),
                          .left_row = sizeof(float),
                          .left_step = kPanel * sizeof(float),
                          .depth = count,
                          .right = right_panels,
                          .right_panel = deep * kPanel,
                          .panels = width / kPanel,
                          .sums = span_sums + tap * tap_floats + channel * width,
                          .sums_row = width},
                         {kPanelRows.inputs.data(), kPanelRows.slots.data(),
                          std::min(kPanel, channels - channel)});
      }
    };
    const RowView by_input = inverted ? left : right;
    const RowView by_output = inverted ? right : left;
    const std::int64_t end_tile = std::min(tiles, (span + 1) * span_tiles);
    for (std::int64_t tile = span * span_tiles; tile < end_tile; ++tile) {
      for (std::int64_t tap = first_tap; tap < end_tap; ++tap) {
        const std::uint32_t* const rows = table.rows + tile * kTileRows;
        if (tile + 1 < end_tile) {
          const std::span<const std::uint32_t> next(rows + kTileRows, kTileRows);
          prefetch_share(by_output, next, tap, taps, 0, by_output.columns);
        }
        Waiting& pairs = waiting[tap - first_tap];
        for (PairList list = table.list(tile, tap); list.count > 0;) {
          const std::int64_t count = std::min(list.count, kMostDepth - pairs.count);
          for (std::int64_t i = 0; i < count; ++i) prefetch(by_input[list.inputs[i]]);
          std::copy_n(list.inputs, count, &pairs.inputs[pairs.count]);
          std::transform(list.slots, list.slots + count, &pairs.outputs[pairs.count],
                         [rows](std::uint8_t slot) { return rows[slot]; });
          pairs.count += count;
          if (pairs.count == kMostDepth) add_pairs(tap);
          list = list.after(count);
        }
      }
    }
    for (std::int64_t tap = first_tap; tap < end_tap; ++tap) add_pairs(tap);
  });

  for_each_range(threads, channels, 4, [&](std::int64_t begin, std::int64_t end) {
    std::vector<double> totals(columns);
    for (std::int64_t row = begin * taps; row < end * taps; ++row) {
      const std::int64_t offset = row % taps * tap_floats + row / taps * width;
      std::fill(totals.begin(), totals.end(), 0);
      for (std::int64_t span = 0; span < spans; ++span) {
        const float* const part = sums.data_as<float>() + span * taps * tap_floats + offset;
        std::transform(totals.begin(), totals.end(), part, totals.begin(), std::plus());
      }
      std::copy(totals.begin(), totals.end(), out.data_as<float>() + row * columns);
    }
  });
}

}  // namespace lanewise::detail
