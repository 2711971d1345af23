// These two streams run beside a transpose, four cache lines at each step: one brings in the next
// tile, and the other writes out the panel before. Streaming stores hold up all later stores, so
// both keep little state, which then stays in registers.
// Only bands.cpp includes this file, once for each target, so it needs no guard.

#include "simd/vectors-inl.h"
#include "tensor_ops/permute/band_plan.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

inline constexpr std::int64_t kStepBytes = 4 * kCacheLine;

// Memory delivers four rows side by side faster than one after another. After the end of the tile,
// this repeats its last rows.
struct TilePrefetcher {
  // Takes the first `count` rows. If they are one run, `spare` receives four pointers into it.
  HWY_INLINE TilePrefetcher(const BandPlan& plan, const BandTile& tile, std::int64_t count,
                            const std::byte** spare)
      : rows(tile.rows),
        last_rows(rows + (count - 1) / 4 * 4),
        begin(tile.column_begin * plan.width),
        last(tile.column_end * plan.width - 1),
        at(begin) {
    if (plan.rows.rank == 1 && plan.rows.axes[0].from == last + 1 - begin) {
      for (int i = 0; i < 4; ++i) spare[i] = rows[0] + i * kCacheLine;
      rows = last_rows = spare;
      last = count * (last + 1);
      stride = kStepBytes;
    }
  }

  HWY_INLINE std::int64_t steps() const {
    return ((last_rows - rows) / 4 + 1) * (ceil_div(last - begin, stride) + 1);
  }

  HWY_INLINE void step() {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) prefetch(rows[i], at);
    if (at == last) {
      rows = std::min(rows + 4, last_rows);
      at = begin;
    } else {
      at = std::min(at + stride, last);
    }
  }

  const std::byte* const* rows;
  const std::byte* const* last_rows;
  std::int64_t begin;
  std::int64_t last;
  std::int64_t at;
  std::int64_t stride = kCacheLine;
};

// Counts through the columns of a tile, and says which of them have neighbours in the output.
struct ColumnWalk : Odometer<&Axis::to> {
  HWY_INLINE ColumnWalk(const BandPlan& plan, const BandTile& walked)
      : Odometer(plan.columns, walked.column_begin), axis(plan.successor_axis), tile(walked) {}

  // These count, among the next `run` columns along the innermost axis, the first ones that have no
  // predecessor and the last ones that have no successor. Their partial lines are written apart.
  HWY_INLINE std::int64_t heads(std::int64_t run) const {
    if (!tile.top || (axis < 0 ? tile.has_predecessor : digits[axis] > 0)) return 0;
    return axis == 0 ? 1 : run;
  }
  HWY_INLINE std::int64_t tails(std::int64_t run) const {
    if (tile.rest - tile.bytes >= kCacheLine) return 0;
    if (axis == 0) return run == left_in_innermost() ? 1 : 0;
    return (axis < 0 ? tile.has_successor : digits[axis] + 1 < joined.axes[axis].length) ? 0 : run;
  }

  int axis;
  const BandTile& tile;
};

// Describes equally spaced pieces of a buffer. Each writes the lines of the output that start in
// it.
struct Pieces {
  std::byte* to;
  const std::byte* from;
  std::int64_t count;
  std::int64_t bytes;
  std::int64_t to_stride;
  std::int64_t from_stride;
  bool stream;
  bool usual = stream && bytes == kStepBytes;
};

// Lists the next `count` columns of the walk, which start at `from` in a buffer, and writes their
// partial lines. The list ends with a count of 0.
HWY_INLINE void list_pieces(const BandPlan& plan, ColumnWalk& walk, const std::byte* from,
                            std::int64_t column, std::int64_t count, Pieces* list) {
  const std::int64_t bytes = walk.tile.bytes;
  const std::int64_t rest = walk.tile.rest;
  const std::int64_t to_stride = plan.columns.axes[0].to;
  const std::int64_t stride = plan.buffer_stride;
  const auto add = [&](const Pieces& pieces) {
    if (pieces.count > 0) *list++ = pieces;
  };
  const bool ends_tile = column + count == walk.tile.column_end;
  for (std::int64_t run = 0; count > 0; count -= run, from += run * stride, walk.advance(run)) {
    run = std::min(count, walk.left_in_innermost());
    std::byte* const to = walk.tile.to + walk.offset;
    const std::int64_t tails = walk.tails(run);
    if (plan.dense) {  // The panel before has left its last line in front of this one.
      const bool starts = column == walk.tile.column_begin || walk.heads(run) > 0;
      const std::int64_t begin = starts ? bytes_to_line_start(to) : -offset_in_line(to);
      const std::int64_t end = run * bytes - offset_in_line(to + run * bytes);
      const std::int64_t odd = (end - begin) % kStepBytes;
      if (starts) std::memcpy(to, from, begin);
      if (ends_tile || tails > 0) std::memcpy(to + end, from + end, run * bytes - end);
      add({to + begin, from + begin, (end - begin) / kStepBytes, kStepBytes, kStepBytes, kStepBytes,
           plan.stream});
      add({to + end - odd, from + end - odd, odd != 0, odd, 0, 0, plan.stream});
      continue;
    }
    const std::int64_t whole = run - tails;
    for (std::int64_t i = walk.heads(run); i-- > 0;) {
      std::memcpy(to + i * to_stride, from + i * stride, bytes_to_line_start(to + i * to_stride));
    }
    for (std::int64_t i = whole; i < run; ++i) {
      const std::int64_t at = rest - offset_in_line(to + i * to_stride + rest);
      if (at < bytes) std::memcpy(to + i * to_stride + at, from + i * stride + at, rest - at);
    }
    add({to, from, whole, bytes, to_stride, stride, plan.stream});
    if (tails == 0) continue;
    add({to + whole * to_stride, from + whole * stride, tails, rest - (kCacheLine - 1), to_stride,
         stride, plan.stream});
  }
  list->count = 0;
}

class PieceWriter {
 public:
  HWY_INLINE void start(const Pieces* list) {
    pieces_ = list;
    to_ = list->to;
    from_ = list->from;
    left_ = list->count;
  }

  HWY_INLINE void step() {
    if (left_ == 0) return;
    if (pieces_->usual) [[likely]] {
      const std::int64_t skip = bytes_to_line_start(to_);
#pragma GCC unroll 4
      for (int at = 0; at < kStepBytes; at += kCacheLine) {
        stream_line(to_ + skip + at, from_ + skip + at);
      }
      return next();
    }
    for (std::int64_t done = 0; done < kStepBytes - kCacheLine && left_ > 0;) done += write();
  }

  HWY_INLINE void finish() {
    while (left_ > 0) write();
  }

 private:
  HWY_INLINE std::int64_t write() {
    const std::int64_t bytes = pieces_->bytes;
    std::int64_t at = bytes_to_line_start(to_);
    if (pieces_->stream) {
      for (; at < bytes; at += kCacheLine) stream_line(to_ + at, from_ + at);
    } else {
      for (; at < bytes; at += kCacheLine) copy_line(to_ + at, from_ + at);
    }
    next();
    return bytes;
  }

  HWY_INLINE void next() {
    if (--left_ == 0) return start(pieces_ + 1);
    to_ += pieces_->to_stride;
    from_ += pieces_->from_stride;
  }

  const Pieces* pieces_ = nullptr;
  std::byte* to_ = nullptr;
  const std::byte* from_ = nullptr;
  std::int64_t left_ = 0;
};

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
