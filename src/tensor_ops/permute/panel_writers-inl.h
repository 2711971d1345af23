// The `panels` method streams each transposed panel to the output through one of these writers. For
// each panel it calls prepare(), then advance() once for every slice, and then accept(). So the
// slices of one panel write the panel before it.

#if defined(LANEWISE_OPS_SWAP_PANEL_WRITERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_OPS_SWAP_PANEL_WRITERS_INL_H_
#undef LANEWISE_OPS_SWAP_PANEL_WRITERS_INL_H_
#else
#define LANEWISE_OPS_SWAP_PANEL_WRITERS_INL_H_
#endif

#include "simd/vectors-inl.h"
#include "tensor_ops/permute/plan.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// A slice of the work prefetches, transposes and writes this many cache lines.
inline constexpr int kSliceLines = 4;

HWY_INLINE std::int64_t offset_in_line(const std::byte* address) {
  return reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
}

// A transposed panel waits in its buffer. Its columns before `first_column` belong to an earlier
// panel, which it overlaps.
struct Panel {
  std::byte* from;
  std::byte* to;
  std::int64_t first_column;
  std::byte* carry;
};

// Writes each column of a panel as a run of its own.
template <int kWidth>
class ColumnWriter {
 public:
  explicit ColumnWriter(const SwapPlan& plan)
      : to_stride_(plan.whole.to_strides.column), carries_(plan.carries) {}

  static constexpr std::int64_t rows() { return kBytes / kWidth; }
  // In the buffer, each column follows a line that receives its carry.
  static constexpr std::int64_t stride() { return kCacheLine + kBytes; }

  // Partial lines take ordinary stores, each of which would otherwise wait for memory.
  HWY_INLINE void prepare(const PanelBand& band, const Panel& panel) const {
    if (!band.first && !band.last) return;
    for (int i = 0; i < kColumns; ++i) {
      const std::byte* to = panel.to + i * to_stride_;
      if (band.first && offset_in_line(to + band.skip) != 0) prefetch(to, band.skip);
      if (band.last && offset_in_line(to) != 0) prefetch(to, kBytes);
    }
  }

  HWY_INLINE void accept(const PanelBand& band, const Panel& panel) {
    // Writing part of a cache line would make the CPU read it first. So where columns start within
    // a line, their last 64 bytes wait in `carry`, and are put in front of the next band's.
    for (int i = 0; carries_ && i < kColumns; ++i) {
      prefetch(panel.carry, (kColumns + i) * kCacheLine);
      copy_line(panel.from + i * stride() + band.skip - kCacheLine, panel.carry + i * kCacheLine);
      copy_line(panel.carry + i * kCacheLine, panel.from + i * stride() + kBytes - kCacheLine);
    }
    from_ = panel.from + panel.first_column * stride();
    to_ = panel.to + panel.first_column * to_stride_;
    columns_left_ = kColumns - panel.first_column;
    // A band whose columns start on cache lines has no partial ones, even at an edge.
    const bool partial = carries_ || offset_in_line(band.to) != 0;
    edge_ = band.skip != 0 || (partial && (band.first || band.last)) ? &band : nullptr;
  }

  HWY_INLINE void advance() {
    if (columns_left_ == 0) return;
    if (edge_ != nullptr) {
      write_edge(*edge_, from_, to_);
    } else {
      const std::int64_t back = offset_in_line(to_);
#pragma GCC unroll 4
      for (std::int64_t at = 0; at < kBytes; at += kCacheLine) {
        stream_line(to_ - back + at, from_ - back + at);
      }
    }
    from_ += stride();
    if (--columns_left_ > 0) to_ += to_stride_;
  }

  HWY_INLINE void finish() {
    while (columns_left_ > 0) advance();
  }

 private:
  static constexpr std::int64_t kBytes = kPanelColumnBytes;
  static_assert(kBytes == kSliceLines * kCacheLine, "A slice writes one column.");
  static constexpr std::int64_t kColumns = kCacheLine / kWidth;

  // A column's partial last line is left for the next band, unless this is the last one.
  static HWY_NOINLINE void write_edge(const PanelBand& band, const std::byte* from, std::byte* to) {
    const std::int64_t begin = band.skip - (band.first ? 0 : offset_in_line(to + band.skip));
    const std::int64_t end = kBytes - (band.last ? 0 : offset_in_line(to));
    if (begin < end) stream_copy(to + begin, from + begin, end - begin);
  }

  std::int64_t to_stride_;
  bool carries_;
  const std::byte* from_ = nullptr;
  std::byte* to_ = nullptr;
  std::int64_t columns_left_ = 0;
  const PanelBand* edge_ = nullptr;
};

// Writes panels whose columns follow each other in the output, because a band has all the rows.
template <int kWidth>
class DenseWriter {
 public:
  explicit DenseWriter(const SwapPlan& plan) : rows_(plan.tile.row) {}

  std::int64_t rows() const { return rows_; }
  std::int64_t stride() const { return rows_ * kWidth; }

  void prepare(const PanelBand& /*band*/, const Panel& /*panel*/) const {}

  // The previous panel has less than a cache line left, which goes in front of this one if it can.
  HWY_INLINE void accept(const PanelBand& /*band*/, const Panel& panel) {
    const std::int64_t skipped = panel.first_column * stride();
    if (to_ != nullptr && to_ + left_ == panel.to + skipped) {
      copy_line(panel.from + skipped - kCacheLine, from_ + left_ - kCacheLine);
    } else {
      finish();
      to_ = panel.to + skipped;
    }
    from_ = panel.from + skipped - left_;
    left_ += rows_ * kCacheLine - skipped;
    write_plainly(std::min(left_, bytes_to_line_start(to_)));
  }

  HWY_INLINE void advance() {
#pragma GCC unroll 4
    for (int i = 0; i < kSliceLines; ++i) {
      if (left_ < kCacheLine) return;
      stream_line(to_, from_);
      skip(kCacheLine);
    }
  }

  HWY_INLINE void finish() {
    while (left_ >= kCacheLine) advance();
    write_plainly(left_);
  }

 private:
  HWY_INLINE void skip(std::int64_t bytes) {
    from_ += bytes;
    to_ += bytes;
    left_ -= bytes;
  }

  HWY_INLINE void write_plainly(std::int64_t bytes) {
    if (bytes == 0) return;
    std::memcpy(to_, from_, bytes);
    skip(bytes);
  }

  std::int64_t rows_;
  const std::byte* from_ = nullptr;
  std::byte* to_ = nullptr;
  std::int64_t left_ = 0;
};

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
