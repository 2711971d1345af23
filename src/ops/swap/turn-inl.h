// The smallest step of a swap: a few vectors, turned in registers.

#if defined(LANEWISE_OPS_SWAP_TURN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_OPS_SWAP_TURN_INL_H_
#undef LANEWISE_OPS_SWAP_TURN_INL_H_
#else
#define LANEWISE_OPS_SWAP_TURN_INL_H_
#endif

#include "simd/vectors-inl.h"

#if !LANEWISE_PORTABLE
HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

inline constexpr int kVectorBytes = static_cast<int>(kLanes<hn::ScalableTag<std::uint8_t>>);

template <int kWidth>
using Lane = hwy::UnsignedFromSize<std::min(kWidth, 8)>;

template <int kBytes>
using Bytes = hn::CappedTag<std::uint8_t, kBytes>;

// One vector whose 16-byte parts lie `stride` apart in memory. Loads do the work of the shuffles
// between parts, which are the slow ones.
template <int kBytes>
HWY_INLINE hn::Vec<Bytes<kBytes>> load_parts(const std::byte* from, std::int64_t stride) {
  if constexpr (kBytes == 16) {
    return hn::LoadU(Bytes<16>(), reinterpret_cast<const std::uint8_t*>(from));
  } else {
    return hn::Combine(Bytes<kBytes>(), load_parts<kBytes / 2>(from + kBytes / 32 * stride, stride),
                       load_parts<kBytes / 2>(from, stride));
  }
}

// Turns kBytes / kWidth rows of 16 bytes into 16 / kWidth rows of kBytes.
template <int kWidth, int kBytes>
HWY_INLINE void turn_in_registers(const std::byte* from, std::int64_t from_stride, std::byte* to,
                                  std::int64_t to_stride) {
  constexpr int kSide = 16 / kWidth;
  const hn::Repartition<Lane<kWidth>, Bytes<kBytes>> d;
  // No std::array: its constructor is compiled for no target, so cannot inline that of NEON's Vec.
  hn::Vec<decltype(d)> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] = hn::BitCast(d, load_parts<kBytes>(from + i * from_stride, kSide * from_stride));
  }
  // Each perfect shuffle moves one bit of the row index into the column index.
#pragma GCC unroll 4
  for (int done = 1; done < kSide; done *= 2) {
    hn::Vec<decltype(d)> before[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) before[i] = rows[i];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(d, before[i], before[i + kSide / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    hn::StoreU(hn::BitCast(Bytes<kBytes>(), rows[i]), Bytes<kBytes>(),
               reinterpret_cast<std::uint8_t*>(to + i * to_stride));
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
