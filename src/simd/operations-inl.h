// The namespace `hn` holds the Highway operations that kernels may use.
//
// Highway leaves many edge cases to the target, and changes some between releases. An operation is
// listed here only once tests/cpp/core/simd_test.cpp checks the cases that we rely on. A kernel
// that names any other operation does not compile. These are left out on purpose:
//
//   Ne                    Ne(NaN, NaN) is false on x86 and true elsewhere. Use Not(Eq()).
//   MulAdd                It is fused on some targets only. Use fused_multiply_add().
//   Approximate*          They round differently on each target.
//   Round, Floor, Ceil    The portable ones are not exact. See tensor_ops/fuse/math-inl.h.
//   SumOfLanes            Its order of summation depends on the number of lanes.
//   StoreMaskBits         It may write 8 bytes. Use mask_bits().
//   Stream                It needs alignment and a fence. Use store<true>().
//   Compress              It is slow in Highway 1.0.3. Use compress().
//   MaskedLoad, LoadN     The first may fault at the end of a buffer, and 1.0.3 lacks the second.

#if defined(LANEWISE_SIMD_OPERATIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_SIMD_OPERATIONS_INL_H_
#undef LANEWISE_SIMD_OPERATIONS_INL_H_
#else
#define LANEWISE_SIMD_OPERATIONS_INL_H_
#endif

#include "simd/targets.h"
// Highway's headers must follow the choice of targets.
#include <hwy/highway.h>

#include <type_traits>

static_assert(HWY_TARGET != HWY_EMU128, "Include simd/targets.h before any Highway header.");

// This is true on the portable target, which has a single lane and lacks the shuffles.
#define LANEWISE_PORTABLE (HWY_TARGET == HWY_SCALAR)

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Only the helpers in this folder use Highway directly. They make up for its differences by target.
namespace highway = hwy::HWY_NAMESPACE;

namespace hn {

// These name types.
using highway::CappedTag, highway::Half, highway::ScalableTag;
using highway::Mask, highway::MaxLanes, highway::TFromD, highway::Vec;
using highway::Rebind, highway::RebindToSigned, highway::RebindToUnsigned, highway::Repartition;

// These move bits unchanged, including those of a signalling NaN and of -0.0.
using highway::BitCast, highway::GetLane, highway::LoadU, highway::StoreU;
using highway::IfThenElse, highway::IfThenElseZero;
using highway::Iota, highway::Set, highway::Zero;
using highway::LoadInterleaved2, highway::LoadInterleaved3, highway::LoadInterleaved4;
using highway::StoreInterleaved2, highway::StoreInterleaved3, highway::StoreInterleaved4;
#if !LANEWISE_PORTABLE
// The interleaves and the lookup work within each block of 16 bytes, whose indices are 0 to 15.
using highway::Combine, highway::Full128, highway::InterleaveLower, highway::InterleaveUpper;
using highway::TableLookupBytes;
// This lookup takes 4-byte lanes from anywhere in a vector.
using highway::SetTableIndices, highway::TableLookupLanes;
#endif

// The logic works on vectors and on masks. A shift's count must be less than the width of a lane.
using highway::And, highway::AndNot, highway::Not, highway::Or, highway::Xor;
using highway::BroadcastSignBit, highway::ShiftLeft, highway::ShiftLeftSame, highway::ShiftRight;
using highway::Shl, highway::Shr;

// Floats follow IEEE 754, with subnormals, infinities and signed zeros. Unsigned integers wrap.
using highway::Add, highway::Mul, highway::Sqrt, highway::Sub;

// A comparison is false where an operand is NaN. In 1.0.3, Le and Ge take floats only.
using highway::Eq, highway::Ge, highway::Le, highway::Lt;

// FirstN takes at most the number of lanes. LoadMaskBits may read 8 bytes, and ignores spare bits.
using highway::CountTrue, highway::FirstN, highway::LoadMaskBits, highway::RebindMask;

// ConvertTo rounds an integer to nearest even, and truncates a float. A lane that is NaN or beyond
// 2^31 - 1 in magnitude gets a value that differs by target, so the caller must discard it.
using highway::ConvertTo;

template <class V>
concept FloatVector = std::is_floating_point_v<highway::TFromV<V>>;
template <class V>
concept IntegerVector = std::is_integral_v<highway::TFromV<V>>;
template <class V>
concept OrdinaryVector = FloatVector<V> || IntegerVector<V>;

// These two mishandle 16-bit floats, so use load_wide() and narrow(). DemoteTo makes only integers,
// from lanes in range. Its overflow to float32 differs by target, so use round_to_float32().
template <class D, OrdinaryVector V>
HWY_INLINE Vec<D> PromoteTo(D d, V v) {
  return highway::PromoteTo(d, v);
}
template <class D, OrdinaryVector V>
HWY_INLINE Vec<D> DemoteTo(D d, V v) {
  static_assert(std::is_integral_v<TFromD<D>>);
  return highway::DemoteTo(d, v);
}

// Div takes only floats, because integer division by zero differs by target.
template <FloatVector V>
HWY_INLINE V Div(V a, V b) {
  return highway::Div(a, b);
}

// Like std::min and std::max, these give `a` if either is NaN or both are zeros. Highway's own
// Min and Max differ by target in those cases.
template <class V>
HWY_INLINE V Min(V a, V b) {
  if constexpr (IntegerVector<V>) {
    return highway::Min(a, b);
  } else {
    return IfThenElse(Lt(b, a), b, a);
  }
}
template <class V>
HWY_INLINE V Max(V a, V b) {
  if constexpr (IntegerVector<V>) {
    return highway::Max(a, b);
  } else {
    return IfThenElse(Lt(a, b), b, a);
  }
}

template <class D, IntegerVector V>
HWY_INLINE V MaxOfLanes(D d, V v) {
  return highway::MaxOfLanes(d, v);
}

}  // namespace hn
}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
