#include "tensor_ops/permute/plan.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/check.h"

namespace lanewise::detail {
namespace {

// A unit gives each row of the output this many bytes, unless it has all the rows.
constexpr std::int64_t kUnitBytes = 2 * kCacheLine;

// This is the axis that continues short rows of the input, or else the next one in the output.
std::size_t adjacent_axis(const PermuteLayout& layout) {
  const std::int64_t row_bytes = layout.lengths[1] * layout.from_strides[1];
  for (std::size_t axis = 3; axis < layout.rank() && std::abs(row_bytes) < 4 * kCacheLine; ++axis) {
    if (layout.from_strides[axis] == row_bytes) return axis;
  }
  return 2;
}

// A stack along the adjacent axis may be too small to repay a call. Then the longest axis serves.
std::size_t batch_axis(const PermuteLayout& layout) {
  const Dims& n = layout.lengths;
  const std::size_t next = adjacent_axis(layout);
  if (layout.rank() <= 3) return next;
  const std::int64_t elements = n[0] * n[1] * n[next];
  if (elements >= 512 || (elements >= 128 && elements * layout.width >= kLongRun)) return next;
  return std::max_element(n.begin() + 2, n.end()) - n.begin();
}

SwapBlock stack_of_matrices(const PermuteLayout& layout) {
  const auto triple = [&](const Dims& dims, std::int64_t absent) {
    return Triple{layout.rank() > 2 ? dims[batch_axis(layout)] : absent, dims[0], dims[1]};
  };
  return {layout.from,
          layout.to,
          layout.width,
          triple(layout.lengths, 1),
          triple(layout.from_strides, 0),
          triple(layout.to_strides, 0)};
}

void cut_into_tiles(const PermuteLayout& layout, Triple tile, TilePlan& plan) {
  const Triple size = plan.whole.size;
  plan.tile = tile;
  plan.tile_counts = {ceil_div(size.batch, tile.batch), ceil_div(size.row, tile.row),
                      ceil_div(size.column, tile.column)};
  plan.tiles = plan.tile_counts.batch * plan.tile_counts.row * plan.tile_counts.column;
  Dims outer;
  for (std::size_t axis = 2; axis < layout.rank(); ++axis) {
    if (axis != batch_axis(layout)) outer.push_back(static_cast<std::int64_t>(axis));
  }
  // Tiles follow each other in the input's order, since a load waits for memory and a store less
  // so.
  std::ranges::sort(outer, {}, [&](auto axis) { return std::abs(layout.from_strides[axis]); });
  for (const std::int64_t axis : outer) {
    plan.outer_lengths.push_back(layout.lengths[axis]);
    plan.outer_from_strides.push_back(layout.from_strides[axis]);
    plan.outer_to_strides.push_back(layout.to_strides[axis]);
    plan.tiles *= layout.lengths[axis];
  }
}

// Returns the length, near `wanted`, of equal pieces of `total`. It is a multiple of `grain`, or
// all of `total`.
std::int64_t even_piece(std::int64_t total, std::int64_t wanted, std::int64_t grain) {
  if (total <= wanted + wanted / 2) return total;
  return std::min(total,
                  round_up(ceil_div(total, ceil_div(total, std::max(wanted, grain))), grain));
}

// Tiles are tall and about a cache line wide, so that the output is written in a few long runs.
Triple direct_tile(Triple size, std::int64_t width, const CacheSizes& caches) {
  const std::int64_t elements = caches.l1 * 2 / 3 / width;
  if (size.row * size.column <= elements) {
    return {std::min(size.batch, elements / (size.row * size.column)), size.row, size.column};
  }
  // Short rows of wide elements, such as the attention heads of a token, are read whole instead.
  if (width >= kCacheLine && size.row > size.column && size.column * width <= caches.l1 / 4) {
    return {1, even_piece(size.row, ceil_div(kLongRun, width), 1), size.column};
  }
  // The kernel for triples cuts its own strips, and prefetches each during the one before.
  if (is_triple(width)) {
    return {1, even_piece(size.row, 384, 8), even_piece(size.column, 512, 16)};
  }
  const std::int64_t line = ceil_div(kCacheLine, width);
  const std::int64_t rows = even_piece(size.row, elements / std::min(line, size.column), line);
  return {1, rows, even_piece(size.column, std::max(line, elements / rows / line * line), line)};
}

// Tall tiles have few partial lines, and short ones keep a memory-mapped file's pages resident.
Triple streamed_tile(const UnitPlan& plan, const CacheSizes& caches) {
  const Triple size = plan.whole.size;
  const std::int64_t elements = caches.l2 / 2 / plan.whole.width;
  const std::int64_t line = kCacheLine / plan.whole.width;
  const std::int64_t columns = even_piece(
      size.column, plan.dense_output ? elements / size.row : kLongRun / plan.whole.width, line);
  const std::int64_t rows =
      plan.dense_output ? size.row : even_piece(size.row, elements / columns, 2 * line);
  return {std::clamp<std::int64_t>(elements / (size.row * size.column), 1, size.batch), rows,
          columns};
}

// A unit has few enough lines that one burst does not fill the core's queues to memory.
Triple streamed_unit(const UnitPlan& plan, std::int64_t band_rows, const CacheSizes& caches) {
  const Triple size = plan.whole.size;
  const std::int64_t matrix = size.row * size.column;
  const bool planes = matrix > 64 && std::min(size.row, size.column) <= 4;  // Their kernel is fast.
  const std::int64_t elements = caches.l1 / (planes ? 16 : 32) / plan.whole.width;
  if (plan.dense_output && plan.tile.column == size.column && matrix <= 2 * elements &&
      plan.whole.to_strides.batch == matrix * plan.whole.width) {
    return {ceil_div(elements, matrix), size.row, size.column};
  }
  // Kernels transpose 16 bytes of columns at a time, or interleave a few rows by the vector.
  const std::int64_t grain =
      (plan.dense_output && band_rows > 4 ? 16 : kCacheLine) / plan.whole.width;
  const std::int64_t columns =
      std::min(plan.tile.column, round_up(ceil_div(elements, band_rows), grain));
  const std::int64_t bands = std::max<std::int64_t>(1, elements / columns / band_rows);
  return {1, std::min(size.row, bands * band_rows), columns};
}

UnitPlan plan_units(const PermuteLayout& layout, const CacheSizes& caches) {
  UnitPlan plan{};
  const SwapBlock& whole = plan.whole = stack_of_matrices(layout);
  const std::int64_t width = layout.width;
  // Short rows of output would have a partial cache line at both ends, so they are written as one.
  const std::int64_t column_bytes = whole.size.row * width;
  plan.dense_output = whole.to_strides.column == column_bytes && column_bytes <= caches.l1 / 32;
  const std::int64_t band_rows =
      plan.dense_output ? whole.size.row : std::min(whole.size.row, kUnitBytes / width);
  cut_into_tiles(layout, streamed_tile(plan, caches), plan);
  plan.unit = streamed_unit(plan, band_rows, caches);
  // The last unit along an axis is up to twice as long, and the first a line taller. Each run has a
  // line before it for the carry, and an odd stride spreads the runs over all cache sets.
  const std::int64_t lines = ceil_div(2 * plan.unit.row * width, kCacheLine) + 3;
  const std::int64_t stride = plan.dense_output ? column_bytes : (lines | 1) * kCacheLine;
  plan.buffer_strides = {stride * whole.size.column, width, stride};
  plan.buffer_bytes =
      round_up(kCacheLine + 2 * stride * plan.unit.column * plan.unit.batch, kCacheLine);
  plan.scratch_bytes =
      2 * plan.buffer_bytes + (plan.dense_output ? 1 : plan.tile.column) * kCacheLine;
  return plan;
}

// Streaming pays only if most of what a unit writes at a time is whole cache lines.
bool streams_whole_lines(const UnitPlan& plan) {
  const auto bytes = [&](Triple n) { return n.batch * n.row * n.column * plan.whole.width; };
  if (!plan.dense_output) return plan.unit.row * plan.whole.width >= kUnitBytes;
  return bytes(plan.unit) >= 2 * kUnitBytes && bytes(plan.whole.size) >= 4 * kLongRun;
}

// Bands win in cache too if they join a side that fills no vector, or a short one while the rows
// compete for the same cache sets, as in a reversed cube.
bool joins_a_short_side(const BandPlan& plan) {
  const std::int64_t enough = plan.rows.axes[0].from % 2048 == 0 ? 4 * kCacheLine : 16;
  const auto is_short = [&](const JoinedAxes& side) {
    return side.rank > 1 && side.axes[0].length * plan.width < enough;
  };
  return is_short(plan.rows) || is_short(plan.columns);
}

// The smallest matrices do not repay setting up a band. Units also win on small ones that are dense
// on both sides, since one unit can hold several.
bool has_small_matrices(const BandPlan& plan, const CacheSizes& caches) {
  const std::int64_t row_bytes = plan.columns.size * plan.width;
  if (plan.rows.size * row_bytes < caches.l1 / 20) return true;
  return plan.dense && plan.rows.rank == 1 && plan.columns.rank == 1 &&
         plan.rows.axes[0].from == row_bytes && plan.rows.size * row_bytes < caches.l1 / 2;
}

}  // namespace

PermutePlan plan_permute(const PermuteLayout& layout, const CacheSizes& caches) {
  const std::int64_t width = layout.width;
  const bool words = layout.has_word_width();
  // Scattered stores use a cache worse than sequential ones, so data is large from half its size.
  const bool large = 2 * layout.bytes > caches.last_level / 2;
  // Threads share a very long run.
  if (!layout.transposes || (!words && (layout.conjugated_width != 0 || width > 2 * caches.l2))) {
    return CopyPlan{};
  }
  if (large ? width <= caches.l2 / 16 : words && layout.bytes > caches.l1) {
    std::optional<BandPlan> bands = plan_bands(layout, caches);
    if (bands && (large ? !has_small_matrices(*bands, caches) : joins_a_short_side(*bands))) {
      return *std::move(bands);
    }
  }
  const bool scattered = batch_axis(layout) != adjacent_axis(layout);
  if (large && words && !scattered && layout.to_strides[0] == width) {
    if (UnitPlan units = plan_units(layout, caches); streams_whole_lines(units)) return units;
  }
  TilePlan plan{};
  plan.whole = stack_of_matrices(layout);
  Triple tile = direct_tile(plan.whole.size, width, caches);
  // Scattered matrices use parts of their lines, which must stay in cache for the next tiles.
  if (scattered) tile.batch = std::min(tile.batch, std::clamp<std::int64_t>(128 / width, 16, 64));
  cut_into_tiles(layout, tile, plan);
  return plan;
}

SwapBlock TilePlan::tile_at(std::int64_t index) const {
  if (tiles == 1) return whole;
  const auto take = [&](std::int64_t count) { return std::exchange(index, index / count) % count; };
  Triple start{};
  start.column = take(tile_counts.column) * tile.column;
  start.row = take(tile_counts.row) * tile.row;
  SwapBlock block = whole;
  for (std::size_t axis = 0; axis < outer_lengths.size(); ++axis) {
    const std::int64_t at = take(outer_lengths[axis]);
    block.from += at * outer_from_strides[axis];
    block.to += at * outer_to_strides[axis];
  }
  start.batch = index * tile.batch;
  return block.part(start, {std::min(tile.batch, whole.size.batch - start.batch),
                            std::min(tile.row, whole.size.row - start.row),
                            std::min(tile.column, whole.size.column - start.column)});
}

}  // namespace lanewise::detail
