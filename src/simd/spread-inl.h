// This helper fills vectors with each of four floats, by one load and four shuffles.

#if defined(LANEWISE_SIMD_SPREAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_SPREAD_INL_H_
#undef LANEWISE_SIMD_SPREAD_INL_H_
#else
#define LANEWISE_SIMD_SPREAD_INL_H_
#endif

// Kernel files include simd/vectors-inl.h before this.

#if !LANEWISE_PORTABLE
HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Calls `body(i, vector)` for i from 0 to 3. `four` is aligned to 16 bytes.
template <class D, class Body>
HWY_INLINE void spread_four(D d, const float* four, const Body& body) {
  const auto values = highway::LoadDup128(d, four);
  body(0, highway::Broadcast<0>(values));
  body(1, highway::Broadcast<1>(values));
  body(2, highway::Broadcast<2>(values));
  body(3, highway::Broadcast<3>(values));
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
