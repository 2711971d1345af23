// Transposes large matrices on processors that read memory at full speed only in runs of several KB
// and from a few rows at a time. A band of the input is copied, in memory order, into a staging
// buffer that stays in L2 or L3. Meanwhile the previous band is transposed from the other staging
// buffer into L1, and streamed out from there. One core keeps memory busy only if it never stops
// reading, so these steps alternate every one to four cache lines.

#include <array>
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

// Narrow elements of kGroup rows are interleaved as they are staged, and the transpose moves each
// such group as one wider element. The staging buffer holds a band as panels. A panel has one cache
// line for each group of rows, and a step transposes one panel, so the steps read the buffer from
// start to end.
template <class E>
class Pipeline {
 public:
  Pipeline(const SwapPlan& plan, std::byte* scratch)
      : plan_(plan),
        from_stride_(plan.whole.from_strides.row),
        to_stride_(plan.whole.to_strides.column),
        run_bytes_(plan.tile.column * kWidth),
        lead_(std::min<std::int64_t>(kLead / kGroup, run_bytes_ - kCacheLine)),
        last_line_(plan.whole.size.column * kWidth - kCacheLine),
        scratch_(scratch) {}

  HWY_NOINLINE void run(std::int64_t begin, std::int64_t end) {
    std::byte* staged = scratch_;
    std::byte* spare = scratch_ + plan_.buffer_bytes;
    std::byte* const carries = spare + plan_.buffer_bytes;
    const auto band_at = [&](std::int64_t index) {
      return plan_.band_at(std::min(index, end - 1), begin, end);
    };
    StagedBand band = band_at(begin);
    StagedBand next = band_at(begin + 1);
    Reader first = reader_for(band, next, staged);
    for (std::int64_t i = 0; i < run_bytes_ / kCacheLine * kRows / kGroup; ++i) stage(first);
    for (std::int64_t index = begin; index < end; ++index) {
      const StagedBand later = band_at(index + 2);
      move_band(band, staged, carries + band.strip_column * kCacheLine,
                reader_for(next, later, spare), index + 1 < end);
      band = std::exchange(next, later);
      std::swap(staged, spare);
    }
    for (int i = 0; i < kColumns; ++i) write_edge(i, buffer(1 - filling_) + i * kStride);
  }

 private:
  static constexpr int kWidth = E::kWidth;
  static constexpr int kGroup = staged_group(kWidth);
  using Wide = Element<kWidth * kGroup>;
  static constexpr std::int64_t kRows = kStagedBandBytes / kWidth;
  static constexpr std::int64_t kPanelBytes = staged_panel_bytes(kWidth);
  // A step transposes this many columns. It has kParts parts, each one vector of output high.
  static constexpr int kColumns = kCacheLine / Wide::kWidth;
  static constexpr int kParts = kStagedBandBytes / kVectorBytes;
  static constexpr int kPartLines = kVectorBytes / Wide::kWidth;
  // In L1, each column follows a line that receives its carry.
  static constexpr std::int64_t kStride = kCacheLine + kStagedBandBytes;
  static constexpr std::int64_t kLead = 48 * kCacheLine;  // This much input is on its way.
  static_assert(kPartLines % kGroup == 0);

  static constexpr int kGap = kGroup == 4 ? kColumns / 2 : 0;  // See column_of().

  // This is how far the staging of a band has come.
  struct Reader {
    const std::byte* row;
    std::byte* slot;  // This is the place of `row` in the first panel.
    std::byte* to;
    std::int64_t at;  // This and `end` count bytes from the start of the row.
    std::int64_t end;
    std::int64_t stop;  // At this value of `at`, the prefetches or the copy change rows.
    std::int64_t lead;  // The prefetches are this far from the copy.
    const std::byte* last_row;
    std::int64_t next_band;  // The next band starts this far from the run of `last_row`.
  };

  // This says where the columns of one step go when they leave L1.
  struct Step {
    std::byte* to = nullptr;
    // An overlapping step has written the columns before this one, and an overlapping band has
    // written `skip` bytes of each.
    std::int64_t first_column = kColumns + kGap;
    std::int64_t skip = 0;
    bool first = false;
    bool last = false;
  };

  Reader reader_for(const StagedBand& band, const StagedBand& next, std::byte* staged) const {
    const std::int64_t end = band.start + run_bytes_;
    const std::byte* last_row = band.from + (kRows - kGroup) * from_stride_;
    return {band.from,  staged,   staged,
            band.start, end,      end - lead_,
            lead_,      last_row, next.from - last_row + next.start - band.start};
  }

  std::byte* buffer(int which) { return buffers_[which].data() + kCacheLine; }

  // Stages one cache line of each row in a group.
  HWY_INLINE void stage(Reader& reader) const {
    const hn::Repartition<Lane<kWidth>, Bytes<kVectorBytes>> d;
    const std::int64_t from_stride = from_stride_;
    const std::byte* from = reader.row + std::min(reader.at, last_line_);
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      prefetch(reader.row, reader.at + reader.lead + i * from_stride);
      // A store that missed L1 would hold up the streaming stores behind it.
      prefetch(reader.to, (4 * kGroup + i) * kPanelBytes);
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
        const int place = at * kGroup + i * kVectorBytes;
        store_vector(rows[i], d, reader.to + place / kCacheLine * kPanelBytes + place % kCacheLine);
      }
    }
    reader.at += kCacheLine;
    reader.to += kGroup * kPanelBytes;
    if (reader.at == reader.stop) pass_stop(reader);
  }

  // Near the end of a run the prefetches move on to the next rows, and at its end the copy follows.
  HWY_INLINE void pass_stop(Reader& reader) const {
    if (reader.stop != reader.end) {
      // A run that starts within a cache line ends in one more line than were prefetched.
      for (int i = 0; i < kGroup; ++i) prefetch(reader.row, reader.end - 1 + i * from_stride_);
      const bool last_group = reader.row == reader.last_row;
      reader.lead += (last_group ? reader.next_band : kGroup * from_stride_) - run_bytes_;
      reader.stop = reader.end;
    } else {
      if (reader.row != reader.last_row) reader.row += kGroup * from_stride_;
      reader.to = reader.slot += kCacheLine;
      reader.at -= run_bytes_;
      reader.lead = lead_;
      reader.stop -= lead_;
    }
  }

  // Interleaving works within each 16 bytes of a vector, which leaves the columns out of order.
  // These say where the nth 16 bytes of a panel's line belong among its columns, and where a
  // panel's columns lie within a cache line of the input. With groups of four, they are two
  // separate ranges.
  static constexpr int place_of_piece(int n) { return kGroup == 1 ? n : n % 2 * 2 + n / 2; }
  static constexpr int first_column_of(int step) { return step * kColumns - step % 2 * kGap; }
  static constexpr std::int64_t column_of(std::int64_t i) {
    return i < kColumns / 2 ? i : i + kGap;
  }

  static HWY_INLINE std::int64_t offset_in_line(const std::byte* address) {
    return reinterpret_cast<std::intptr_t>(address) & (kCacheLine - 1);
  }

  // Writes any column of the pending step. Its partial last line is left for the next band, unless
  // this is the last one.
  HWY_INLINE void write_edge(std::int64_t i, const std::byte* from) const {
    const std::int64_t column = column_of(i);
    const Step& step = pending_;
    if (column < step.first_column) return;
    std::byte* to = step.to + column * to_stride_;
    const std::int64_t begin = step.skip - (step.first ? 0 : offset_in_line(to + step.skip));
    const std::int64_t end = kStagedBandBytes - (step.last ? 0 : offset_in_line(to));
    if (begin < end) stream_copy(to + begin, from + begin, end - begin);
  }

  // Transposes a step into `to`, stages as many lines, and writes the pending step. Without kEdge,
  // each of the pending columns is four whole lines, and `stages` is true.
  template <bool kEdge>
  HWY_INLINE void run_step(const std::byte* panel, std::byte* to, Reader& reader, bool stages,
                           const std::byte* pending) const {
    constexpr int kSlices = kPartLines / kGroup;
    constexpr int kPieceColumns = 16 / Wide::kWidth;
    const std::int64_t to_stride = to_stride_;
    std::byte* column = pending_.to;
    std::int64_t written = 0;
    // A round writes a whole number of columns.
    constexpr int kRoundParts = std::max<int>(1, kStagedBandBytes / kCacheLine / kPartLines);
#pragma GCC unroll 1
    for (int round = 0; round < kParts / kRoundParts; ++round) {
      if (kGap > 0 && round == kParts / kRoundParts / 2) column += kGap * to_stride;
#pragma GCC unroll 4
      for (int slice = 0; slice < kRoundParts * kSlices; ++slice) {
        if (!kEdge || stages) stage(reader);
#pragma GCC unroll 4
        for (int i = 0; kGroup > 1 && i < kGroup; ++i) {
          prefetch(panel, kPanelBytes + (slice * kGroup + i) * kCacheLine);
        }
#pragma GCC unroll 4
        for (int i = 0; i < 4 / kSlices; ++i) {
          const int piece = slice % kSlices * (4 / kSlices) + i;
          const int part = slice / kSlices;
          transpose_in_registers<Wide, kVectorBytes>(
              panel + part * kPartLines * kCacheLine + piece * 16, kCacheLine,
              to + place_of_piece(piece) * kPieceColumns * kStride + part * kVectorBytes, kStride);
        }
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) {
          const std::int64_t at = (slice * kGroup + i) * kCacheLine % kStagedBandBytes;
          const bool completes = at + kCacheLine == kStagedBandBytes;
          if constexpr (kEdge) {
            if (completes) write_edge(written++, pending);
          } else {
            const std::int64_t back = offset_in_line(column);
            stream_line(column - back + at, pending - back + at);
            if (completes) column += to_stride;
          }
          if (completes) pending += kStride;
        }
      }
      panel += kRoundParts * kPartLines * kCacheLine;
      to += kRoundParts * kVectorBytes;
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
                            Reader reader, bool stages) {
    // A band whose columns start on cache lines has no partial ones, even at an edge.
    const bool partial = plan_.carries || offset_in_line(band.to) != 0;
    for (std::int64_t at = band.start; at < band.start + run_bytes_; at += kCacheLine) {
#pragma GCC unroll 1
      for (int step = 0; step < kGroup;
           ++step, panel += kPanelBytes, carry += kColumns * kCacheLine) {
        const std::int64_t column = std::min(at, last_line_) / kWidth + first_column_of(step);
        const Step now{band.to + column * to_stride_,
                       std::max<std::int64_t>(at / kWidth - column, 0), band.skip,
                       band.first && (partial || band.skip != 0), band.last && partial};
        std::byte* const to = buffer(filling_);
        std::byte* const pending = buffer(filling_ ^= 1);
        if (now.first || now.last) prefetch_partial_lines(now);
        if (!stages || pending_.first || pending_.last ||
            (pending_.first_column | pending_.skip) != 0) {
          run_step<true>(panel, to, reader, stages, pending);
        } else {
          run_step<false>(panel, to, reader, stages, pending);
        }
        if (plan_.carries) exchange_carries(now, to, carry);
        pending_ = now;
      }
    }
  }

  // Partial lines take ordinary stores, each of which would otherwise wait for memory.
  void prefetch_partial_lines(const Step& step) const {
    for (int i = 0; i < kColumns; ++i) {
      const std::byte* to = step.to + column_of(i) * to_stride_;
      if (step.first && offset_in_line(to + step.skip) != 0) prefetch(to, step.skip);
      if (step.last && offset_in_line(to) != 0) prefetch(to, kStagedBandBytes);
    }
  }

  const SwapPlan& plan_;
  const std::int64_t from_stride_;
  const std::int64_t to_stride_;
  const std::int64_t run_bytes_;
  const std::int64_t lead_;
  const std::int64_t last_line_;  // A row's last 64 bytes may overlap the line before them.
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

BufferedKernel staged_kernel() { return HWY_CHOOSE_AVX2(run_staged); }

}  // namespace lanewise::detail
#endif
