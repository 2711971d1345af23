// This file runs the max pool.

#include "core/isa.h"
#include "core/parallel.h"
#include "point_ops/sparse_conv/backend.h"
#include "point_ops/sparse_conv/kernels.h"

namespace lanewise::detail {
namespace {

constexpr std::int64_t kColumnsInTask = 128;

void keep_larger(const std::byte* values, std::int32_t row, std::int64_t columns,
                 float* __restrict largest, std::int32_t* __restrict winners) {
  for (std::int64_t c = 0; c < columns; ++c) {
    const auto value = load_unaligned<float>(values, c);
    const float best = largest[c];
    const std::int32_t winner = winners[c];
    // Without branches, the compiler vectorizes this loop.
    const int beats = static_cast<int>(!(value <= best)) & static_cast<int>(best == best);
    const bool wins = (beats | static_cast<int>(winner < 0)) != 0;
    largest[c] = wins ? value : best;
    winners[c] = wins ? row : winner;
  }
}

}  // namespace

void cpu::sparse_max_pool(const char* op, const TensorView& features, const Table& table,
                          const TensorView& out, std::int32_t* winners, const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const std::int64_t channels = out.shape()[1];
  const int threads = plan_threads(op, context, product_cost(table.pairs, kPanel, channels));
  if (out.size() == 0) return;

  const Rows values(features, DType::float32, isa, threads);
  const auto finish = conv_kernels(isa, out.dtype()).finish;
  const std::int64_t width = std::min(kColumnsInTask, round_up(channels, kPanel));
  const Tensor maxima(DType::float32, {threads, kTileRows, width});
  const Tensor sources(DType::int32, maxima.shape());
  const std::int64_t tiles = table.tiles();
  parallel_for(threads, ceil_div(channels, width) * tiles, [&](std::int64_t task, int worker) {
    const std::int64_t tile = task % tiles;
    const std::int64_t column = task / tiles * width;
    const std::int64_t columns = std::min(width, channels - column);
    const std::uint32_t* const rows = table.rows + tile * kTileRows;
    float* const largest = maxima.data_as<float>() + worker * kTileRows * width;
    std::int32_t* const source = sources.data_as<std::int32_t>() + worker * kTileRows * width;
    std::fill_n(largest, kTileRows * width, 0.F);
    std::fill_n(source, kTileRows * width, -1);
    for (std::int64_t tap = 0; tap < table.taps(); ++tap) {
      const PairList list = table.list(tile, tap);
      for (std::int64_t i = 0; i < list.count; ++i) {
        const std::int64_t at = list.slots[i] * width;
        keep_larger(values[list.inputs[i]] + column * sizeof(float),
                    static_cast<std::int32_t>(list.inputs[i]), columns, largest + at, source + at);
      }
    }
    finish({.sums = largest,
            .sums_row = width,
            .rows = rows,
            .count = table.rows_in(tile),
            .first_column = column,
            .columns = columns,
            .out = {static_cast<std::byte*>(out.data()), channels * size_of(out.dtype())}});
    for (std::int64_t slot = 0; winners != nullptr && slot < table.rows_in(tile); ++slot) {
      std::copy_n(source + slot * width, columns, winners + rows[slot] * channels + column);
    }
  });
}

}  // namespace lanewise::detail
