#pragma once

// This is the plan of the method for large data. It reads the input in memory order, over all axes,
// and writes whole cache lines of the output.
//
// The output's innermost axes are joined into ROWS, and the input's into COLUMNS, so a column is
// one run of bytes in the output and a row is one in the input. A BAND is enough rows to give each
// column a few cache lines. A TILE is one strip of a band's columns, and a PANEL is as much of a
// tile as a buffer in L1 holds. The other axes are LOOPS around the tiles, in the input's order.
//
//                columns                      one column, in the output
//           .---------------.          |  line  |  line  |  line  |  line  |
//    band   | tile  | tile  |          .....[ a band's rows   ][ the next band's
//           |-------+-------|                   '-----------------'
//    band   |       |       |                     the band writes
//
// A band writes each line that starts in it, so it also reads the few rows that follow it. After a
// column's last row come the first rows of its SUCCESSOR, one step along the output's next axis.
// No tile needs another, so any thread can take any tile.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/machine.h"
#include "tensor_ops/permute/layout.h"

namespace lanewise::detail {

// Memory reads at full speed only in runs of about this many bytes.
inline constexpr std::int64_t kLongRun = 16 * kCacheLine;

// This is the usual distance between the columns of a buffer. An odd number of lines spreads them
// over all cache sets, and the kernels are a tenth faster for knowing it in advance.
inline constexpr std::int64_t kUsualStride = 17 * kCacheLine;

// A kernel moves the columns that start within so many bytes of a row.
constexpr std::int64_t line_bytes(std::int64_t width) { return is_triple(width) ? 48 : kCacheLine; }

struct Axis {
  std::int64_t length;
  std::int64_t from;  // Strides are in bytes.
  std::int64_t to;
};

// Holds a few axes that are counted through as one, with the innermost first.
struct JoinedAxes {
  static constexpr int kMost = 4;
  std::array<Axis, kMost> axes{};
  int rank = 0;
  std::int64_t size = 1;
};

// Counts through joined axes, and keeps the offset that one of their strides gives.
template <std::int64_t Axis::*kStride>
struct Odometer {
  Odometer(const JoinedAxes& axes, std::int64_t index) : joined(axes) {
    for (int i = 0; i < joined.rank; index /= joined.axes[i++].length) {
      digits[i] = index % joined.axes[i].length;
      offset += digits[i] * (joined.axes[i].*kStride);
    }
  }

  std::int64_t left_in_innermost() const { return joined.axes[0].length - digits[0]; }

  // Takes at most left_in_innermost() steps. After the last index comes the first.
  [[gnu::always_inline]] void advance(std::int64_t steps) {
    for (int i = 0; i < joined.rank; digits[i++] = 0, steps = 1) {
      offset += steps * (joined.axes[i].*kStride);
      digits[i] += steps;
      if (digits[i] < joined.axes[i].length) return;
      offset -= digits[i] * (joined.axes[i].*kStride);
    }
  }

  const JoinedAxes& joined;
  std::array<std::int64_t, JoinedAxes::kMost> digits{};
  std::int64_t offset = 0;
};

struct BandTile {
  std::byte* to;  // This is the place of the band's first row in column 0.
  std::int64_t column_begin;
  std::int64_t column_end;
  std::int64_t bytes;  // A column has so many bytes in the band,
  std::int64_t rest;   // and so many from the band's start to its own end.
  bool top;
  bool has_predecessor;  // These two speak of neighbours along a loop.
  bool has_successor;

  // The tile reads `own` rows, after leaving out `skipped` rows of the band, and then `borrowed`
  // rows of the successors. If it `resumes`, the skipped rows were kept from the band above.
  const std::byte** rows;
  std::int64_t skipped;
  std::int64_t own;
  std::int64_t borrowed;
  bool resumes;
};

struct BandPlan {
  const std::byte* from;
  std::byte* to;
  std::int64_t width;
  bool conjugate;
  bool stream;

  JoinedAxes rows{};
  JoinedAxes columns{};
  std::vector<Axis> loops{};  // The first counts the strips, and one of the others the bands.
  std::size_t band_loop = 0;
  std::int64_t tiles = 1;
  // A successor is one step along this loop or this axis of the columns, and -1 means neither.
  int successor_loop = -1;
  int successor_axis = -1;
  std::int64_t successor_stride = 0;

  std::int64_t band_rows = 0;      // The last band has between half and 1.5 times as many.
  std::int64_t row_grain = 1;      // A kernel moves at most so many rows at once,
  std::int64_t line_columns = 1;   // and exactly so many columns.
  std::int64_t panel_columns = 1;  // This is a multiple of that.
  std::int64_t panel_skew = 0;     // The first panel has so many fewer, to align the others.
  std::int64_t buffer_stride = 0;
  std::int64_t most_rows = 0;  // No tile lists more.

  bool same_skew = false;  // All columns of a tile start at the same byte of a line.
  bool dense = false;      // Columns follow each other in the output, and so need no successors.
  // A thread keeps the rows after a band for the next band, which then need not read them again.
  bool keeps = false;

  // Returns a tile of the task that starts at tile `begin`. `table` has room for `most_rows`.
  BandTile tile_at(std::int64_t index, std::int64_t begin, const std::byte** table) const;
};

// There is no plan if a side has no dense axis, or is too short for a cache line.
std::optional<BandPlan> plan_bands(const PermuteLayout& layout, const CacheSizes& caches);

}  // namespace lanewise::detail
