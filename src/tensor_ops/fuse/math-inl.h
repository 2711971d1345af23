// These are the element-wise functions of formulas, on vectors of float32, float64 or int32. They
// use only operations that IEEE 754 defines exactly, and no fused multiply-add, so every target
// gives the same bits.

#if defined(LANEWISE_OPS_FUSE_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_OPS_FUSE_MATH_INL_H_
#undef LANEWISE_OPS_FUSE_MATH_INL_H_
#else
#define LANEWISE_OPS_FUSE_MATH_INL_H_
#endif

#include <limits>
#include <numbers>

#include "simd/vectors-inl.h"
// These need the header above.
#include "simd/float64-inl.h"
#include "simd/truncate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE::math {

using hn::FloatVector, hn::IntegerVector;

template <class V>
using Lane = hn::TFromD<TagOf<V>>;
template <class V>
using Limits = std::numeric_limits<Lane<V>>;
template <class V>
inline constexpr bool kIsFloat64 = std::is_same_v<Lane<V>, double>;
template <class V>
inline constexpr int kFractionBits = Limits<V>::digits - 1;
// Every float of at least this magnitude is a whole number.
template <class V>
inline constexpr double kAllWhole = static_cast<double>(std::int64_t{1} << kFractionBits<V>);

// Returns a vector with `value` in every lane.
template <class V, class Number>
HWY_INLINE V all(Number value) {
  return hn::Set(TagOf<V>(), static_cast<Lane<V>>(value));
}

// These three reinterpret the bits of each lane.
template <class V>
HWY_INLINE auto as_unsigned(V x) {
  return hn::BitCast(hn::RebindToUnsigned<TagOf<V>>(), x);
}
template <class V>
HWY_INLINE auto as_signed(V x) {
  return hn::BitCast(hn::RebindToSigned<TagOf<V>>(), x);
}
template <class V, class From>
HWY_INLINE V as(From x) {
  return hn::BitCast(TagOf<V>(), x);
}

template <FloatVector V>
HWY_INLINE V negative(V x) {
  return hn::Xor(x, all<V>(-0.0));
}
template <FloatVector V>
HWY_INLINE V abs(V x) {
  return hn::AndNot(all<V>(-0.0), x);
}

// A NaN in either operand is passed on, and -0 is below +0. The hardware's own minimum and maximum
// differ by target in both cases.
template <FloatVector V>
HWY_INLINE V minimum(V a, V b) {
  const V other = hn::IfThenElse(hn::Eq(a, b), hn::Or(a, b), b);
  return hn::IfThenElse(hn::AndNot(hn::Lt(a, b), hn::Eq(a, a)), other, a);
}
template <FloatVector V>
HWY_INLINE V maximum(V a, V b) {
  const V other = hn::IfThenElse(hn::Eq(a, b), hn::And(a, b), b);
  return hn::IfThenElse(hn::AndNot(hn::Lt(b, a), hn::Eq(a, a)), other, a);
}

// Integer arithmetic wraps, which C++ defines only for unsigned lanes.
template <class V>
HWY_INLINE auto for_arithmetic(V x) {
  if constexpr (IntegerVector<V>) {
    return as_unsigned(x);
  } else {
    return x;
  }
}
template <class V>
HWY_INLINE V add(V a, V b) {
  return as<V>(hn::Add(for_arithmetic(a), for_arithmetic(b)));
}
template <class V>
HWY_INLINE V subtract(V a, V b) {
  return as<V>(hn::Sub(for_arithmetic(a), for_arithmetic(b)));
}
template <class V>
HWY_INLINE V multiply(V a, V b) {
  return as<V>(hn::Mul(for_arithmetic(a), for_arithmetic(b)));
}

template <IntegerVector V>
HWY_INLINE V negative(V x) {
  return subtract(all<V>(0), x);
}
template <IntegerVector V>
HWY_INLINE V abs(V x) {
  return hn::Max(x, negative(x));
}
template <IntegerVector V>
HWY_INLINE V minimum(V a, V b) {
  return hn::Min(a, b);
}
template <IntegerVector V>
HWY_INLINE V maximum(V a, V b) {
  return hn::Max(a, b);
}

// Adding kAllWhole to a smaller magnitude rounds it to a whole number, with ties to even.
// Highway's portable Round is not exact.
template <class V>
HWY_INLINE V round(V x) {
  const V whole = all<V>(kAllWhole<V>);
  const V rounded = hn::Or(hn::Sub(hn::Add(abs(x), whole), whole), hn::And(x, all<V>(-0.0)));
  return hn::IfThenElse(hn::Lt(abs(x), whole), rounded, x);
}
template <class V>
HWY_INLINE V floor(V x) {
  const V nearest = round(x);
  return hn::Sub(nearest, hn::IfThenElseZero(hn::Lt(x, nearest), all<V>(1)));
}
template <class V>
HWY_INLINE V ceil(V x) {
  return negative(floor(negative(x)));
}

// Converts to the integer type T, in the int32 lanes of `d`. A float is truncated and saturates,
// and NaN gives 0.
template <class T, class D, FloatVector V>
HWY_INLINE hn::Vec<D> to_integer(D d, V x) {
  if constexpr (sizeof(T) < sizeof(Lane<V>)) {
    const V lowest = all<V>(std::numeric_limits<T>::min());
    const V highest = all<V>(std::numeric_limits<T>::max());
    return truncate(d, hn::Min(hn::Max(hn::IfThenElseZero(hn::Eq(x, x), x), lowest), highest));
  } else {
    // float32 cannot hold the largest int32, so the lanes are replaced after the conversion.
    const V limit = all<V>(0x1p31);
    const auto inside = truncate(d, hn::IfThenElseZero(hn::Lt(abs(x), limit), x));
    const auto nearest_end = hn::Xor(hn::BroadcastSignBit(as_signed(x)), hn::Set(d, 0x7FFFFFFF));
    return hn::IfThenElse(hn::RebindMask(d, hn::Le(limit, abs(x))), nearest_end, inside);
  }
}

// An integer wraps into the range of T.
template <class T, class D, IntegerVector V>
HWY_INLINE V to_integer(D /*d*/, V x) {
  if constexpr (sizeof(T) < sizeof(Lane<V>)) {
    const V lowest = all<V>(std::numeric_limits<T>::min());
    return add(hn::And(subtract(x, lowest), all<V>((1 << 8 * sizeof(T)) - 1)), lowest);
  } else {
    return x;
  }
}

// Shortens float64 lanes to 12 fraction bits, and sets the last of them if any bit was dropped.
// That is two bits more than a 16-bit float has, and float32 holds them exactly wherever such a
// float is not zero. Rounding the result to float32 and then to 16 bits thus rounds only once.
template <class V>
HWY_INLINE V round_to_odd(V x) {
  const auto bits = as_unsigned(x);
  const auto dropped = all<decltype(as_unsigned(x))>((std::uint64_t{1} << 40) - 1);
  return as<V>(hn::AndNot(dropped, hn::Or(bits, hn::Add(hn::And(bits, dropped), dropped))));
}

// Evaluates c0 + x (c1 + x (c2 + ...)).
template <class V, class... Higher>
HWY_INLINE V polynomial(V x, double c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return all<V>(c0);
  } else {
    return hn::Add(all<V>(c0), hn::Mul(x, polynomial(x, higher...)));
  }
}

// ln 2 is split in two. The high part has so few bits that its product with any exponent is exact.
template <class V>
inline constexpr double kLn2High = kIsFloat64<V> ? 0x1.62e42feep-1 : 0x1.62e4p-1;
template <class V>
inline constexpr double kLn2Low = kIsFloat64<V> ? 0x1.a39ef35793c76p-33 : 0x1.7f7d1cp-20;

// Adding this to a small number leaves the nearest integer in the low bits of the sum.
template <class V>
inline constexpr double kShifter = 1.5 * kAllWhole<V>;

template <class V, class Integers>
HWY_INLINE V power_of_two(Integers exponent) {
  const Integers biased = add(exponent, all<Integers>(Limits<V>::max_exponent - 1));
  return as<V>(hn::ShiftLeft<kFractionBits<V>>(as_unsigned(biased)));
}

// Evaluates the Taylor series of (e^r - 1 - r) / r^2. For |r| <= ln(2) / 2, the terms that are left
// out change e^r by about a tenth of an ulp at most.
template <class V>
HWY_INLINE V exp_series(V r) {
  if constexpr (kIsFloat64<V>) {
    // The even and odd terms are summed apart, which halves the latency.
    const V z = hn::Mul(r, r);
    const V even =
        polynomial(z, 1.0 / 2, 1.0 / 24, 1.0 / 720, 1.0 / 40320, 1.0 / 3628800, 1.0 / 479001600);
    const V odd = polynomial(z, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880, 1.0 / 39916800,
                             1.0 / 6227020800);
    return hn::Add(even, hn::Mul(r, odd));
  } else {
    return polynomial(r, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
  }
}

// Computes e^x as 2^n e^r, where n is the integer nearest to x / ln(2).
template <class V>
HWY_INLINE V exp(V x) {
  // The result is already 0 or infinite at these bounds. A NaN passes through.
  x = hn::Min(hn::Max(x, all<V>(kIsFloat64<V> ? -746 : -105)), all<V>(kIsFloat64<V> ? 710 : 89));
  const V one = all<V>(1);
  const V shifter = all<V>(kShifter<V>);
  const V shifted = hn::Add(hn::Mul(x, all<V>(std::numbers::log2e)), shifter);
  const V n = hn::Sub(shifted, shifter);
  const V high = hn::Sub(x, hn::Mul(n, all<V>(kLn2High<V>)));  // This difference is exact.
  const V low = hn::Mul(n, all<V>(kLn2Low<V>));
  const V r = hn::Sub(high, low);
  const V small = hn::Sub(hn::Mul(hn::Mul(r, r), exp_series(r)), low);
  // The rounding error of 1 + high is added to the small terms.
  const V large = hn::Add(one, high);
  const V e_r = hn::Add(large, hn::Add(hn::Add(hn::Sub(one, large), high), small));
  // 2^n is applied as two factors, since it may itself be out of range.
  const auto exponent = subtract(as_signed(shifted), as_signed(shifter));
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::Mul(hn::Mul(e_r, power_of_two<V>(half)), power_of_two<V>(subtract(exponent, half)));
}

// Evaluates the Taylor series of (2 atanh(s) - 2 s) / s^3 at z = s^2, for |s| < 0.172.
template <class V>
HWY_INLINE V log_series(V z) {
  if constexpr (kIsFloat64<V>) {
    const V w = hn::Mul(z, z);
    return hn::Add(polynomial(w, 2.0 / 3, 2.0 / 7, 2.0 / 11, 2.0 / 15, 2.0 / 19),
                   hn::Mul(z, polynomial(w, 2.0 / 5, 2.0 / 9, 2.0 / 13, 2.0 / 17, 2.0 / 21)));
  } else {
    return polynomial(z, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
  }
}

// Splits x into 2^n (1 + f) with 1 + f between sqrt(1/2) and sqrt(2). Then log(1 + f) = 2 atanh(s)
// with s = f / (2 + f). The series is arranged as a small correction to f, which is exact.
template <class V>
HWY_INLINE V log(V x) {
  constexpr int kShift = kFractionBits<V>;
  const auto subnormal = hn::Lt(x, all<V>(Limits<V>::min()));
  const auto normal = as_signed(hn::IfThenElse(subnormal, hn::Mul(x, all<V>(kAllWhole<V>)), x));
  const auto root_half = as_signed(all<V>(std::numbers::sqrt2 / 2));
  const auto exponent = hn::ShiftRight<kShift>(subtract(normal, root_half));
  const V shifter = all<V>(kShifter<V>);
  const V n = hn::Sub(hn::Sub(as<V>(add(as_signed(shifter), exponent)), shifter),
                      hn::IfThenElseZero(subnormal, all<V>(kShift)));
  const auto fraction = hn::Sub(as_unsigned(normal), hn::ShiftLeft<kShift>(as_unsigned(exponent)));
  const V f = hn::Sub(as<V>(fraction), all<V>(1));
  const V s = hn::Div(f, hn::Add(all<V>(2), f));
  const V z = hn::Mul(s, s);
  const V series = hn::Mul(z, log_series(z));
  const V half_square = hn::Mul(all<V>(0.5), hn::Mul(f, f));
  const V small = hn::Add(hn::Mul(s, hn::Add(half_square, series)), hn::Mul(n, all<V>(kLn2Low<V>)));
  V y = hn::Add(hn::Mul(n, all<V>(kLn2High<V>)), hn::Sub(f, hn::Sub(half_square, small)));
  y = hn::IfThenElse(hn::Lt(x, all<V>(Limits<V>::infinity())), y, x);
  y = hn::IfThenElse(hn::Lt(x, all<V>(0)), all<V>(Limits<V>::quiet_NaN()), y);
  return hn::IfThenElse(hn::Eq(x, all<V>(0)), all<V>(-Limits<V>::infinity()), y);
}

}  // namespace lanewise::detail::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
