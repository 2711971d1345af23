// These vector helpers give the same bits on every target and Highway version. Kernel files include
// this after <hwy/foreach_target.h>, so it is compiled once for each target.

#if defined(LANEWISE_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_VECTORS_INL_H_
#undef LANEWISE_SIMD_VECTORS_INL_H_
#else
#define LANEWISE_SIMD_VECTORS_INL_H_
#endif

#include "simd/targets.h"
// Highway's headers must follow the choice of targets.
#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/half.h"
#include "core/machine.h"
#include "core/prefetch.h"
#include "simd/operations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

inline Isa compiled_isa() {
  if (LANEWISE_PORTABLE) return Isa::portable;
  return HWY_TARGET == HWY_AVX3 ? Isa::avx512 : HWY_TARGET == HWY_AVX2 ? Isa::avx2 : Isa::neon;
}

template <class D>
inline constexpr std::int64_t kLanes = static_cast<std::int64_t>(hn::MaxLanes(D()));

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Arithmetic on T is done in this type.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;

// Stores a whole vector. With kStream the store bypasses the caches. Then `to` must be aligned to
// the vector, and the thread must call finish_streaming() before another thread reads the memory.
template <bool kStream, class D>
HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to) {
  if constexpr (kStream) {
    highway::Stream(v, d, to);
  } else {
    hn::StoreU(v, d, to);
  }
}

HWY_INLINE void finish_streaming() { hwy::FlushStream(); }

// Rounds to nearest even, where Highway would truncate, and leaves the bfloat16 in the upper half
// of each lane. A NaN whose lower half is not zero may become a number.
template <class D>
HWY_INLINE auto add_bfloat16_rounding(D /*d*/, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  return hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF)));
}

// Rounds like add_bfloat16_rounding(), but keeps every NaN a NaN.
template <class D>
HWY_INLINE auto bfloat16_in_upper_half(D d, hn::Vec<D> v) {
  const hn::RebindToUnsigned<D> du;
  return hn::IfThenElse(hn::RebindMask(du, hn::Eq(v, v)), add_bfloat16_rounding(d, v),
                        hn::Set(du, 0x7FC00000));
}

// Rounds each float32 lane to the 16-bit float T, and returns its bits.
template <class T, class D>
HWY_INLINE auto narrow(D d, hn::Vec<D> v) {
  const hn::Rebind<std::uint16_t, D> d16;
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = hn::ShiftRight<16>(bfloat16_in_upper_half(d, v));
    return highway::DemoteTo(d16, hn::BitCast(hn::RebindToSigned<D>(), bits));
  } else if constexpr (LANEWISE_PORTABLE) {  // Highway's emulation truncates.
    std::array<float, kLanes<D>> wide;
    std::array<std::uint16_t, kLanes<D>> bits;
    hn::StoreU(v, d, wide.data());
    for (std::size_t i = 0; i < wide.size(); ++i) bits[i] = to_float16(wide[i]).bits;
    return hn::LoadU(d16, bits.data());
  } else {
    return hn::BitCast(d16, highway::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  }
}

// Converts the bits of 16-bit floats of type T to float32 lanes.
template <class T, class D, class Bits>
HWY_INLINE hn::Vec<D> widen_bits(D d, Bits bits) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(highway::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else if constexpr (LANEWISE_PORTABLE) {  // Highway's emulation has no infinity.
    std::array<std::uint16_t, kLanes<D>> lanes;
    std::array<float, kLanes<D>> wide;
    hn::StoreU(bits, hn::Rebind<std::uint16_t, D>(), lanes.data());
    for (std::size_t i = 0; i < wide.size(); ++i) wide[i] = widen(Float16{lanes[i]});
    return hn::LoadU(d, wide.data());
  } else {
    return highway::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  }
}

// Loads one T for each lane of `d`, whose type is Wide<T>.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D d, const T* from) {
  if constexpr (kIsHalf<T>) {
    return widen_bits<T>(d, hn::LoadU(hn::Rebind<std::uint16_t, D>(), &from->bits));
  } else {
    return hn::LoadU(d, from);
  }
}

// Rounds each lane to T and stores it.
template <bool kStream = false, class D, class T>
HWY_INLINE void store_narrow(hn::Vec<D> v, D d, T* to) {
  if constexpr (kIsHalf<T>) {
    store<kStream>(narrow<T>(d, v), hn::Rebind<std::uint16_t, D>(), &to->bits);
  } else {
    store<kStream>(v, d, to);
  }
}

// Rounds each lane to T, and returns it as Wide<T> again.
template <class T, class D>
HWY_INLINE hn::Vec<D> round_to(D d, hn::Vec<D> v) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto upper = hn::Set(hn::RebindToUnsigned<D>(), 0xFFFF0000U);
    return hn::BitCast(d, hn::And(bfloat16_in_upper_half(d, v), upper));
  } else if constexpr (std::is_same_v<T, Float16>) {
    return widen_bits<T>(d, narrow<T>(d, v));
  } else {
    return v;
  }
}

// Bit n of the result is lane n of the mask.
template <class D>
HWY_INLINE std::uint64_t mask_bits(D d, hn::Mask<D> mask) {
  std::uint64_t bits = 0;
  highway::StoreMaskBits(d, mask, reinterpret_cast<std::uint8_t*>(&bits));
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  // GCC 12 can spill a mask register at its own width and reload it as 64 bits, with whatever lay
  // next to it. Passing the value through a general register makes it clear the upper bits.
  auto narrow = static_cast<hwy::UnsignedFromSize<(kLanes<D> + 7) / 8>>(bits);
  asm("" : "+r"(narrow));
  bits = narrow;
#endif
  return bits;
}

// Call this for every kCount elements of a sequential read. Hardware prefetchers stop at each page
// boundary; this distance covers the latency of memory at the rate that one core can read.
template <std::int64_t kCount, class T>
HWY_INLINE void prefetch_ahead(const T* at) {
  constexpr std::int64_t kDistance = 4096;
  // With this product in the loop's condition, GCC 11 would ignore the pragma.
  constexpr std::int64_t kBytes = kCount * std::int64_t{sizeof(T)};
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < kBytes; i += kCacheLine) prefetch(at, kDistance + i);
}

// Copies 64 bytes in whole vectors, which the compiler's memcpy does not always use.
template <bool kStream = false>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from) {
#if LANEWISE_PORTABLE
  std::memcpy(to, from, kCacheLine);
#else
  const hn::ScalableTag<std::uint8_t> d;
  for (std::int64_t i = 0; i < kCacheLine; i += kLanes<decltype(d)>) {
    store<kStream>(hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(from + i)), d,
                   reinterpret_cast<std::uint8_t*>(to + i));
  }
#endif
}

// Copies one cache line with streaming stores. `to` must be aligned to a cache line. Call
// finish_streaming() after the last.
HWY_INLINE void stream_line(std::byte* to, const std::byte* from) { copy_line<true>(to, from); }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
