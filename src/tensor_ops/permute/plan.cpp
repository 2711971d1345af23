#include "tensor_ops/permute/plan.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "core/check.h"

namespace lanewise::detail {
namespace {

// From this length on, runs that are dense on both sides use memory well in any order.
constexpr std::int64_t kLongRun = 16 * kCacheLine;

// A side of a matrix that is shorter than this leaves too many cache lines partly used.
constexpr std::int64_t kShortSide = 4 * kCacheLine;

// Returns whether the rows of the output are short, and the batch continues them.
bool batch_continues_output(const SwapBlock& block) {
  const std::int64_t bytes = block.size.row * block.to_strides.row;
  return bytes < kShortSide && block.size.batch > 1 && block.to_strides.batch == bytes;
}

// Returns whether the rows of the input are short, and the batch continues them.
bool batch_continues_input(const SwapBlock& block) {
  const std::int64_t bytes = block.size.column * block.from_strides.column;
  return std::abs(bytes) < kShortSide && block.size.batch > 1 && block.from_strides.batch == bytes;
}

// The batch is the axis that continues a short side, if there is one, and otherwise the next axis
// in the output.
void assign_axes(const PermuteLayout& layout, SwapPlan& plan) {
  const auto with_batch = [&](std::size_t axis) -> SwapBlock {
    const auto triple = [&](const Dims& dims, std::int64_t absent) {
      return Triple{axis < layout.rank() ? dims[axis] : absent, dims[0], dims[1]};
    };
    return {layout.from, layout.to, triple(layout.lengths, 1), triple(layout.from_strides, 0),
            triple(layout.to_strides, 0)};
  };
  std::size_t batch = 2;
  for (std::size_t axis = 3; axis < layout.rank(); ++axis) {
    if (batch_continues_input(with_batch(axis)) && !batch_continues_output(with_batch(2))) {
      batch = axis;
    }
  }
  plan.whole = with_batch(batch);
  for (std::size_t axis = 2; axis < layout.rank(); ++axis) {
    if (axis == batch) continue;
    plan.outer_lengths.push_back(layout.lengths[axis]);
    plan.outer_from_strides.push_back(layout.from_strides[axis]);
    plan.outer_to_strides.push_back(layout.to_strides[axis]);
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
  const std::int64_t line = ceil_div(kCacheLine, width);
  const std::int64_t rows = even_piece(size.row, elements / std::min(line, size.column), line);
  return {1, rows, even_piece(size.column, std::max(line, elements / rows / line * line), line)};
}

// Gathering pays if the matrices have one short side and one long side, and do not fit L1 together.
bool suits_gathering(const SwapPlan& plan, std::int64_t bytes, const CacheSizes& caches) {
  const SwapBlock& whole = plan.whole;
  if (whole.from_strides.column != plan.width || bytes <= caches.l1) return false;
  return (batch_continues_output(whole) && whole.size.column * plan.width >= kCacheLine) ||
         (batch_continues_input(whole) && whole.size.row * plan.width >= kCacheLine);
}

// Each buffer takes about an eighth of L2, and the joined matrix of a tile is about square.
void plan_gathering(SwapPlan& plan, const CacheSizes& caches) {
  const Triple size = plan.whole.size;
  const std::int64_t width = plan.width;
  const bool rows = batch_continues_output(plan.whole) && size.column * width >= kCacheLine;
  const std::int64_t line = kCacheLine / width;
  const std::int64_t elements = caches.l2 / 8 / width;
  const std::int64_t side = rows ? size.row : size.column;
  const std::int64_t wanted = round_up(std::llround(std::sqrt(elements)), line);
  const std::int64_t batch = even_piece(size.batch, ceil_div(wanted, side), 1);
  const std::int64_t joined = batch * side;
  const std::int64_t other =
      even_piece(rows ? size.column : size.row, std::max(line, elements / joined), line);
  plan.method = SwapMethod::gathered;
  plan.batch_joins_rows = rows;
  plan.tile = {batch, rows ? size.row : other, rows ? other : size.column};
  plan.buffer_bytes =
      std::max(joined * padded_row_bytes(other * width), other * padded_row_bytes(joined * width));
  plan.scratch_bytes = 2 * plan.buffer_bytes;
}

// Returns the tile for a streamed transpose that reads `band_rows` rows together. A band about
// fills L1, but reads need runs of a KB, even if the band must then wait in L2.
Triple streamed_tile(const SwapPlan& plan, std::int64_t band_rows, const CacheSizes& caches) {
  const Triple size = plan.whole.size;
  const std::int64_t line = kCacheLine / plan.width;
  const std::int64_t shortest_run = std::min(16 * kCacheLine, caches.l2 / 4 / band_rows);
  const std::int64_t run =
      std::max(std::min(caches.l1 * 2 / 3 / band_rows, caches.l1 / 8), shortest_run);
  Triple tile{1, size.row, even_piece(size.column, std::max(line, run / plan.width), line)};
  if (!plan.dense_output) {
    // Tall tiles have few partial lines, and short ones keep a memory-mapped file's pages resident.
    const std::int64_t bytes = std::max(caches.l1 / 2, caches.l2 / 2 / tile.column);
    tile.row = even_piece(size.row, bytes / plan.width, kBandBytes / plan.width);
  } else if (tile.column == size.column) {
    const std::int64_t matrix_bytes = size.row * size.column * plan.width;
    tile.batch = std::clamp<std::int64_t>(caches.l2 / 8 / matrix_bytes, 1, size.batch);
  }
  return tile;
}

// A unit has few enough lines that one burst does not fill the core's queues to memory.
Triple streamed_unit(const SwapPlan& plan, std::int64_t band_rows, const CacheSizes& caches) {
  const Triple size = plan.whole.size;
  const std::int64_t elements = caches.l1 / 32 / plan.width;
  const std::int64_t matrix = size.row * size.column;
  if (plan.dense_output && plan.tile.column == size.column && matrix <= 2 * elements &&
      plan.whole.to_strides.batch == matrix * plan.width) {
    return {ceil_div(elements, matrix), size.row, size.column};
  }
  // Kernels transpose 16 bytes of columns at a time, and a few dense rows are interleaved by the
  // vector.
  const std::int64_t grain = (plan.dense_output && band_rows > 4 ? 16 : kCacheLine) / plan.width;
  const std::int64_t columns =
      std::min(plan.tile.column, round_up(ceil_div(elements, band_rows), grain));
  const std::int64_t bands = std::max<std::int64_t>(1, elements / columns / band_rows);
  return {1, std::min(size.row, bands * band_rows), columns};
}

void plan_streaming(SwapPlan& plan, const CacheSizes& caches) {
  const SwapBlock& whole = plan.whole;
  const std::int64_t width = plan.width;
  const std::int64_t column_bytes = whole.size.row * width;
  const std::int64_t band_rows =
      plan.dense_output ? whole.size.row : std::min(whole.size.row, kBandBytes / width);
  plan.tile = streamed_tile(plan, band_rows, caches);
  const std::int64_t carry_bytes = (plan.dense_output ? 1 : plan.tile.column) * kCacheLine;
  if (!plan.dense_output && whole.from_strides.column == width &&
      whole.size.column * width >= 4 * kCacheLine) {
    plan.method = SwapMethod::bands;
    plan.scratch_bytes = carry_bytes;
    return;
  }

  plan.method = SwapMethod::units;
  plan.unit = streamed_unit(plan, band_rows, caches);
  // A row of units reads all of its rows at once, so the prefetches lead by more than that.
  plan.lead = plan.unit.batch * plan.unit.row * plan.tile.column * width + caches.l1 / 8;
  // The last unit along an axis is up to twice as long, and the first up to a band taller. Each run
  // has a line before it for the carry, and an odd stride spreads the runs over all cache sets.
  const std::int64_t lines = ceil_div(2 * (plan.unit.row * width + kBandBytes), kCacheLine) + 1;
  const std::int64_t stride = plan.dense_output ? column_bytes : (lines | 1) * kCacheLine;
  plan.buffer_strides = {stride * whole.size.column, width, stride};
  plan.buffer_bytes =
      round_up(kCacheLine + 2 * stride * plan.unit.column * plan.unit.batch, kCacheLine);
  plan.scratch_bytes = 2 * plan.buffer_bytes + carry_bytes;
}

// Panels are for processors like Zen 3, which has AVX2 and 512 KB of L2. Zen 5 has AVX-512 and 1
// MB, and comes close to the memory bandwidth with `bands`, so either feature keeps that method.
bool suits_panels(const SwapPlan& plan, Isa isa, const CacheSizes& caches) {
  const SwapBlock& whole = plan.whole;
  const std::int64_t rows = whole.size.row;
  const std::int64_t row_bytes = whole.size.column * plan.width;
  if (isa != Isa::avx2 || caches.l2 > (512 << 10) || whole.from_strides.column != plan.width ||
      row_bytes < kCacheLine) {
    return false;
  }
  if (plan.dense_output) {  // A panel of all the rows must fit L1 twice.
    return rows >= panel_row_step(plan.width) && rows * kCacheLine <= caches.l1 / 2 &&
           rows * row_bytes >= caches.l1 / 2;
  }
  // The first and the last band have partial cache lines, which cost narrow elements the most.
  return rows * plan.width >= (plan.width < 4 ? 8 : 2) * kPanelColumnBytes;
}

// Returns how many elements `base` lies past the start of a cache line, or nothing if the rows that
// lie at these strides from it do not all start at the same element of a line.
std::optional<std::int64_t> common_offset(const std::byte* base, std::int64_t strides,
                                          const Dims& outer_strides, std::int64_t width) {
  for (const std::int64_t stride : outer_strides) strides |= stride;
  const std::int64_t offset = reinterpret_cast<std::intptr_t>(base) & (kCacheLine - 1);
  if (strides % kCacheLine != 0 || offset % width != 0) return std::nullopt;
  return offset / width;
}

void plan_panels(SwapPlan& plan, const CacheSizes& caches) {
  const SwapBlock& whole = plan.whole;
  const std::int64_t width = plan.width;
  const std::int64_t rows = plan.dense_output ? whole.size.row : kPanelColumnBytes / width;
  const std::int64_t columns = kCacheLine / width;
  const std::int64_t row_bytes = whole.size.column * width;
  plan.method = SwapMethod::panels;
  if (!plan.dense_output) {
    const auto shift = common_offset(whole.to, whole.to_strides.column | whole.to_strides.batch,
                                     plan.outer_to_strides, width);
    plan.carries = !shift;
    plan.shift = shift.value_or(0);
  }
  if (row_bytes >=
      caches.l1 / 32) {  // Aligning the panels adds one, which a short row cannot repay.
    const auto skew = common_offset(whole.from, whole.from_strides.row | whole.from_strides.batch,
                                    plan.outer_from_strides, width);
    plan.panel_skew = skew.value_or(0) * width;
  }
  plan.row_panels = ceil_div(row_bytes + plan.panel_skew, kCacheLine);

  // A tile and the prefetched one take a quarter of L2. Longer runs than 2 KB gain nothing.
  const std::int64_t wanted = std::clamp<std::int64_t>(caches.l2 / 8 / rows / kCacheLine, 1, 32);
  const std::int64_t tiles = std::max<std::int64_t>(1, (plan.row_panels + wanted / 2) / wanted);
  // The carries of a strip are about as large as L2.
  const std::int64_t strips =
      plan.carries ? std::min(tiles, ceil_div(whole.size.column * kCacheLine, caches.l2)) : 1;
  plan.strip_tiles = tiles / strips;
  plan.dense_input = strips * plan.strip_tiles == 1 && whole.from_strides.row == row_bytes;
  plan.tile = {1, rows, 0};  // Tiles differ in width, so band_at() counts their panels.
  plan.tile_counts = {whole.size.batch, ceil_div(whole.size.row + plan.shift, rows),
                      strips * plan.strip_tiles};
  plan.buffer_bytes = kCacheLine + columns * (kCacheLine + rows * width);
  const std::int64_t carried = plan.carries ? ceil_div(plan.row_panels, strips) * columns : 0;
  plan.scratch_bytes = 2 * plan.buffer_bytes + carried * kCacheLine;
}

// Returns the same block in another stack of matrices. Stacks are counted over the outer axes.
SwapBlock in_stack(const SwapPlan& plan, SwapBlock block, std::int64_t stack) {
  for (std::size_t axis = 0; axis < plan.outer_lengths.size(); ++axis) {
    block.from += stack % plan.outer_lengths[axis] * plan.outer_from_strides[axis];
    block.to += stack % plan.outer_lengths[axis] * plan.outer_to_strides[axis];
    stack /= plan.outer_lengths[axis];
  }
  return block;
}

}  // namespace

SwapPlan plan_swap(const PermuteLayout& layout, Isa isa, const CacheSizes& caches) {
  SwapPlan plan{};
  plan.width = layout.width;
  plan.conjugate = layout.conjugated_width != 0;
  if (!layout.transposes ||
      (!layout.has_word_width() && (plan.conjugate || plan.width >= kLongRun))) {
    plan.method = SwapMethod::copy;
    return plan;
  }
  assign_axes(layout, plan);
  const SwapBlock& whole = plan.whole;

  const bool vectors = layout.has_word_width() && whole.to_strides.row == plan.width;
  const std::int64_t bytes = layout.bytes();
  // Short rows of output would have a partial cache line at both ends, so they are written as one.
  const std::int64_t column_bytes = whole.size.row * plan.width;
  plan.dense_output = whole.to_strides.column == column_bytes && column_bytes <= caches.l1 / 32;
  if (vectors && suits_gathering(plan, bytes, caches)) {
    plan_gathering(plan, caches);
  } else if (!vectors || 2 * bytes <= caches.last_level / 2) {
    // Scattered stores use a cache worse than sequential ones, so streaming pays from half its
    // size.
    plan.method = SwapMethod::direct;
    plan.tile = direct_tile(whole.size, plan.width, caches);
  } else if (suits_panels(plan, isa, caches)) {
    plan_panels(plan, caches);
  } else {
    plan_streaming(plan, caches);
  }
  if (plan.method != SwapMethod::panels) {  // Its tiles overlap, so it has counted its own.
    plan.tile_counts = {ceil_div(whole.size.batch, plan.tile.batch),
                        ceil_div(whole.size.row, plan.tile.row),
                        ceil_div(whole.size.column, plan.tile.column)};
  }
  plan.tiles = plan.tile_counts.batch * plan.tile_counts.row * plan.tile_counts.column;
  for (const std::int64_t length : plan.outer_lengths) plan.tiles *= length;
  return plan;
}

SwapBlock SwapPlan::tile_at(std::int64_t index) const {
  if (tiles == 1) return whole;
  Triple start{};
  start.column = index % tile_counts.column * tile.column;
  index /= tile_counts.column;
  start.row = index % tile_counts.row * tile.row;
  index /= tile_counts.row;
  start.batch = index % tile_counts.batch * tile.batch;
  const SwapBlock block =
      whole.part(start, {std::min(tile.batch, whole.size.batch - start.batch),
                         std::min(tile.row, whole.size.row - start.row),
                         std::min(tile.column, whole.size.column - start.column)});
  return in_stack(*this, block, index / tile_counts.batch);
}

PanelBand SwapPlan::band_at(std::int64_t index, std::int64_t begin, std::int64_t end) const {
  const std::int64_t strips = tile_counts.column / strip_tiles;
  const std::int64_t across = index % strip_tiles;
  const std::int64_t down = index / strip_tiles % tile_counts.row;
  const std::int64_t strip = index / strip_tiles / tile_counts.row;
  const std::int64_t matrix = strip / strips;
  const auto first_row = [&](std::int64_t band) {
    return std::clamp<std::int64_t>(band * tile.row - shift, 0, whole.size.row - tile.row);
  };
  const auto panel_of = [&](std::int64_t tile_in_strip) {
    return (strip % strips * strip_tiles + tile_in_strip) * row_panels / tile_counts.column;
  };
  const SwapBlock block =
      in_stack(*this, whole.part({matrix % whole.size.batch, first_row(down), 0}, {}),
               matrix / whole.size.batch);
  const bool first = down == 0 || index - strip_tiles < begin;
  // Within a task, the first band stops at the cache line where the second one starts.
  const bool overlaps = down > (first ? 0 : 1);
  return {block.from,
          block.to,
          panel_of(0),
          panel_of(across),
          panel_of(across + 1),
          overlaps ? (first_row(down - 1) + tile.row - first_row(down)) * width : 0,
          first,
          down + 1 == tile_counts.row || index + strip_tiles >= end};
}

}  // namespace lanewise::detail
