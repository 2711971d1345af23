// Turns blocks in registers. Kernels depend on the element's width alone.

#include "ops/swap/kernels.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/swap/turn.cpp"
#include <hwy/foreach_target.h>

#include "ops/swap/turn-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <int kWidth>
HWY_NOINLINE void turn_elements(const SwapBlock& block) {
  const auto [first_from, first_to, size, from_strides, to_strides] = block;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t c = 0; c < size.column; ++c) {
      const std::byte* from = first_from + b * from_strides.batch + c * from_strides.column;
      std::byte* to = first_to + b * to_strides.batch + c * to_strides.column;
      for (std::int64_t r = 0; r < size.row; ++r) {
        std::memcpy(to + r * to_strides.row, from + r * from_strides.row, kWidth);
      }
    }
  }
}

#if !LANEWISE_PORTABLE

// The last step along each axis overlaps the one before it, so there are no tails.
template <int kWidth, int kBytes>
HWY_NOINLINE void turn_tiles(const SwapBlock& block) {
  constexpr std::int64_t kRows = kBytes / kWidth;
  constexpr std::int64_t kColumns = 16 / kWidth;
  const auto [from, to, size, from_strides, to_strides] = block;
  // In a tall block, one more step buys stores that never straddle two cache lines.
  const bool align = size.row >= 4 * kRows && to_strides.column % kBytes == 0;
  const std::int64_t skew = align ? bytes_to_line_start(to) % kBytes / kWidth : 0;
  const std::int64_t second_row = skew > 0 ? skew : kRows;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t done = 0, r = 0; done < size.row; done = r + kRows) {
      r = std::min(done == kRows ? second_row : done, size.row - kRows);
      const std::byte* band = from + b * from_strides.batch + r * from_strides.row;
      std::byte* strip = to + b * to_strides.batch + r * kWidth;
      for (std::int64_t next_column = 0; next_column < size.column; next_column += kColumns) {
        const std::int64_t c = std::min(next_column, size.column - kColumns);
        turn_in_registers<kWidth, kBytes>(band + c * kWidth, from_strides.row,
                                          strip + c * to_strides.column, to_strides.column);
      }
    }
  }
}

// Moves one vector for each of kWays planes, between the planes and their interleaved form.
template <int kWays, bool kSplit, class D, class T>
HWY_INLINE void move_planes(D d, const T* from, T* to, std::int64_t plane_stride) {
  hn::Vec<D> v[4];
  if constexpr (kSplit) {
    if constexpr (kWays == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
    if constexpr (kWays == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
    if constexpr (kWays == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
    for (int i = 0; i < kWays; ++i) hn::StoreU(v[i], d, to + i * plane_stride);
  } else {
    for (int i = 0; i < kWays; ++i) v[i] = hn::LoadU(d, from + i * plane_stride);
    if constexpr (kWays == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
    if constexpr (kWays == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
    if constexpr (kWays == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
  }
}

// For kWays dense columns (kSplit) or rows, as in pixels or xyz points.
template <int kWidth, int kWays, bool kSplit>
HWY_NOINLINE void turn_planes(const SwapBlock& block) {
  using T = Lane<kWidth>;
  const hn::ScalableTag<T> d;
  const auto [from, to, size, from_strides, to_strides] = block;
  const std::int64_t length = kSplit ? size.row : size.column;
  const std::int64_t plane_stride = (kSplit ? to_strides.column : from_strides.row) / kWidth;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t next = 0; next < length; next += kLanes<decltype(d)>) {
      const std::int64_t i = std::min(next, length - kLanes<decltype(d)>);
      move_planes<kWays, kSplit>(
          d, reinterpret_cast<const T*>(from + b * from_strides.batch) + (kSplit ? kWays : 1) * i,
          reinterpret_cast<T*>(to + b * to_strides.batch) + (kSplit ? 1 : kWays) * i, plane_stride);
    }
  }
}

template <int kWidth, bool kSplit>
bool try_planes(const SwapBlock& block) {
  const std::int64_t ways = kSplit ? block.size.column : block.size.row;
  const std::int64_t length = kSplit ? block.size.row : block.size.column;
  const std::int64_t interleaved_stride = kSplit ? block.from_strides.row : block.to_strides.column;
  if (ways > 4 || interleaved_stride != ways * kWidth || length * kWidth < kVectorBytes)
    return false;
  const std::int64_t offsets = reinterpret_cast<std::intptr_t>(block.from) |
                               reinterpret_cast<std::intptr_t>(block.to) |
                               block.from_strides.batch | block.from_strides.row |
                               block.to_strides.batch | block.to_strides.column;
  if (ways < 2 || offsets % kWidth != 0) return false;
  (ways == 2   ? turn_planes<kWidth, 2, kSplit>
   : ways == 3 ? turn_planes<kWidth, 3, kSplit>
               : turn_planes<kWidth, 4, kSplit>)(block);
  return true;
}

// Uses the widest vector that the block's rows fill.
template <int kWidth, int kBytes = kVectorBytes>
HWY_INLINE void turn_widest(const SwapBlock& block) {
  if (block.size.row * kWidth >= kBytes) return turn_tiles<kWidth, kBytes>(block);
  if constexpr (kBytes > 16) {
    turn_widest<kWidth, kBytes / 2>(block);
  } else {
    turn_elements<kWidth>(block);
  }
}

#endif

template <int kWidth>
void turn(const SwapBlock& block) {
#if !LANEWISE_PORTABLE
  if (block.from_strides.column == kWidth && block.to_strides.row == kWidth) {
    if constexpr (kWidth < 16) {
      if (try_planes<kWidth, true>(block) || try_planes<kWidth, false>(block)) return;
    }
    if (block.size.column * kWidth >= 16) return turn_widest<kWidth>(block);
  }
#endif
  turn_elements<kWidth>(block);
}

}  // namespace

TurnKernel choose_turn_kernel(int width) {
  return width == 1   ? turn<1>
         : width == 2 ? turn<2>
         : width == 4 ? turn<4>
         : width == 8 ? turn<8>
                      : turn<16>;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

TurnKernel turn_kernel(Isa isa, int width) {
  return LANEWISE_DISPATCH(isa, choose_turn_kernel)(width);
}

}  // namespace lanewise::detail
#endif
