#pragma once

// This planner chooses the CPU's method for a layout, and cuts the layout into tiles. The plan is a
// pure function of the layout, the instruction set and the cache sizes.

#include <cstddef>
#include <cstdint>

#include "core/machine.h"
#include "lanewise/context.h"
#include "tensor_ops/permute/layout.h"

namespace lanewise::detail {

// Holds a size, a position or strides in a stack of matrices. Rows and columns are those of the
// input.
struct Triple {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
};

// Element (b, r, c) moves from its place under `from_strides` to its place under `to_strides`.
struct SwapBlock {
  const std::byte* from;
  std::byte* to;
  Triple size;
  Triple from_strides;
  Triple to_strides;

  SwapBlock part(Triple start, Triple part_size) const {
    const auto offset = [&](Triple strides) {
      return start.batch * strides.batch + start.row * strides.row + start.column * strides.column;
    };
    return {from + offset(from_strides), to + offset(to_strides), part_size, from_strides,
            to_strides};
  }

  // Calls `move(to, from)` for each element, in the order of the output's rows.
  template <class Move>
  [[gnu::always_inline]] void for_each_element(const Move& move) const {
    const SwapBlock block = *this;  // No store can alias a copy, so it stays in registers.
    for (std::int64_t b = 0; b < block.size.batch; ++b) {
      for (std::int64_t c = 0; c < block.size.column; ++c) {
        const SwapBlock line = block.part({b, 0, c}, {});
        for (std::int64_t r = 0; r < block.size.row; ++r) {
          move(line.to + r * block.to_strides.row, line.from + r * block.from_strides.row);
        }
      }
    }
  }
};

// Streaming stores reach full speed with runs of two cache lines, whereas reads need runs of a KB
// or two. So a band is wide, and gives each row of the output only this many bytes.
inline constexpr std::int64_t kBandBytes = 2 * kCacheLine;

// Each column of a panel has this many bytes. Zen 3 needs runs of four cache lines when the
// output's rows are a power of two apart.
inline constexpr std::int64_t kPanelColumnBytes = 4 * kCacheLine;

// A panel is transposed this many rows at a time.
constexpr int panel_row_step(std::int64_t width) {
  return width < 8 ? 32 / static_cast<int>(width) : 4;
}

// Returns the length of a buffer's rows. An odd number of lines spreads them over all cache sets.
constexpr std::int64_t padded_row_bytes(std::int64_t bytes) {
  return ((bytes + kCacheLine - 1) / kCacheLine | 1) * kCacheLine;
}

enum class SwapMethod : std::uint8_t {
  copy,      // Both sides are densest along the same axis, so nothing is transposed.
  direct,    // Tiles go straight to the output, which is in cache or has gaps.
  gathered,  // A short side is joined with the batch, and tiles go through two buffers.
  bands,     // Large matrices are streamed out a band of rows at a time.
  panels,    // As with `bands`, but a band is taller, and is read a cache line at a time.
  units,     // Thin or small matrices are streamed out a few cache lines at a time.
};

// Describes one tile of the `panels` method. All have the same height, so a band overlaps the one
// above it where the rows do not divide evenly.
struct PanelBand {
  const std::byte* from;  // These two point at column 0 of the band's first row.
  std::byte* to;
  std::int64_t strip_panel;  // Its strip starts at this panel of the row.
  std::int64_t first_panel;  // It has the panels from this one to just before `end_panel`.
  std::int64_t end_panel;
  std::int64_t skip;  // The band above has this many of the bytes of each output row.
  bool first;         // The task has no band directly above this one.
  bool last;          // The task has no band directly below this one.
};

struct SwapPlan {
  SwapMethod method;
  std::int64_t width;
  bool conjugate;
  SwapBlock whole;  // Its batch is one of the layout's other axes, and the rest are the outer ones.
  Dims outer_lengths;
  Dims outer_from_strides;
  Dims outer_to_strides;

  Triple tile;
  Triple tile_counts;
  std::int64_t tiles;
  std::int64_t scratch_bytes;  // Each thread needs this much.
  std::int64_t buffer_bytes;   // `gathered`, `panels` and `units` have two buffers of this size.
  bool dense_output;      // A unit or a panel has all the rows, so its output is one run of bytes.
  bool batch_joins_rows;  // Otherwise `gathered` joins the batch with the columns.

  // These are for `units` only.
  Triple unit;        // This much is transposed between two bursts of prefetching and streaming.
  std::int64_t lead;  // The prefetches are this many bytes ahead.
  Triple buffer_strides;

  // These are for `panels` only. It goes down one strip of columns after another.
  std::int64_t row_panels;   // A row of the input is this many panels wide.
  std::int64_t panel_skew;   // Panels after the first start this many bytes early, on a cache line.
  std::int64_t strip_tiles;  // A strip is this many tiles wide.
  std::int64_t shift;        // Bands after the first start this many rows early, on a cache line.
  bool dense_input;          // A tile has whole rows, which follow each other in memory.
  bool carries;              // No shift can make all rows of the output start on a cache line.

  SwapBlock tile_at(std::int64_t index) const;
  // Returns a tile of the task that has the tiles from `begin` to `end`.
  PanelBand band_at(std::int64_t index, std::int64_t begin, std::int64_t end) const;
};

// The layout is not empty.
SwapPlan plan_swap(const PermuteLayout& layout, Isa isa, const CacheSizes& caches);

}  // namespace lanewise::detail
