// These helpers convert floats to int32, if they are known to fit. Kernel files include
// simd/vectors-inl.h first.

#if defined(LANEWISE_SIMD_TRUNCATE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_TRUNCATE_INL_H_
#undef LANEWISE_SIMD_TRUNCATE_INL_H_
#else
#define LANEWISE_SIMD_TRUNCATE_INL_H_
#endif

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Truncates float32 or float64 lanes to int32. On AVX2, Highway's conversions spend four more
// instructions on lanes that overflow, and the form without that check is missing before 1.2.
template <class D, class V>
HWY_INLINE hn::Vec<D> truncate([[maybe_unused]] D d, V v) {
  if constexpr (sizeof(highway::TFromV<V>) == 4) {
#if HWY_TARGET == HWY_AVX2
    return hn::Vec<D>{_mm256_cvttps_epi32(v.raw)};
#else
    return hn::ConvertTo(d, v);
#endif
  } else {
#if HWY_TARGET == HWY_AVX2
    return hn::Vec<D>{_mm256_cvttpd_epi32(v.raw)};
#else
    return hn::DemoteTo(d, v);
#endif
  }
}

// Converts like truncate(), but rounds float64 lanes down. Highway's Floor is exact where it is an
// instruction.
template <class D, class V>
HWY_INLINE hn::Vec<D> floor_to_int(D d, V v) {
#if LANEWISE_PORTABLE
  const double value = hn::GetLane(v);
  const auto whole = static_cast<std::int32_t>(value);
  return hn::Set(d, value < whole ? whole - 1 : whole);
#else
  return truncate(d, highway::Floor(v));
#endif
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
