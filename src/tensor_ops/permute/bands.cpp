// Moves the tiles of a BandPlan. One core keeps memory busy only if it never stops reading, so
// three things alternate every few cache lines: a panel is transposed into a buffer in L1, the
// panel before is written out of a second buffer, and the next tile is prefetched.

#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "simd/targets.h"
#include "tensor_ops/permute/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/permute/bands.cpp"
#include <hwy/foreach_target.h>

#include "tensor_ops/permute/band_movers-inl.h"
#include "tensor_ops/permute/band_streams-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

struct Scratch {
  Scratch(const BandPlan& plan, ScratchLayout& layout) {
    for (const std::byte**& table : tables) table = layout.take<const std::byte*>(plan.most_rows);
    spare = layout.take<const std::byte*>(4);
    if (plan.width >= kCacheLine) return;
    // A buffer has room for a line of columns before it, and for a successor after it.
    const std::int64_t columns = plan.line_columns + plan.panel_columns + 2;
    for (std::byte*& buffer : buffers)
      buffer = layout.take<std::byte>(columns * plan.buffer_stride);
    list = layout.take<Pieces>(2 * plan.panel_columns + 1);
    kept = layout.take<std::byte>(plan.keeps ? plan.columns.size * kCacheLine : 0);
  }

  std::array<const std::byte**, 2> tables{};
  const std::byte** spare;
  std::array<std::byte*, 2> buffers{};
  Pieces* list = nullptr;
  std::byte* kept = nullptr;
};

// Describes a rectangle of a panel. A transposed one has at least a mover's rows, and a line of
// columns.
struct Rectangle {
  Rows rows;
  std::int64_t count;
  std::int64_t first_column;
  std::int64_t columns;
  std::byte* to;
};

// Returns the number of steps that it took. The last rows and columns overlap those before them.
template <class E, bool kUsual>
std::int64_t transpose_rectangle(const BandPlan& plan, const Rectangle& rectangle,
                                 TilePrefetcher& prefetcher, PieceWriter& writer) {
  constexpr int kRows = Mover<E>::kRows;
  const std::int64_t width = E::kWidth > 0 ? E::kWidth : plan.width;
  // No store can alias copies, so they stay in registers.
  TilePrefetcher ahead = prefetcher;
  PieceWriter behind = writer;
  const auto step = [&]() HWY_ATTR __attribute__((always_inline)) {
    behind.step();
    ahead.step();
  };
  const std::int64_t stride = kUsual ? kUsualStride : plan.buffer_stride;
  const std::int64_t line = plan.line_columns;
  const Rows last = rectangle.rows + rectangle.count - kRows;
  std::int64_t lines = 0;
  for (std::int64_t done = 0; done < rectangle.columns; done += line, ++lines) {
    const std::int64_t column = std::min(done, rectangle.columns - line);
    const std::int64_t at = (rectangle.first_column + column) * width;
    std::byte* to = rectangle.to + column * stride;
    for (Rows rows = rectangle.rows;;) {
      Mover<E>::move(rows, at, width, to, stride, step);
      if (rows == last) break;
      const std::int64_t advance = std::min<std::int64_t>(kRows, last - rows);
      rows += advance;
      to += advance * width;
    }
  }
  prefetcher.rows = ahead.rows;
  prefetcher.at = ahead.at;
  writer = behind;
  return lines * round_up(rectangle.count, kRows) / 4;
}

using Kernel = decltype(&transpose_rectangle<Element<1>, false>);

// Fills a buffer with the rows of a panel that the tile reads, and returns the number of steps.
HWY_INLINE std::int64_t fill(Kernel transpose, const BandPlan& plan, const BandTile& tile,
                             std::int64_t first, std::int64_t columns, std::byte* buffer,
                             TilePrefetcher& ahead, PieceWriter& behind) {
  const std::int64_t width = plan.width;
  const std::int64_t stride = plan.buffer_stride;
  const std::int64_t steps =
      transpose(plan, {tile.rows, tile.own, first, columns, buffer}, ahead, behind);
  const std::int64_t shift = plan.successor_axis < 0 ? 0 : plan.successor_stride / width;
  const std::int64_t followed = std::min(columns, plan.columns.size - first - shift);
  if (tile.borrowed == 0 || followed <= 0) return steps;
  // Less than a line of successors is moved with the columns before them, into the room in front.
  const std::int64_t back = std::max<std::int64_t>(0, plan.line_columns - followed);
  const Rectangle successors{tile.rows + tile.own, round_up(tile.borrowed, plan.row_grain),
                             first + shift - back, followed + back,
                             buffer - back * stride + tile.own * width};
  return steps + transpose(plan, successors, ahead, behind);
}

// Takes the rows that the band above has kept for each column, and keeps those for the band below.
HWY_INLINE void exchange_kept(const BandPlan& plan, const BandTile& tile, std::byte* column,
                              std::int64_t count, std::byte* kept) {
  const std::int64_t below = tile.bytes < tile.rest ? tile.bytes : 0;
  const std::int64_t stride = plan.buffer_stride;
  const bool resumes = tile.resumes;
  for (std::int64_t i = 0; i < count; ++i, column += stride, kept += kCacheLine) {
    prefetch(kept, count * kCacheLine);
    if (resumes) copy_line(column, kept);
    copy_line(kept, column + below);
  }
}

HWY_NOINLINE void move_panels(const BandPlan& plan, std::int64_t begin, std::int64_t end,
                              const Scratch& scratch) {
  const Kernel kernel = for_element(plan.width, plan.conjugate, [&]<class E>(E) -> Kernel {
    if (plan.buffer_stride != kUsualStride) return transpose_rectangle<E, false>;
    return transpose_rectangle<E, InVectors<E>>;
  });
  const std::int64_t line = plan.line_columns;
  const std::int64_t stride = plan.buffer_stride;
  std::byte* buffer = scratch.buffers[0] + line * stride;
  std::byte* other = scratch.buffers[1] + line * stride;
  const auto prefetcher = [&](const BandTile& tile) HWY_ATTR {
    return TilePrefetcher(plan, tile, tile.own + (plan.successor_axis < 0 ? tile.borrowed : 0),
                          scratch.spare);
  };
  const std::byte* end_of_last = other;
  PieceWriter behind;
  BandTile next = plan.tile_at(begin, begin, scratch.tables[begin % 2]);
  for (std::int64_t index = begin; index < end; ++index) {
    const BandTile tile = next;
    if (index + 1 < end) next = plan.tile_at(index + 1, begin, scratch.tables[(index + 1) % 2]);
    TilePrefetcher ahead = prefetcher(next);
    // The prefetcher may need more steps than the transposes give it. They are counted in 256ths.
    const std::int64_t rate = ceil_div(256 * ahead.steps(), tile.column_end - tile.column_begin);
    std::int64_t owed = 0;
    ColumnWalk walk(plan, tile);
    for (std::int64_t column = tile.column_begin, count = 0; column < tile.column_end;
         column += count) {
      count = std::min(tile.column_end - column,
                       plan.panel_columns - (column == 0 ? plan.panel_skew : 0));
      const std::int64_t first = std::min(column, plan.columns.size - line);
      const std::int64_t columns = std::max(line, column + count - first);
      owed += count * rate - 256 * fill(kernel, plan, tile, first, columns, buffer, ahead, behind);
      std::byte* const filled = buffer + (column - first) * stride - tile.skipped * plan.width;
      if (plan.keeps) exchange_kept(plan, tile, filled, count, scratch.kept + column * kCacheLine);
      if (plan.dense) copy_line(filled - kCacheLine, end_of_last - kCacheLine);
      end_of_last = filled + count * stride;
      for (; owed > 0; owed -= 256) ahead.step();
      behind.finish();
      list_pieces(plan, walk, filled, column, count, scratch.list);
      behind.start(scratch.list);
      std::swap(buffer, other);
    }
  }
  behind.finish();
}

// Elements of a cache line or more go straight to the output. A line that two of them share is put
// together on the stack, and waits there until those stores are complete.
HWY_NOINLINE void move_runs(const BandPlan& plan, std::int64_t begin, std::int64_t end,
                            const Scratch& scratch) {
  struct SharedLine {
    alignas(kCacheLine) std::array<std::byte, 2 * kCacheLine> bytes;
    std::byte* to = nullptr;
    std::int64_t skip = 0;
  };
  std::array<SharedLine, 4> waiting;
  std::size_t turn = 0;
  const auto write = [](const SharedLine& line) HWY_ATTR {
    if (line.to != nullptr) stream_line(line.to, &line.bytes[line.skip]);
  };
  const std::int64_t width = plan.width;
  const std::int64_t shift = plan.successor_axis < 0 ? 0 : plan.successor_stride;
  BandTile next = plan.tile_at(begin, begin, scratch.tables[begin % 2]);
  for (std::int64_t index = begin; index < end; ++index) {
    const BandTile tile = next;
    if (index + 1 < end) next = plan.tile_at(index + 1, begin, scratch.tables[(index + 1) % 2]);
    TilePrefetcher ahead(plan, next, next.bytes / width, scratch.spare);
    const std::int64_t pace = (tile.column_end - tile.column_begin) * tile.bytes / ahead.steps();
    const std::int64_t rows = tile.bytes / width;
    std::int64_t moved = 0;
    const auto count_line = [&]() HWY_ATTR __attribute__((always_inline)) {
      moved += kCacheLine;
      if (moved < pace) return;
      moved -= pace;
      ahead.step();
    };
    ColumnWalk walk(plan, tile);
    for (std::int64_t at = tile.column_begin * width; at < tile.column_end * width;
         at += width, walk.advance(1)) {
      // Of the row after the next tile's band, only the start of each element is needed.
      const std::int64_t coming = at + (next.column_begin - tile.column_begin) * width;
      prefetch(next.rows[next.own + next.borrowed - 1], coming);
      prefetch(next.rows[next.own + next.borrowed - 1], coming + kCacheLine - 1);
      std::byte* to = tile.to + walk.offset;
      if (walk.heads(1) > 0) std::memcpy(to, tile.rows[0] + at, bytes_to_line_start(to));
      for (std::int64_t row = 0; row < rows; ++row, to += width) {
        const std::byte* const from = tile.rows[row] + at;
        std::int64_t done = bytes_to_line_start(to);
        for (; done + kCacheLine <= width; done += kCacheLine) {
          count_line();
          stream_line(to + done, from + done);
        }
        if (done == width) continue;
        if (row + 1 == rows && walk.tails(1) > 0) {
          std::memcpy(to + done, from + done, width - done);
          continue;
        }
        count_line();
        SharedLine& line = waiting[turn++ % waiting.size()];
        write(line);
        copy_line(line.bytes.data(), from + width - kCacheLine);
        copy_line(&line.bytes[kCacheLine],
                  tile.rows[row + 1] + at + (row + 1 == tile.own ? shift : 0));
        line.to = to + done;
        line.skip = done + kCacheLine - width;
      }
    }
  }
  for (const SharedLine& line : waiting) write(line);
}

}  // namespace

void move_bands(const BandPlan& plan, Sharing sharing) {
  std::vector<Scratch> scratch;
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    scratch.clear();
    for (int i = 0; i < sharing.threads; ++i) scratch.emplace_back(plan, layout);
  });
  sharing.run(plan.tiles, [&](std::int64_t begin, std::int64_t end, int worker) HWY_ATTR {
    (plan.width < kCacheLine ? move_panels : move_runs)(plan, begin, end, scratch[worker]);
    finish_streaming();
  });
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void lanewise::detail::run_plan(Isa isa, const BandPlan& plan, Sharing sharing) {
  LANEWISE_DISPATCH(isa, move_bands)(plan, sharing);
}
#endif
