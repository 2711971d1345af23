// The functions of one lane. They use only operations that IEEE 754 defines exactly, and no fused
// multiply-add, so every target gives the same bits.

#if defined(LANEWISE_OPS_FUSE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_OPS_FUSE_MATH_INL_H_
#undef LANEWISE_OPS_FUSE_MATH_INL_H_
#else
#define LANEWISE_OPS_FUSE_MATH_INL_H_
#endif

#include <limits>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE::math {

using DF = hn::ScalableTag<float>;
using DI = hn::RebindToSigned<DF>;
using DU = hn::RebindToUnsigned<DF>;
using Floats = hn::Vec<DF>;
using Ints = hn::Vec<DI>;
using Bits = hn::Vec<DU>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = static_cast<float>(0.693147180559945309417 - 0x1.62e4p-1);

HWY_INLINE Floats all(float value) { return hn::Set(DF(), value); }
HWY_INLINE Floats sign_of(Floats x) { return hn::And(x, all(-0.0F)); }

HWY_INLINE Floats negative(Floats x) { return hn::Xor(x, all(-0.0F)); }
HWY_INLINE Floats abs(Floats x) { return hn::AndNot(all(-0.0F), x); }
HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }

// The hardware's own minimum and maximum differ in their NaNs and zeros.
HWY_INLINE Floats minimum(Floats a, Floats b) {
  const Floats other = hn::IfThenElse(hn::Eq(a, b), hn::Or(a, b), b);
  return hn::IfThenElse(hn::AndNot(hn::Lt(a, b), hn::Eq(a, a)), other, a);
}
HWY_INLINE Floats maximum(Floats a, Floats b) {
  const Floats other = hn::IfThenElse(hn::Eq(a, b), hn::And(a, b), b);
  return hn::IfThenElse(hn::AndNot(hn::Lt(b, a), hn::Eq(a, a)), other, a);
}

// Integers wrap, which C++ defines for unsigned lanes only.
HWY_INLINE Bits bits(Ints x) { return hn::BitCast(DU(), x); }
HWY_INLINE Ints add(Ints a, Ints b) { return hn::BitCast(DI(), hn::Add(bits(a), bits(b))); }
HWY_INLINE Ints subtract(Ints a, Ints b) { return hn::BitCast(DI(), hn::Sub(bits(a), bits(b))); }
HWY_INLINE Ints multiply(Ints a, Ints b) { return hn::BitCast(DI(), hn::Mul(bits(a), bits(b))); }
HWY_INLINE Ints negative(Ints x) { return subtract(hn::Zero(DI()), x); }
HWY_INLINE Ints minimum(Ints a, Ints b) { return hn::Min(a, b); }
HWY_INLINE Ints maximum(Ints a, Ints b) { return hn::Max(a, b); }
HWY_INLINE Ints abs(Ints x) { return hn::Max(x, negative(x)); }

// From 2^23 on floats are whole, so adding that rounds. Highway's portable Round is not exact.
HWY_INLINE Floats round(Floats x) {
  const Floats whole = all(0x1p23F);
  const Floats rounded = hn::Or(hn::Sub(hn::Add(abs(x), whole), whole), sign_of(x));
  return hn::IfThenElse(hn::Lt(abs(x), whole), rounded, x);
}
HWY_INLINE Floats floor(Floats x) {
  const Floats nearest = round(x);
  return hn::Sub(nearest, hn::IfThenElseZero(hn::Lt(x, nearest), all(1)));
}
HWY_INLINE Floats ceil(Floats x) { return negative(floor(negative(x))); }

// Truncates and saturates; NaN gives 0.
HWY_INLINE Ints to_int(Floats x) {
  const Floats limit = all(0x1p31F);
  const Ints inside = hn::ConvertTo(DI(), hn::IfThenElseZero(hn::Lt(abs(x), limit), x));
  const Ints nearest_end =
      hn::Xor(hn::BroadcastSignBit(hn::BitCast(DI(), x)), hn::Set(DI(), 0x7FFFFFFF));
  return hn::IfThenElse(hn::RebindMask(DI(), hn::Le(limit, abs(x))), nearest_end, inside);
}

// The same for an integer type of 8 or 16 bits. The result is still in 32-bit lanes.
template <class T>
HWY_INLINE Ints to_short_int(Floats x) {
  const Floats lowest = all(std::numeric_limits<T>::min());
  const Floats highest = all(std::numeric_limits<T>::max());
  x = hn::IfThenElse(hn::Lt(x, lowest), lowest, hn::IfThenElseZero(hn::Eq(x, x), x));
  return hn::ConvertTo(DI(), hn::IfThenElse(hn::Lt(highest, x), highest, x));
}

// Wraps into the range of such a type.
template <class T>
HWY_INLINE Ints to_short_int(Ints x) {
  const Ints lowest = hn::Set(DI(), std::numeric_limits<T>::min());
  return add(hn::And(subtract(x, lowest), hn::Set(DI(), (1 << 8 * sizeof(T)) - 1)), lowest);
}

// c0 + x (c1 + x (c2 + ...)).
template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return all(c0);
  } else {
    return hn::Add(all(c0), hn::Mul(x, polynomial(x, higher...)));
  }
}

HWY_INLINE Floats power_of_two(Ints exponent) {
  return hn::BitCast(DF(), hn::ShiftLeft<23>(bits(add(exponent, hn::Set(DI(), 127)))));
}

// e^x = 2^n e^r with |r| <= ln(2) / 2, where the Taylor series to r^7 is good to a tenth of an ulp.
HWY_INLINE Floats exp(Floats x) {
  // The result is 0 or infinite before these bounds. A NaN passes through.
  x = hn::IfThenElse(hn::Lt(x, all(-105)), all(-105), x);
  x = hn::IfThenElse(hn::Lt(all(89), x), all(89), x);
  const Floats shifter = all(0x1.8p23F);  // Leaves the nearest integer in the low bits.
  const Floats shifted = hn::Add(hn::Mul(x, all(1.44269504F)), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  const Floats high = hn::Sub(x, hn::Mul(n, all(kLn2High)));  // Exact.
  const Floats low = hn::Mul(n, all(kLn2Low));
  const Floats r = hn::Sub(high, low);
  const Floats series =
      polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  const Floats small = hn::Sub(hn::Mul(hn::Mul(r, r), series), low);
  // What 1 + high loses to rounding joins the small terms.
  const Floats large = hn::Add(all(1), high);
  const Floats e_r = hn::Add(large, hn::Add(hn::Add(hn::Sub(all(1), large), high), small));
  // In two halves, since 2^n itself may be out of range.
  const Ints exponent = subtract(hn::BitCast(DI(), shifted), hn::BitCast(DI(), shifter));
  const Ints half = hn::ShiftRight<1>(exponent);
  return hn::Mul(hn::Mul(e_r, power_of_two(half)), power_of_two(subtract(exponent, half)));
}

// x = 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2), and log(1 + f) = 2 atanh(s) with
// s = f / (2 + f). The series is arranged as a small correction to f, which is exact.
HWY_INLINE Floats log(Floats x) {
  const auto subnormal = hn::Lt(x, all(0x1p-126F));
  const Ints normal = hn::BitCast(DI(), hn::IfThenElse(subnormal, hn::Mul(x, all(0x1p23F)), x));
  const Ints exponent = hn::ShiftRight<23>(subtract(normal, hn::BitCast(DI(), all(0.70710678F))));
  const Floats n = hn::Sub(hn::ConvertTo(DF(), exponent), hn::IfThenElseZero(subnormal, all(23)));
  const Bits fraction = hn::Sub(bits(normal), hn::ShiftLeft<23>(bits(exponent)));
  const Floats f = hn::Sub(hn::BitCast(DF(), fraction), all(1));
  const Floats s = hn::Div(f, hn::Add(all(2), f));
  const Floats z = hn::Mul(s, s);
  const Floats series = hn::Mul(z, polynomial(z, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9));
  const Floats half_square = hn::Mul(all(0.5F), hn::Mul(f, f));
  const Floats small = hn::Add(hn::Mul(s, hn::Add(half_square, series)), hn::Mul(n, all(kLn2Low)));
  Floats y = hn::Add(hn::Mul(n, all(kLn2High)), hn::Sub(f, hn::Sub(half_square, small)));
  y = hn::IfThenElse(hn::Lt(x, all(kInfinity)), y, x);
  y = hn::IfThenElse(hn::Lt(x, all(0)), all(std::numeric_limits<float>::quiet_NaN()), y);
  return hn::IfThenElse(hn::Eq(x, all(0)), all(-kInfinity), y);
}

}  // namespace lanewise::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
