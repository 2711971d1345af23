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
constexpr std::int64_t kWidestInPlace = 32;
constexpr std::int64_t kMostTapsInTask = 128;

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

// A task adds the products of some pairs to the sums [tap, left column, right column].
struct Task {
  const ConvKernels& kernels;
  const Table& table;
  RowView left;
  RowView right;
  bool left_by_input;  // Otherwise the left side belongs to the table's outputs.
  std::int64_t first_tile;
  std::int64_t end_tile;
  std::int64_t first_tap;
  std::int64_t end_tap;
  float* sums;
  float* left_panels;
  float* right_panels;

  // Returns the product of a tap, whose right side is `count` gathered rows.
  Product product(std::int64_t tap, std::int64_t count) const;
  // Runs a product for every column on the left, whose panels are `left_panel` floats apart.
  void multiply(Product product, std::int64_t left_panel) const;
  void prefetch_next_tile(std::int64_t tile, std::int64_t tap) const;
};

Product Task::product(std::int64_t tap, std::int64_t count) const {
  const std::int64_t width = round_up(right.columns, kPanel);
  return {.left = reinterpret_cast<std::byte*>(left_panels),
          .left_row = sizeof(float),
          .left_step = kPanel * sizeof(float),
          .depth = count,
          .right = right_panels,
          .right_panel = (count | 1) * kPanel,
          .panels = width / kPanel,
          .sums = sums + tap * left.columns * width,
          .sums_row = width};
}

void Task::multiply(Product product, std::int64_t left_panel) const {
  const std::byte* const start = product.left;
  for (std::int64_t column = 0; column < left.columns; column += kPanel) {
    product.left = start + column / kPanel * left_panel * sizeof(float);
    kernels.multiply(product, {kPanelRows.inputs.data(), kPanelRows.slots.data(),
                               std::min(kPanel, left.columns - column)});
    product.sums += kPanel * product.sums_row;
  }
}

void Task::prefetch_next_tile(std::int64_t tile, std::int64_t tap) const {
  if (tile + 1 == end_tile) return;
  const RowView& by_output = left_by_input ? right : left;
  const std::span<const std::uint32_t> rows(table.rows + (tile + 1) * kTileRows, kTileRows);
  prefetch_share(by_output, rows, tap, table.taps(), 0, by_output.columns);
}

// Narrow rows take as long to gather as to multiply. So the left side is read where it lies, and
// the right side is gathered once for all taps.
void add_in_place(const Task& task) {
  for (std::int64_t tile = task.first_tile; tile < task.end_tile; ++tile) {
    const std::int64_t rows = task.table.rows_in(tile);
    task.kernels.gather(task.right, task.table.rows + tile * kTileRows, rows, task.right_panels);
    for (std::int64_t tap = task.first_tap; tap < task.end_tap; ++tap) {
      task.prefetch_next_tile(tile, tap);
      const PairList list = task.table.list(tile, tap);
      Product product = task.product(tap, rows);
      product.left = task.left.data;
      product.left_step = task.left.stride;
      product.depth = list.count;
      product.inputs = list.inputs;
      product.slots = list.slots;
      task.multiply(product, kPanel);
    }
  }
}

// The pairs of a tap wait until they fill a product, and both its sides are then gathered.
void add_gathered(const Task& task) {
  struct Waiting {
    std::array<std::uint32_t, kMostDepth> inputs;
    std::array<std::uint32_t, kMostDepth> outputs;
    std::int64_t count = 0;
  };
  std::vector<Waiting> waiting(task.end_tap - task.first_tap);
  const auto add_pairs = [&](std::int64_t tap) {
    Waiting& pairs = waiting[tap - task.first_tap];
    const std::int64_t count = std::exchange(pairs.count, 0);
    const auto& left_rows = task.left_by_input ? pairs.inputs : pairs.outputs;
    const auto& right_rows = task.left_by_input ? pairs.outputs : pairs.inputs;
    task.kernels.gather(task.left, left_rows.data(), count, task.left_panels);
    task.kernels.gather(task.right, right_rows.data(), count, task.right_panels);
    task.multiply(task.product(tap, count), (count | 1) * kPanel);
  };
  const RowView by_input = task.left_by_input ? task.left : task.right;
  for (std::int64_t tile = task.first_tile; tile < task.end_tile; ++tile) {
    const std::uint32_t* const rows = task.table.rows + tile * kTileRows;
    for (std::int64_t tap = task.first_tap; tap < task.end_tap; ++tap) {
      task.prefetch_next_tile(tile, tap);
      Waiting& pairs = waiting[tap - task.first_tap];
      for (PairList list = task.table.list(tile, tap); list.count > 0;) {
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
  for (std::int64_t tap = task.first_tap; tap < task.end_tap; ++tap) add_pairs(tap);
}

}  // namespace

void cpu::weight_gradient(const char* op, const TensorView& grad, const TensorView& features,
                          const Table& table, bool inverted, const TensorView& out,
                          const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const int threads =
      plan_threads(op, context, product_cost(table.pairs, features.shape()[1], grad.shape()[1]));
  if (out.size() == 0) return;

  const bool narrow = std::max(grad.shape()[1], features.shape()[1]) <= kWidestInPlace;
  const bool swapped = narrow && !inverted;  // The sums are then [tap, C_in, C_out].
  const ConvKernels kernels = conv_kernels(isa, DType::float32);
  const Rows left(swapped ? features : grad, DType::float32, isa, threads);
  const Rows right(swapped ? grad : features, DType::float32, isa, threads);
  const std::int64_t channels = left.columns;
  const std::int64_t columns = right.columns;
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
  const Tensor scratch(DType::float32, {threads, left_floats + width * (kTileRows | 1)});

  // Threads share the taps of a span only if there are too few spans.
  const std::int64_t parts = std::clamp(threads == 1 ? 1 : 8 * threads / (spans + 1),
                                        ceil_div(taps, kMostTapsInTask), taps);
  parallel_for(threads, spans * parts, [&](std::int64_t index, int worker) {
    const std::int64_t span = index / parts;
    float* const panels = scratch.data_as<float>() + worker * scratch.shape()[1];
    const Task task{.kernels = kernels,
                    .table = table,
                    .left = left,
                    .right = right,
                    .left_by_input = inverted || swapped,
                    .first_tile = span * span_tiles,
                    .end_tile = std::min(tiles, (span + 1) * span_tiles),
                    .first_tap = index % parts * taps / parts,
                    .end_tap = (index % parts + 1) * taps / parts,
                    .sums = sums.data_as<float>() + span * taps * tap_floats,
                    .left_panels = panels,
                    .right_panels = panels + left_floats};
    std::fill(task.sums + task.first_tap * tap_floats, task.sums + task.end_tap * tap_floats, 0.F);
    (narrow ? add_in_place : add_gathered)(task);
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
      if (!swapped) {
        std::copy(totals.begin(), totals.end(), out.data_as<float>() + row * columns);
        continue;
      }
      float* const to = out.data_as<float>() + row % taps * channels + row / taps;
      for (std::int64_t c = 0; c < columns; ++c) to[c * taps * channels] = totals[c];
    }
  });
}

}  // namespace lanewise::detail
