// This helper joins the masks of several vectors. Kernel files include simd/vectors-inl.h first.

#if defined(LANEWISE_SIMD_MASKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_MASKS_INL_H_
#undef LANEWISE_SIMD_MASKS_INL_H_
#else
#define LANEWISE_SIMD_MASKS_INL_H_
#endif

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

using ByteTag = hn::ScalableTag<std::uint8_t>;

#if !LANEWISE_PORTABLE
// Joins the masks of kCount vectors into one whose lanes are kCount times narrower. On AVX2 the
// lanes are out of order, because it packs each half of a vector separately.
template <int kCount, class D, class Test>
HWY_INLINE auto join_masks(D d, const Test& test, std::int64_t first) {
  if constexpr (kCount == 1) {
#if HWY_TARGET == HWY_AVX3
    return test(first).raw;
#else
    return hn::BitCast(ByteTag(), highway::VecFromMask(d, test(first)));
#endif
  } else {
    constexpr std::size_t kWidth = sizeof(hn::TFromD<D>) * 2 / kCount;  // Of each half's lanes.
    const auto low = join_masks<kCount / 2>(d, test, first);
    const auto high = join_masks<kCount / 2>(d, test, first + kCount / 2 * kLanes<D>);
#if HWY_TARGET == HWY_AVX3
    if constexpr (kWidth == 8) {
      return _mm512_kunpackb(high, low);
    } else if constexpr (kWidth == 4) {
      return _mm512_kunpackw(high, low);
    } else {
      return _mm512_kunpackd(high, low);
    }
#elif HWY_TARGET == HWY_AVX2
    // All bytes of a lane are equal, so one instruction halves lanes of any width.
    static_cast<void>(kWidth);
    return hn::Vec<ByteTag>{_mm256_packs_epi16(low.raw, high.raw)};
#else
    static_cast<void>(kWidth);
    return highway::ConcatEven(ByteTag(), high, low);
#endif
  }
}
#endif

// Returns a mask for a whole vector of bytes. `test(i)` gives the mask of `d` for the lanes from i
// on. The masks never pass through general registers, which would take longer than the tests.
template <class D, class Test>
HWY_INLINE hn::Mask<ByteTag> byte_mask([[maybe_unused]] D d, const Test& test) {
#if LANEWISE_PORTABLE
  return hn::Mask<ByteTag>::FromBool(mask_bits(d, test(0)) != 0);
#else
  constexpr int kCount = sizeof(hn::TFromD<D>);
  auto joined = join_masks<kCount>(d, test, 0);
#if HWY_TARGET == HWY_AVX3
  return hn::Mask<ByteTag>{joined};
#else
#if HWY_TARGET == HWY_AVX2
  if constexpr (kCount == 4) {
    joined.raw = _mm256_permutevar8x32_epi32(joined.raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  } else if constexpr (kCount > 1) {
    joined.raw = _mm256_permute4x64_epi64(joined.raw, 0xD8);
  }
  if constexpr (kCount == 8) {
    const __m128i pairs = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    joined.raw = _mm256_shuffle_epi8(joined.raw, _mm256_broadcastsi128_si256(pairs));
  }
#endif
  return highway::MaskFromVec(joined);
#endif
#endif
}

// Returns the results of `test` for 64 lanes, with the first in bit 0.
template <class D, class Test>
HWY_INLINE std::uint64_t mask_word(D d, const Test& test) {
  std::uint64_t bits = 0;
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < 64; i += kLanes<ByteTag>) {
    const auto part = [&](std::int64_t lane) HWY_ATTR { return test(i + lane); };
    bits |= mask_bits(ByteTag(), byte_mask(d, part)) << i;
  }
  return bits;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
