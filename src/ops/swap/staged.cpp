// Transposes large matrices on processors that read memory at full speed only in runs of several KB
// and from a few rows at a time. A band of the input is copied, in memory order, into a staging
// buffer that stays in L2 or L3. Meanwhile the previous band is transposed from the other staging
// buffer into L1, and streamed out from there. One core keeps memory busy only if it never stops
// reading, so these steps alternate every one to four cache lines.

#include <utility>

#include "ops/swap/kernels.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/swap/staged.cpp"
#include <hwy/foreach_target.h>

#include "ops/swap/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2  // The planner chooses this method for no other instruction set.
namespace {

// The staging buffer holds a band as panels. A panel has one cache line of each row, so the
// transpose reads the buffer from start to end. Narrow elements of kGroup rows are interleaved as
// they are staged, and the transpose moves each such group as one wider element.
template <class E>
class Pipeline {
 public:
  Pipeline(const SwapPlan& plan, std::byte* scratch)
      : plan_(plan),
        from_stride_(plan.whole.from_strides.row),
        to_stride_(plan.whole.to_strides.column),
        run_bytes_(plan.tile.column * kWidth),
        last_line_(plan.whole.size.column * kWidth - kCacheLine),
        scratch_(scratch) {}

  HWY_NOINLINE void run(std::int64_t begin, std::int64_t end) {
    std::byte* staged = scratch_;
    std::byte* spare = scratch_ + plan_.buffer_bytes;
    std::byte* const carries = spare + plan_.buffer_bytes;
    StagedBand band = plan_.band_at(begin, begin, end);
    Reader first = reader_for(band, staged);
    for (std::int64_t i = 0; i < run_bytes_ / kCacheLine * kRows / kGroup; ++i) stage(first);
    for (std::int64_t index = begin; index < end; ++index) {
      // The last band is staged a second time, which costs less than a test in the inner loop.
      const StagedBand next = plan_.band_at(std::min(index + 1, end - 1), begin, end);
      move_band(band, staged, carries + band.strip_column * kCacheLine, reader_for(next, spare));
      band = next;
      std::swap(staged, spare);
    }
    write_slowly(pending_, buffer(1 - filling_));
  }

 private:
  static constexpr int kWidth = E::kWidth;
  static constexpr int kGroup = kWidth < 4 ? 4 : kWidth == 4 ? 2 : 1;
  using Wide = Element<kWidth * kGroup>;
  static constexpr std::int64_t kRows = kStagedBandBytes / kWidth;
  static constexpr std::int64_t kPanelBytes = staged_panel_bytes(kWidth);
  static constexpr std::int64_t kGroupBytes = kGroup * kCacheLine;
  // A step transposes this many columns. It has kParts parts, each one vector of output high.
  static constexpr int kColumns = kCacheLine / Wide::kWidth;
  static constexpr int kParts = kStagedBandBytes / kVectorBytes;
  static constexpr int kPartLines = kVectorBytes / Wide::kWidth;
  // In L1, each column follows a line that receives its carry.
  static constexpr std::int64_t kStride = kCacheLine + kStagedBandBytes;
  static constexpr std::int64_t kLead = 32 * kCacheLine;  // Prefetches are this far ahead.
  static_assert(kPartLines % kGroup == 0);

  // The position of the staging within a band.
  struct Reader {
    const std::byte* row;
    std::byte* slot;  // This is the place of `row` in the first panel.
    std::byte* to;
    std::int64_t at;  // This and `end` count bytes from the start of the row.
    std::int64_t end;
  };

  // The columns of one step, on their way from L1 to the output.
  struct Step {
    std::byte* to = nullptr;
    std::int64_t first_column = kColumns;  // An overlapping step has written the earlier ones.
    std::int64_t skip = 0;                 // An overlapping band has written this many bytes.
    bool first = false;
    bool last = false;
  };

  Reader reader_for(const StagedBand& band, std::byte* staged) const {
    return {band.from, staged, staged, band.start, band.start + run_bytes_};
  }

  std::byte* buffer(int which) { return buffers_[which].data() + kCacheLine; }

  // Stages one cache line of each row in a group.
  HWY_INLINE void stage(Reader& reader) const {
    const hn::Repartition<Lane<kWidth>, Bytes<kVectorBytes>> d;
    const std::int64_t from_stride = from_stride_;
    const std::int64_t run_bytes = run_bytes_;
    const std::byte* from = reader.row + std::min(reader.at, last_line_);
    std::int64_t ahead = reader.at + kLead / kGroup;
    if (ahead >= reader.end) ahead += kGroup * from_stride - run_bytes;
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      prefetch(reader.row, ahead + i * from_stride);
      // A store that missed L1 would hold up the streaming stores behind it.
      prefetch(reader.to, 4 * kPanelBytes + i * kCacheLine);
    }
#pragma GCC unroll 2
    for (int at = 0; at < kCacheLine; at += kVectorBytes) {
      hn::Vec<decltype(d)> rows[kGroup];
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        rows[i] = finish<E>(d, load_vector(d, from + i * from_stride + at));
      }
      interleave<kGroup>(d, rows);
#pragma GCC unroll 4
      for (int i = 0; i < kGroup; ++i) {
        store_vector(rows[i], d, reader.to + at * kGroup + i * kVectorBytes);
      }
    }
    reader.at += kCacheLine;
    reader.to += kPanelBytes;
    if (reader.at == reader.end) {
      reader.row += kGroup * from_stride;
      reader.to = reader.slot += kGroupBytes;
      reader.at -= run_bytes;
    }
  }

  // Returns where a staged group has its nth 16 bytes of columns. Interleaving works within each 16
  // bytes of a vector, so they are not in order.
  static constexpr std::int64_t piece_offset(std::uint64_t n) {
    return static_cast<std::int64_t>((n / kGroup / 2 * kGroup + n % kGroup) * kVectorBytes +
                                     n / kGroup % 2 * 16);
  }

  static HWY_INLINE std::int64_t offset_in_line(const std::byte* address) {
    return reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
  }

  // A column's partial last line is left for the next band, unless this is the last one.
  HWY_NOINLINE void write_slowly(const Step& step, const std::byte* from) const {
    for (std::int64_t i = step.first_column; i < kColumns; ++i) {
      std::byte* to = step.to + i * to_stride_;
      const std::int64_t begin =
          step.first ? step.skip : step.skip - offset_in_line(to + step.skip);
      const std::int64_t end = kStagedBandBytes - (step.last ? 0 : offset_in_line(to));
      if (begin < end) stream_copy(to + begin, from + i * kStride + begin, end - begin);
    }
  }

  // Transposes a step into `to` and stages as many lines. With kWrite it also writes the pending
  // step, which must be whole and have a band above and below it.
  template <bool kWrite>
  HWY_INLINE void run_step(const std::byte* panel, int step, std::byte* to, Reader& reader,
                           const std::byte* pending) const {
    constexpr int kSlices = kPartLines / kGroup;
    constexpr int kPieceColumns = 16 / Wide::kWidth;
    const std::int64_t to_stride = to_stride_;
    const std::byte* pieces = panel + piece_offset(4 * step);
    std::int64_t next_panel = kPanelBytes + step * kParts * kPartLines * kCacheLine;
    std::byte* column = pending_.to;
    // A round writes a whole number of columns.
    constexpr int kRoundParts = std::max<int>(1, kStagedBandBytes / kCacheLine / kPartLines);
#pragma GCC unroll 1
    for (int round = 0; round < kParts / kRoundParts; ++round) {
#pragma GCC unroll 4
      for (int slice = 0; slice < kRoundParts * kSlices; ++slice) {
        stage(reader);
#pragma GCC unroll 4
        for (int i = 0; kGroup > 1 && i < kGroup; ++i) {
          prefetch(panel, std::exchange(next_panel, next_panel + kCacheLine));
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4 / kSlices; ++i) {
          const int piece = slice % kSlices * (4 / kSlices) + i;
          const int part = round * kRoundParts + slice / kSlices;
          transpose_in_registers<Wide, kVectorBytes>(
              pieces + part * kPartLines * kGroupBytes + piece_offset(piece), kGroupBytes,
              to + piece * kPieceColumns * kStride + part * kVectorBytes, kStride);
        }
#pragma GCC unroll 4
        for (int i = 0; kWrite && i < kGroup; ++i) {
          const std::int64_t at = (slice * kGroup + i) * kCacheLine % kStagedBandBytes;
          const std::int64_t back = offset_in_line(column);
          stream_line(column - back + at, pending - back + at);
          if (at + kCacheLine == kStagedBandBytes) {
            column += to_stride;
            pending += kStride;
          }
        }
      }
    }
  }

  // Writing part of a cache line would make the CPU read it first. So where columns start within a
  // line, their last 64 bytes wait in `carry`, and are put in front of the next band's.
  HWY_INLINE void exchange_carries(const Step& step, std::byte* to, std::byte* carry) const {
#pragma GCC unroll 4
    for (int i = 0; i < kColumns; ++i) {
      prefetch(carry, (kColumns + i) * kCacheLine);
      copy_line(to + i * kStride + step.skip - kCacheLine, carry + i * kCacheLine);
      copy_line(carry + i * kCacheLine, to + i * kStride + kStagedBandBytes - kCacheLine);
    }
  }

  HWY_INLINE void move_band(const StagedBand& band, const std::byte* panel, std::byte* carry,
                            Reader reader) {
    for (std::int64_t at = band.start; at < band.start + run_bytes_;
         at += kCacheLine, panel += kPanelBytes) {
#pragma GCC unroll 1
      for (int step = 0; step < kGroup; ++step, carry += kColumns * kCacheLine) {
        const std::int64_t column = std::min(at, last_line_) / kWidth + step * kColumns;
        const Step now{band.to + column * to_stride_,
                       std::max<std::int64_t>(at / kWidth - column, 0), band.skip, band.first,
                       band.last};
        std::byte* const to = buffer(filling_);
        std::byte* const pending = buffer(filling_ ^= 1);
        if (now.first || now.last) prefetch_partial_lines(now);
        if (pending_.first || pending_.last || (pending_.first_column | pending_.skip) != 0) {
          run_step<false>(panel, step, to, reader, pending);
          write_slowly(pending_, pending);
        } else {
          run_step<true>(panel, step, to, reader, pending);
        }
        if (plan_.carries) exchange_carries(now, to, carry);
        pending_ = now;
      }
    }
  }

  // Partial lines take ordinary stores, each of which would otherwise wait for memory.
  void prefetch_partial_lines(const Step& step) const {
    for (std::int64_t i = step.first_column; i < kColumns; ++i) {
      const std::byte* to = step.to + i * to_stride_;
      if (step.first && offset_in_line(to + step.skip) != 0) prefetch(to, step.skip);
      if (step.last && offset_in_line(to) != 0) prefetch(to, kStagedBandBytes);
    }
  }

  const SwapPlan& plan_;
  const std::int64_t from_stride_;
  const std::int64_t to_stride_;
  const std::int64_t run_bytes_;
  const std::int64_t last_line_;  // The last panel starts here, and overlaps the one before it.
  std::byte* const scratch_;
  Step pending_;
  int filling_ = 0;
  alignas(kCacheLine) std::array<std::array<std::byte, kColumns * kStride>, 2> buffers_{};
};

template <class E>
void run_bands(const SwapPlan& plan, std::int64_t begin, std::int64_t end, std::byte* scratch) {
  Pipeline<E>(plan, scratch).run(begin, end);
}

}  // namespace

void run_staged(TransposeKernel /*transpose*/, const SwapPlan& plan, std::int64_t begin,
                std::int64_t end, std::byte* scratch) {
  const auto run =
      for_element(plan.width, plan.conjugate, []<class E>(E) { return &run_bands<E>; });
  run(plan, begin, end, scratch);
  finish_streaming();
}
#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

StreamKernel staged_kernel() { return HWY_CHOOSE_AVX2(run_staged); }

}  // namespace lanewise::detail
#endif
