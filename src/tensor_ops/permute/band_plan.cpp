#include "tensor_ops/permute/band_plan.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/check.h"

namespace lanewise::detail {
namespace {

// Moves the loop that continues `joined` in memory into it, if there is one.
bool join(BandPlan& plan, JoinedAxes& joined, std::int64_t Axis::*stride) {
  const auto next = std::ranges::find(plan.loops, joined.size * plan.width, stride);
  if (next == plan.loops.end() || joined.rank == JoinedAxes::kMost) return false;
  joined.axes[joined.rank++] = *next;
  joined.size *= next->length;
  plan.loops.erase(next);
  return true;
}

// Both sides may want the same axis, so the shorter one grows first.
bool join_sides(BandPlan& plan, std::int64_t row_bytes, std::int64_t column_bytes) {
  if (!join(plan, plan.rows, &Axis::to) || !join(plan, plan.columns, &Axis::from)) return false;
  const auto more_rows = [&] {
    return plan.rows.size * plan.width < column_bytes && join(plan, plan.rows, &Axis::to);
  };
  const auto more_columns = [&] {
    return plan.columns.size * plan.width < row_bytes && join(plan, plan.columns, &Axis::from);
  };
  while (plan.rows.size <= plan.columns.size ? more_rows() || more_columns()
                                             : more_columns() || more_rows()) {
  }
  return plan.rows.size >= std::max(plan.row_grain, ceil_div(kCacheLine, plan.width)) &&
         plan.columns.size >= plan.line_columns;
}

bool steps_by_lines(const JoinedAxes& joined, std::int64_t Axis::*stride) {
  return std::ranges::all_of(joined.axes,
                             [&](const Axis& axis) { return axis.*stride % kCacheLine == 0; });
}

// The bands take their place among the loops by the outermost axis that they step along. Long rows
// are fast in any order, so their bands follow each other directly if that lets a thread keep rows.
void order_loops(BandPlan& plan, std::int64_t strips, std::int64_t bands) {
  const auto by_stride = [](const Axis& axis) { return std::abs(axis.from); };
  const bool first = !plan.same_skew && plan.columns.size * plan.width >= kLongRun;
  std::ranges::sort(plan.loops, {}, by_stride);
  const auto place = std::ranges::lower_bound(
      plan.loops, first ? 0 : by_stride(plan.rows.axes[plan.rows.rank - 1]), {}, by_stride);
  plan.band_loop = place - plan.loops.begin() + 1;
  plan.loops.insert(place, {bands, 0, 0});
  plan.loops.insert(plan.loops.begin(), {strips, 0, 0});
  for (const Axis& loop : plan.loops) plan.tiles *= loop.length;
}

int find_successor(BandPlan& plan, const auto& axes) {
  const auto found = std::ranges::find(axes, plan.rows.size * plan.width, &Axis::to);
  if (found == axes.end()) return -1;
  plan.successor_stride = found->from;
  return static_cast<int>(found - axes.begin());
}

}  // namespace

std::optional<BandPlan> plan_bands(const PermuteLayout& layout, const CacheSizes& caches) {
  const std::int64_t width = layout.width;
  const bool words = layout.has_word_width();
  const bool runs = width >= kCacheLine;  // Such elements need no buffer.
  BandPlan plan{layout.from, layout.to, width, layout.conjugated_width != 0,
                layout.bytes > caches.last_level / 8};
  for (std::size_t i = 0; i < layout.rank(); ++i) {
    plan.loops.push_back({layout.lengths[i], layout.from_strides[i], layout.to_strides[i]});
  }
  plan.row_grain = runs ? 1 : words ? kCacheLine / width : width == 3 ? 8 : 4;
  plan.line_columns = ceil_div(line_bytes(width), width);

  // With 32 KB of L1, a band gives each column four lines, and two buffers of 1-byte elements then
  // about fill L1. A tile and the prefetched one take a quarter of L2.
  const std::int64_t band_bytes =
      std::max<std::int64_t>(std::bit_floor<std::uint64_t>(caches.l1 / 128), 2 * kCacheLine);
  const std::int64_t tile_bytes = caches.l2 / 8;
  // Other widths end a band within a line, and lose less by that in a taller one.
  const std::int64_t wanted = runs               ? kLongRun
                              : is_triple(width) ? band_bytes / 2 * width
                                                 : band_bytes;
  plan.band_rows = round_up(ceil_div(wanted, width), std::max<std::int64_t>(4, plan.row_grain));
  if (!join_sides(plan, tile_bytes / plan.band_rows, 8 * band_bytes)) return std::nullopt;
  const std::int64_t row_bytes = plan.columns.size * width;
  const std::int64_t column_bytes = plan.rows.size * width;
  if (plan.band_rows * row_bytes < tile_bytes / 8) plan.band_rows *= 2;

  plan.dense = words && plan.columns.axes[0].to == column_bytes &&
               plan.rows.size * kCacheLine <= caches.l1 / 4;
  const std::int64_t bands =
      plan.dense
          ? 1
          : std::max<std::int64_t>(1, (plan.rows.size + plan.band_rows / 2) / plan.band_rows);
  if (bands == 1) plan.band_rows = plan.rows.size;
  const std::int64_t tallest =
      std::max(plan.band_rows, plan.rows.size - (bands - 1) * plan.band_rows);
  plan.most_rows = round_up(tallest + ceil_div(kCacheLine, width) + plan.row_grain, 4);
  const std::int64_t lines = ceil_div(plan.most_rows * width, kCacheLine) + 1;
  plan.buffer_stride = plan.dense ? column_bytes : std::max(kUsualStride, (lines | 1) * kCacheLine);

  // A panel is a line wide, or wider if that would be too little to repay setting it up.
  plan.panel_columns =
      plan.line_columns * (runs ? 1 : std::max<std::int64_t>(1, 64 / plan.band_rows));
  if (words && row_bytes >= kLongRun && steps_by_lines(plan.rows, &Axis::from)) {
    plan.panel_skew = offset_in_line(layout.from) / width;
  }
  const std::int64_t panels = ceil_div(plan.columns.size + plan.panel_skew, plan.panel_columns);
  const std::int64_t strips = (row_bytes * plan.band_rows + tile_bytes / 2) / tile_bytes;
  plan.same_skew = steps_by_lines(plan.columns, &Axis::to);
  order_loops(plan, std::clamp<std::int64_t>(strips, 1, panels), bands);
  plan.successor_loop = find_successor(plan, plan.loops);
  plan.successor_axis = find_successor(plan, plan.columns.axes);
  plan.keeps = words && !plan.same_skew && bands > 1 && plan.band_loop == 1 &&
               plan.columns.size * kCacheLine <= 8 * caches.l2;
  return plan;
}

BandTile BandPlan::tile_at(std::int64_t index, std::int64_t begin, const std::byte** table) const {
  BandTile tile{};
  const std::int64_t strips = loops[0].length;
  const std::int64_t panels = ceil_div(columns.size + panel_skew, panel_columns);
  const auto column_of = [&](std::int64_t strip) {
    const std::int64_t panel = panels / strips * strip + std::min(strip, panels % strips);
    return std::clamp<std::int64_t>(panel * panel_columns - panel_skew, 0, columns.size);
  };
  tile.column_begin = column_of(index % strips);
  tile.column_end = column_of(index % strips + 1);

  const std::byte* base = from;
  tile.to = to;
  std::int64_t top = 0;
  std::int64_t bottom = 0;
  for (std::int64_t i = 0, rest = index; i < std::ssize(loops); rest /= loops[i++].length) {
    const std::int64_t digit = rest % loops[i].length;
    const bool more = digit + 1 < loops[i].length;
    base += digit * loops[i].from;
    tile.to += digit * loops[i].to;
    if (i == successor_loop) {
      tile.has_predecessor = digit > 0;
      tile.has_successor = more;
    } else if (i == static_cast<std::int64_t>(band_loop)) {
      top = digit * band_rows;
      bottom = more ? top + band_rows : rows.size;
    }
  }
  tile.top = top == 0;
  tile.to += top * width;
  tile.bytes = (bottom - top) * width;
  tile.rest = (rows.size - top) * width;

  // Where all columns agree on the starts of their lines, the rows that are read shift with those.
  const std::int64_t beyond = same_skew ? bytes_to_line_start(tile.to + tile.bytes) : kCacheLine;
  const std::int64_t end = bottom + ceil_div(beyond, width);
  const std::int64_t own_end = std::min(end, rows.size);
  tile.resumes = keeps && top > 0 && index - strips >= begin && own_end - top >= 2 * row_grain;
  const bool shifts = same_skew && (top > 0 || tile.has_predecessor);
  const std::int64_t unread = shifts ? bytes_to_line_start(tile.to) / width : 0;
  // A band of less than a grain starts above its top.
  tile.skipped = tile.resumes ? row_grain : std::min(unread, own_end - row_grain - top);
  tile.own = own_end - top - tile.skipped;
  if (!dense && (tile.has_successor || successor_axis >= 0)) tile.borrowed = end - own_end;

  // Kernels take whole grains of rows, and the prefetcher takes four.
  const std::int64_t count = tile.own + round_up(tile.borrowed, row_grain);
  Odometer<&Axis::from> row(rows, top + tile.skipped);
  const std::int64_t stride = rows.axes[0].from;
  for (std::int64_t i = 0; i < count;) {
    const std::int64_t run = std::min(row.left_in_innermost(), count - i);
    const bool next = i >= tile.own && tile.has_successor;
    const std::byte* const first = base + row.offset + (next ? successor_stride : 0);
    for (std::int64_t k = 0; k < run; ++k) table[i++] = first + k * stride;
    row.advance(run);
  }
  for (std::int64_t i = count; i % 4 != 0; ++i) table[i] = table[i - 1];
  tile.rows = table;
  return tile;
}

}  // namespace lanewise::detail
