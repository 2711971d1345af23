// This helper multiplies and adds with one rounding on every target. Kernel files include
// simd/vectors-inl.h first.

#if defined(LANEWISE_SIMD_FUSED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_FUSED_INL_H_
#undef LANEWISE_SIMD_FUSED_INL_H_
#else
#define LANEWISE_SIMD_FUSED_INL_H_
#endif

#include <bit>

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Returns a * b + c for float32 lanes.
template <class V>
HWY_INLINE V fused_multiply_add(V a, V b, V c) {
#if LANEWISE_PORTABLE
  // Highway rounds twice here, and std::fma is very slow on a processor without the instruction.
  // The product is exact in float64. Rounding the sum twice does harm only if the first rounding
  // lands halfway between two floats, and there its error tells which side is right.
  const double product = double{hn::GetLane(a)} * hn::GetLane(b);
  const double addend = hn::GetLane(c);
  const double sum = product + addend;
  auto bits = std::bit_cast<std::uint64_t>(sum);
  if ((bits & 0x0FFFFFFF) == 0) {
    const double added = sum - product;
    const double error = (product - (sum - added)) + (addend - added);
    if (error > 0 || error < 0) bits += (error > 0) == (sum > 0) ? 1 : -1;
  }
  return hn::Set(hn::ScalableTag<float>(), static_cast<float>(std::bit_cast<double>(bits)));
#else
  return highway::MulAdd(a, b, c);
#endif
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
