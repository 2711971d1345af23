// These helpers serve kernels that are written once for float32 and float64. Kernel files include
// simd/vectors-inl.h first.

#if defined(LANEWISE_SIMD_FLOAT64_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_FLOAT64_INL_H_
#undef LANEWISE_SIMD_FLOAT64_INL_H_
#else
#define LANEWISE_SIMD_FLOAT64_INL_H_
#endif

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// This is the tag that describes the vector type V.
template <class V>
using TagOf = highway::DFromV<V>;

// Rounds float64 lanes to nearest even, as the float32 lanes of `d`. It overflows to infinity.
template <class D, class V>
HWY_INLINE hn::Vec<D> round_to_float32(D d, V v) {
  if constexpr (LANEWISE_PORTABLE) {  // Highway's emulation stops at the largest finite float.
    return hn::Set(d, static_cast<float>(hn::GetLane(v)));
  } else {
    return highway::DemoteTo(d, v);
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
