// Transposes large matrices on processors with AVX2 and a small L2 cache. A panel is one cache line
// of each row in a band, so every line is brought from L2 only once, however the rows compete for
// L1. While a panel is transposed into a buffer in L1, the previous one is streamed out of another,
// and the next tile is prefetched. One core keeps memory busy only if it never stops reading, so
// the three alternate every four cache lines.

#include <array>
#include <utility>

#include "core/check.h"
#include "simd/targets.h"
#include "tensor_ops/permute/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/permute/panels.cpp"
#include <hwy/foreach_target.h>

#include "tensor_ops/permute/panel_writers-inl.h"
#include "tensor_ops/permute/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2  // The planner chooses this method for no other instruction set.
namespace {

// Prefetches a tile. Memory delivers four separate rows side by side faster than one after another.
class TilePrefetcher {
 public:
  TilePrefetcher(const SwapPlan& plan, const PanelBand& band)
      : band_(band.from),
        stride_(plan.dense_input ? kCacheLine : plan.whole.from_strides.row),
        step_(plan.dense_input ? kSliceLines * kCacheLine : kCacheLine),
        run_bytes_(plan.dense_input ? round_up(plan.tile.row * plan.whole.from_strides.row, step_)
                                    : (band.end_panel - band.first_panel) * kCacheLine),
        // Where a panel covers two lines of a row, the panel before it has asked for the first.
        at_(band.first_panel * kCacheLine - plan.panel_skew + kCacheLine - 1),
        run_end_(at_ + run_bytes_),
        rows_left_(plan.dense_input ? 1 : plan.tile.row) {}

  bool done() const { return rows_left_ <= 0; }

  HWY_INLINE void advance() {
    if (done()) return;
#pragma GCC unroll 4
    for (int i = 0; i < kSliceLines; ++i) prefetch(band_, at_ + i * stride_);
    at_ += step_;
    if (at_ != run_end_) return;
    rows_left_ -= kSliceLines;
    run_end_ += kSliceLines * stride_;
    at_ = run_end_ - run_bytes_;
  }

 private:
  const std::byte* band_;
  std::int64_t stride_;
  std::int64_t step_;
  std::int64_t run_bytes_;
  std::int64_t at_;
  std::int64_t run_end_;
  std::int64_t rows_left_;
};

// Transposes a panel of wide elements, and advances the prefetcher and the writer by as many lines.
template <class E, class Writer>
HWY_INLINE void transpose_wide(const std::byte* panel, std::int64_t from_stride, std::byte* buffer,
                               TilePrefetcher& ahead, Writer& writer) {
  constexpr int kRows = panel_row_step(E::kWidth);
  constexpr int kPieceRows = kVectorBytes / E::kWidth;  // A piece is 16 bytes of this many rows.
  constexpr int kPieces = kRows / kPieceRows * 4;
  constexpr int kSlicePieces = kPieces * kSliceLines / kRows;
  const std::int64_t to_stride = writer.stride();
#pragma GCC unroll 1
  for (std::int64_t next = 0; next < writer.rows(); next += kRows) {
    const std::int64_t row = std::min(next, writer.rows() - kRows);
    const std::byte* from = panel + row * from_stride;
    std::byte* to = buffer + row * E::kWidth;
#pragma GCC unroll 8
    for (int piece = 0; piece < kPieces; ++piece) {
      if (piece % kSlicePieces == 0) ahead.advance();
      transpose_in_registers<E, kVectorBytes>(
          from + piece / 4 * kPieceRows * from_stride + piece % 4 * 16, from_stride,
          to + piece % 4 * (16 / E::kWidth) * to_stride + piece / 4 * kVectorBytes, to_stride);
      if ((piece + 1) % kSlicePieces == 0) writer.advance();
    }
  }
}

// Interleaves one cache line of each of kSliceLines rows, in groups that form 4-byte elements.
template <int kWidth>
HWY_INLINE void widen_slice(const std::byte* from, std::int64_t from_stride, std::byte* to) {
  constexpr int kGroup = 4 / kWidth;
  const hn::Repartition<Lane<kWidth>, Bytes<kVectorBytes>> d;
#pragma GCC unroll 4
  for (int half = 0; half < 2 * kSliceLines / kGroup; ++half) {
    hn::Vec<decltype(d)> rows[kGroup];
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i) {
      rows[i] =
          load_vector(d, from + (half / 2 * kGroup + i) * from_stride + half % 2 * kVectorBytes);
    }
    interleave<kGroup>(d, rows);
#pragma GCC unroll 4
    for (int i = 0; i < kGroup; ++i, to += kVectorBytes) store_vector(rows[i], d, to);
  }
}

// Does the same as transpose_wide() for elements of one or two bytes. A vector of output then comes
// from more rows than L1 has ways. So whole lines are first interleaved into eight rows of 4-byte
// elements, which are transposed while the next eight are made.
template <int kWidth, class Writer>
HWY_INLINE void transpose_narrow(const std::byte* panel, std::int64_t from_stride,
                                 std::byte* buffer, TilePrefetcher& ahead, Writer& writer) {
  constexpr int kRows = panel_row_step(kWidth);
  constexpr int kGroup = 4 / kWidth;
  constexpr unsigned kSlices = kRows / kSliceLines;
  const std::int64_t to_stride = writer.stride();
  alignas(kCacheLine) std::array<std::array<std::byte, kRows * kCacheLine>, 2> widened;
  std::byte* filling = widened[0].data();
  std::byte* filled = widened[1].data();
  std::byte* to = nullptr;
  // Interleaving works within each 16 bytes of a vector, so its halves are far apart as columns.
  const auto transpose_slice = [&](unsigned slice) HWY_ATTR {
    const std::int64_t column = 4 * (slice + slice / kGroup * kGroup);
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      transpose_in_registers<Element<4>, kVectorBytes>(
          filled + slice * kVectorBytes + half * 16, kGroup * kCacheLine,
          to + (column + half * 4 * kGroup) * to_stride, to_stride);
    }
  };
#pragma GCC unroll 1
  for (std::int64_t next = 0; next < writer.rows(); next += kRows) {
    const std::int64_t row = std::min(next, writer.rows() - kRows);
#pragma GCC unroll 1
    for (unsigned slice = 0; slice < kSlices; ++slice) {
      ahead.advance();
      widen_slice<kWidth>(panel + (row + slice * kSliceLines) * from_stride, from_stride,
                          filling + slice * kSliceLines * kCacheLine);
      if (to != nullptr) transpose_slice(slice);
      writer.advance();
    }
    to = buffer + row * kWidth;
    std::swap(filling, filled);
  }
#pragma GCC unroll 1
  for (unsigned slice = 0; slice < kSlices; ++slice) transpose_slice(slice);
}

template <class E, class Writer>
HWY_NOINLINE void run_bands(const SwapPlan& plan, std::int64_t begin, std::int64_t end,
                            std::byte* scratch) {
  constexpr std::int64_t kWidth = E::kWidth;
  const std::int64_t from_stride = plan.whole.from_strides.row;
  const std::int64_t to_stride = plan.whole.to_strides.column;
  const std::int64_t last_line = plan.whole.size.column * kWidth - kCacheLine;
  const auto start_of = [last_line, skew = plan.panel_skew](std::int64_t panel) {
    return std::clamp<std::int64_t>(panel * kCacheLine - skew, 0, last_line);
  };
  std::byte* buffer = scratch + kCacheLine;
  std::byte* other_buffer = buffer + plan.buffer_bytes;
  std::byte* const carries = scratch + 2 * plan.buffer_bytes;
  Writer writer(plan);
  // The writer still refers to the previous band while this one and the next are known.
  std::array<PanelBand, 3> bands;
  bands[begin % 3] = plan.band_at(begin, begin, end);
  for (TilePrefetcher first(plan, bands[begin % 3]); !first.done();) first.advance();

  for (std::int64_t index = begin; index < end; ++index) {
    const PanelBand& band = bands[index % 3];
    bands[(index + 1) % 3] = plan.band_at(std::min(index + 1, end - 1), begin, end);
    TilePrefetcher ahead(plan, bands[(index + 1) % 3]);
    for (std::int64_t i = band.first_panel; i < band.end_panel; ++i) {
      const std::int64_t at = start_of(i);
      const Panel panel{buffer, band.to + at / kWidth * to_stride,
                        i == 0 ? 0 : (start_of(i - 1) + kCacheLine - at) / kWidth,
                        carries + (i - band.strip_panel) * (kCacheLine / kWidth) * kCacheLine};
      writer.prepare(band, panel);
      if constexpr (kWidth < 4) {
        transpose_narrow<kWidth>(band.from + at, from_stride, buffer, ahead, writer);
      } else {
        transpose_wide<E>(band.from + at, from_stride, buffer, ahead, writer);
      }
      writer.accept(band, panel);
      std::swap(buffer, other_buffer);
    }
    while (!ahead.done()) ahead.advance();
  }
  writer.finish();
}

}  // namespace

void run_panels(TransposeKernel /*transpose*/, const SwapPlan& plan, std::int64_t begin,
                std::int64_t end, std::byte* scratch) {
  const auto run = for_element(plan.width, plan.conjugate, [&]<class E>(E) {
    return plan.dense_output ? &run_bands<E, DenseWriter<E::kWidth>>
                             : &run_bands<E, ColumnWriter<E::kWidth>>;
  });
  run(plan, begin, end, scratch);
  finish_streaming();
}
#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

BufferedKernel panels_kernel() { return HWY_CHOOSE_AVX2(run_panels); }

}  // namespace lanewise::detail
#endif
