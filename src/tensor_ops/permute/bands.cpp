// Moves the tiles of a BandPlan. One core keeps memory busy only if it never stops reading, so
// three things alternate every few cache lines: a panel is transposed into a buffer in L1, the
// panel before is written out of a second buffer, and the next tile is prefetched.

#include <utility>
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
template <bool kUsual, class Mover>
std::int64_t transpose_rectangle(const BandPlan& plan, const Rectangle& rectangle,
                                 TilePrefetcher& prefetcher, PieceWriter& writer) {
  const Mover mover(plan.width);
  // No store can alias copies, so they stay in registers.
  TilePrefetcher ahead = prefetcher;
  PieceWriter behind = writer;
  const auto step = [&]() HWY_ATTR __attribute__((always_inline)) {
    behind.step();
    ahead.step();
  };
  const std::int64_t stride = kUsual ? kUsualStride : plan.buffer_stride;
  const std::int64_t line = plan.line_columns;
  const Rows last = rectangle.rows + rectangle.count - Mover::kRows;
  std::int64_t lines = 0;
  for (std::int64_t done = 0; done < rectangle.columns; done += line, ++lines) {
    const std::int64_t column = std::min(done, rectangle.columns - line);
    const std::int64_t at = (rectangle.first_column + column) * mover.width;
    std::byte* to = rectangle.to + column * stride;
    for (Rows rows = rectangle.rows;;) {
      mover.move(rows, at, line, to, stride, step);
      if (rows == last) break;
      const std::int64_t advance = std::min<std::int64_t>(Mover::kRows, last - rows);
      rows += advance;
      to += advance * mover.width;
    }
  }
  prefetcher.rows = ahead.rows;
  prefetcher.at = ahead.at;
  writer = behind;
  return lines * round_up(rectangle.count, Mover::kRows) / 4;
}

template <class Mover>
void copy_column(const BandPlan& plan, const Rectangle& column) {
  const Mover mover(plan.width);
  const auto [rows, count, index, one, to] = column;
  for (std::int64_t row = 0; row < count; ++row) {
    mover.copy(to + row * mover.width, rows[row] + index * mover.width);
  }
}

struct Kernels {
  decltype(&transpose_rectangle<false, AnyWidth<4>>) transpose = nullptr;
  void (*copy)(const BandPlan&, const Rectangle&) = nullptr;
  int rows = 0;
};

template <class Mover>
Kernels kernels_of(const BandPlan& plan) {
  constexpr bool kGains = Mover::kInVectors;
  return {plan.buffer_stride == kUsualStride ? transpose_rectangle<kGains, Mover>
                                             : transpose_rectangle<false, Mover>,
          copy_column<Mover>, Mover::kRows};
}

Kernels choose_kernels(const BandPlan& plan) {
  const std::int64_t width = plan.width;
  const Kernels words =
      for_element(width, plan.conjugate, [&]<class E>(E) { return kernels_of<Words<E>>(plan); });
  if (words.rows > 0) return words;
#if LANEWISE_PORTABLE
  if (width == 3) return kernels_of<AnyWidth<2>>(plan);
#else
  if (width == 3) return kernels_of<Triples<3>>(plan);
  if (width == 6) return kernels_of<Triples<6>>(plan);
  if (width == 12) return kernels_of<Triples<12>>(plan);
#endif
  if (width <= 8) return kernels_of<AnyWidth<4>>(plan);
  if (width <= 16) return kernels_of<AnyWidth<8>>(plan);
  return width <= 32 ? kernels_of<AnyWidth<16>>(plan) : kernels_of<AnyWidth<32>>(plan);
}

// Fills a buffer with the rows of a panel that the tile reads, and returns the number of steps.
HWY_INLINE std::int64_t fill(const Kernels& kernels, const BandPlan& plan, const BandTile& tile,
                             std::int64_t first, std::int64_t columns, std::byte* buffer,
                             TilePrefetcher& ahead, PieceWriter& behind) {
  const std::int64_t width = plan.width;
  const std::int64_t stride = plan.buffer_stride;
  const std::int64_t steps =
      kernels.transpose(plan, {tile.rows, tile.own, first, columns, buffer}, ahead, behind);
  if (tile.borrowed == 0) return steps;

  const std::int64_t shift = plan.successor_axis < 0 ? 0 : plan.successor_stride / width;
  const std::int64_t followed = std::min(columns, plan.columns.size - first - shift);
  if (followed <= 0) return steps;
  if (plan.dense) {  // Only the last column's successor is not yet in the buffer.
    if (followed == columns)
      kernels.copy(plan, {tile.rows, tile.borrowed, first + columns, 1, buffer + columns * stride});
    return steps;
  }
  // Less than a line of successors is moved with the columns before them, into the room in front.
  const std::int64_t back = std::max<std::int64_t>(0, plan.line_columns - followed);
  const Rectangle successors{tile.rows + tile.own, round_up(tile.borrowed, kernels.rows),
                             first + shift - back, followed + back,
                             buffer - back * stride + tile.own * width};
  return steps + kernels.transpose(plan, successors, ahead, behind);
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
  const Kernels kernels = choose_kernels(plan);
  const std::int64_t line = plan.line_columns;
  const std::int64_t stride = plan.buffer_stride;
  std::byte* buffer = scratch.buffers[0] + line * stride;
  std::byte* other = scratch.buffers[1] + line * stride;
  const auto prefetcher = [&](const BandTile& tile) HWY_ATTR {
    const bool borrows = !plan.dense && plan.successor_axis < 0;
    return TilePrefetcher(plan, tile, tile.own + (borrows ? tile.borrowed : 0), scratch.spare);
  };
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
      owed += count * rate - 256 * fill(kernels, plan, tile, first, columns, buffer, ahead, behind);
      std::byte* const filled = buffer + (column - first) * stride - tile.skipped * plan.width;
      if (plan.keeps) exchange_kept(plan, tile, filled, count, scratch.kept + column * kCacheLine);
      for (; owed > 0; owed -= 256) ahead.step();
      behind.finish();
      list_pieces(plan, walk, filled, count, scratch.list);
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
namespace lanewise::detail {

BandsKernel bands_kernel(Isa isa) { return LANEWISE_DISPATCH(isa, move_bands); }

}  // namespace lanewise::detail
#endif
