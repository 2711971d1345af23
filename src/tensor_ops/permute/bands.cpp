// Transposes large matrices. A band of rows, two cache lines of output high, is transposed from
// left to right while the next band is prefetched. Memory stays busy only if this takes few
// instructions, so all but the edges of a tile go through one loop whose sizes are constants.

#include "simd/targets.h"
#include "tensor_ops/permute/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/permute/bands.cpp"
#include <hwy/foreach_target.h>

#include "tensor_ops/permute/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

// Walks through the rows of a band in memory order.
class RowPrefetcher {
 public:
  RowPrefetcher(const std::byte* band, std::int64_t offset, std::int64_t row_bytes,
                std::int64_t stride)
      : band_(band),
        at_(offset),
        row_end_(offset + row_bytes),
        row_bytes_(row_bytes),
        stride_(stride) {}

  template <int kLines>
  HWY_INLINE void advance() {
    if (at_ + kLines * kCacheLine < row_end_) {
#pragma GCC unroll 8
      for (int i = 0; i < kLines; ++i) prefetch(band_, at_ + i * kCacheLine);
      at_ += kLines * kCacheLine;
      return;
    }
    for (int i = 0; i < kLines; ++i) {
      prefetch(band_, at_);
      at_ += kCacheLine;
      if (at_ >= row_end_) {
        prefetch(band_, row_end_ - 1);
        row_end_ += stride_;
        at_ = row_end_ - row_bytes_;
      }
    }
  }

 private:
  const std::byte* band_;
  std::int64_t at_;
  std::int64_t row_end_;
  std::int64_t row_bytes_;
  std::int64_t stride_;
};

// With kCarry the rows of the output start anywhere within a cache line. Writing part of a line
// would make the CPU read it first, so each column's last 64 bytes wait in `carry` for the next
// band.
template <class E, bool kCarry>
class Bands {
 public:
  static constexpr std::int64_t kWidth = E::kWidth;
  static constexpr std::int64_t kRows = kBandBytes / kWidth;
  static constexpr std::int64_t kGroup = 16 / kWidth;  // Registers hold this many columns.
  static constexpr std::int64_t kColumns = std::max<std::int64_t>(8, kGroup);
  static constexpr std::int64_t kStride = kCacheLine + kBandBytes;

  // `next` is the band to prefetch after the last of these.
  static HWY_NOINLINE void run(TransposeKernel transpose, const SwapBlock& block,
                               const std::byte* next, std::byte* carry) {
    const std::int64_t columns = block.size.column;
    const std::int64_t from_stride = block.from_strides.row;
    const std::int64_t to_stride = block.to_strides.column;
    // Steps that start on a line of the input read it once, even if L1 cannot hold a whole band.
    const std::int64_t skew =
        from_stride % kCacheLine == 0 ? bytes_to_line_start(block.from) / kWidth % kColumns : 0;
    const std::int64_t second_column = skew > 0 ? skew : kColumns;
    alignas(kCacheLine) std::array<std::array<std::byte, kColumns * kStride>, 2> buffers;
    std::byte* buffer = buffers[0].data() + kCacheLine;
    std::byte* other = buffers[1].data() + kCacheLine;
    // Each step is written during the next, when its stores to the buffer have been completed.
    std::byte* pending_to = block.to;
    std::int64_t pending_first = kColumns;

    for (std::int64_t row = 0; row < block.size.row; row += kRows) {
      const std::byte* from = block.from + row * from_stride;
      std::byte* to = block.to + row * kWidth;
      const bool last = row + kRows == block.size.row;
      RowPrefetcher ahead(last ? next : from, last ? 0 : kRows * from_stride, columns * kWidth,
                          from_stride);
      for (std::int64_t done = 0, column = 0; done < columns; done = column + kColumns) {
        column = std::min(done == kColumns ? second_column : done, columns - kColumns);
        step(transpose, from + column * kWidth, from_stride, buffer, ahead, other, pending_first,
             pending_to, to_stride);
        pending_to = to + column * to_stride;
        pending_first = done - column;  // The second and the last step overlap the one before.
        for (std::int64_t i = pending_first; kCarry && i < kColumns; ++i) {
          copy_line(buffer + i * kStride - kCacheLine, carry + (column + i) * kCacheLine);
          copy_line(carry + (column + i) * kCacheLine,
                    buffer + i * kStride + kBandBytes - kCacheLine);
        }
        std::swap(buffer, other);
      }
    }
    for (std::int64_t i = pending_first; i < kColumns; ++i)
      write(other + i * kStride, pending_to + i * to_stride);
  }

 private:
  static HWY_INLINE void write(const std::byte* from, std::byte* to) {
    const std::int64_t back = kCarry ? reinterpret_cast<std::intptr_t>(to) & (kCacheLine - 1) : 0;
    for (std::int64_t at = 0; at < kBandBytes; at += kCacheLine)
      stream_line(to - back + at, from - back + at);
  }

  static HWY_INLINE void step([[maybe_unused]] TransposeKernel transpose, const std::byte* from,
                              std::int64_t from_stride, std::byte* buffer, RowPrefetcher& ahead,
                              const std::byte* pending, std::int64_t pending_first,
                              std::byte* pending_to, std::int64_t to_stride) {
#if LANEWISE_PORTABLE
    transpose({from, buffer, {1, kRows, kColumns}, {0, from_stride, kWidth}, {0, kWidth, kStride}});
    ahead.advance<kColumns * kBandBytes / kCacheLine>();
    for (std::int64_t i = pending_first; i < kColumns; ++i)
      write(pending + i * kStride, pending_to + i * to_stride);
#else
    constexpr std::int64_t kParts = kBandBytes / kVectorBytes;
#pragma GCC unroll 1
    for (std::int64_t part = 0; part < kParts; ++part) {
      ahead.advance<kColumns * kVectorBytes / kCacheLine>();
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kColumns; i += kGroup) {
        transpose_in_registers<E, kVectorBytes>(
            from + part * (kRows / kParts) * from_stride + i * kWidth, from_stride,
            buffer + i * kStride + part * kVectorBytes, kStride);
      }
#pragma GCC unroll 8
      for (std::int64_t n = 0; n < kColumns / kParts; ++n) {
        const std::int64_t i = part * (kColumns / kParts) + n;
        if (i >= pending_first) write(pending + i * kStride, pending_to + i * to_stride);
      }
    }
#endif
  }
};

// The edges hold the partial cache lines, and take ordinary stores. Those would wait for one line
// after another, so all the lines are prefetched first.
void transpose_edge(TransposeKernel transpose, const SwapBlock& edge) {
  if (edge.size.row == 0) return;
  const std::int64_t bytes = edge.size.row * edge.to_strides.row;
  for (std::int64_t column = 0; column < edge.size.column; ++column) {
    const std::int64_t start = column * edge.to_strides.column;
    for (std::int64_t at = 0; at < bytes - 1; at += kCacheLine) prefetch(edge.to, start + at);
    prefetch(edge.to, start + bytes - 1);
  }
  transpose(edge);
}

template <class E>
void run_tile(TransposeKernel transpose, const SwapBlock& tile, const std::byte* next,
              std::byte* carry) {
  constexpr std::int64_t kWidth = E::kWidth;
  constexpr std::int64_t kLineRows = kCacheLine / kWidth;
  const auto rows = [&](std::int64_t first, std::int64_t end) {
    return tile.part({0, first, 0}, {1, end - first, tile.size.column});
  };
  const std::int64_t gap = -reinterpret_cast<std::intptr_t>(tile.to) & (kBandBytes - 1);
  const bool aligned = tile.to_strides.column % kCacheLine == 0 && gap % kWidth == 0;
  const std::int64_t first = aligned ? gap / kWidth : kLineRows;
  const std::int64_t end = tile.size.row - (tile.size.row - first) % (kBandBytes / kWidth);
  if (end <= first || tile.size.column < Bands<E, true>::kColumns) return transpose(tile);

  transpose_edge(transpose, rows(0, first));
  if (aligned) {
    Bands<E, false>::run(transpose, rows(first, end), next, carry);
  } else {
    transpose({tile.from,
               carry,
               {1, first, tile.size.column},
               tile.from_strides,
               {0, kWidth, kCacheLine}});
    Bands<E, true>::run(transpose, rows(first, end), next, carry);
  }
  if (!aligned || end < tile.size.row)
    transpose_edge(transpose, rows(aligned ? end : end - kLineRows, tile.size.row));
}

}  // namespace

void run_bands(TransposeKernel transpose, const SwapPlan& plan, std::int64_t begin,
               std::int64_t end, std::byte* scratch) {
  const auto run = for_element(plan.width, plan.conjugate, []<class E>(E) { return &run_tile<E>; });
  for (std::int64_t index = begin; index < end; ++index) {
    run(transpose, plan.tile_at(index), plan.tile_at(std::min(index + 1, end - 1)).from, scratch);
  }
  finish_streaming();
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

BufferedKernel bands_kernel(Isa isa) { return LANEWISE_DISPATCH(isa, run_bands); }

}  // namespace lanewise::detail
#endif
