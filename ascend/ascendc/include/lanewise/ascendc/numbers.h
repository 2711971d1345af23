#pragma once

// This header defines the element types. Calls pass a Type and raw bits to the library, which keeps
// the templates thin.

#include <cstring>
#include <type_traits>

#include "lanewise/ascendc/qualifiers.h"

namespace lanewise::ascendc::detail {

enum class Type : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  int4,
  other,
};

// Returns the bits of the nearest float16 or bfloat16. Ties go to even.
constexpr std::uint16_t narrow(Type type, double value) {
  const int fraction_bits = type == Type::float16 ? 10 : 7;
  const int least_exponent = type == Type::float16 ? -14 : -126;
  const std::uint64_t infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const auto bits = __builtin_bit_cast(std::uint64_t, value);
  const std::uint64_t sign = bits >> 48 & 0x8000;
  const std::uint64_t fraction = bits << 12 >> 12;
  const int exponent = static_cast<int>(bits >> 52 & 0x7FF) - 1023;
  if (exponent == 1024 && fraction != 0)
    return sign | infinity | (fraction | std::uint64_t{1} << 51) >> (52 - fraction_bits);
  const int above = exponent - least_exponent;
  const int shift = 52 - fraction_bits - (above < 0 ? above : 0);
  if (shift > 53) return sign;
  const std::uint64_t digits = fraction | std::uint64_t{1} << 52;
  // The leading digit, and a carry from rounding, add to the exponent.
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(above < 0 ? 0 : above) << fraction_bits) +
      ((digits + (std::uint64_t{1} << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift);
  return sign | (magnitude < infinity ? magnitude : infinity);
}

constexpr float widen(Type type, std::uint16_t bits) {
  const std::uint32_t word = bits;
  if (type == Type::bfloat16) return __builtin_bit_cast(float, word << 16);
  const std::uint32_t magnitude = word & 0x7FFF;
  if (magnitude < 0x400)
    return static_cast<float>(magnitude) * (word == magnitude ? 0x1p-24F : -0x1p-24F);
  const std::uint32_t bias = magnitude < 0x7C00 ? 112 : 224;
  return __builtin_bit_cast(float, (word & 0x8000) << 16 | ((magnitude << 13) + (bias << 23)));
}

// Two of these share a byte of a tensor. As on an NPU, the type itself has the size 1.
struct Int4 {
  std::int8_t pair;
};

// Holds a 16-bit floating-point number. Scalar arithmetic on it is done in float.
template <Type kType>
class ShortFloat {
 public:
  ShortFloat() = default;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  constexpr ShortFloat(T value) : bits_(narrow(kType, static_cast<double>(value))) {}

  constexpr operator float() const { return widen(kType, bits_); }
  constexpr ShortFloat operator-() const { return -float{*this}; }
  ShortFloat& operator+=(float other) { return *this = *this + other; }
  ShortFloat& operator-=(float other) { return *this = *this - other; }
  ShortFloat& operator*=(float other) { return *this = *this * other; }
  ShortFloat& operator/=(float other) { return *this = *this / other; }

 private:
  std::uint16_t bits_;
};

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, float>) return Type::float32;
  if (std::is_same_v<T, ShortFloat<Type::float16>>) return Type::float16;
  if (std::is_same_v<T, ShortFloat<Type::bfloat16>>) return Type::bfloat16;
  if (std::is_same_v<T, Int4>) return Type::int4;
  if (!std::is_integral_v<T>) return Type::other;
  const bool is_signed = std::is_signed_v<T>;
  if (sizeof(T) == 1) return is_signed ? Type::int8 : Type::uint8;
  if (sizeof(T) == 2) return is_signed ? Type::int16 : Type::uint16;
  if (sizeof(T) == 4) return is_signed ? Type::int32 : Type::uint32;
  return is_signed ? Type::int64 : Type::uint64;
}

template <class T>
std::uint64_t to_bits(const T& value) {
  static_assert(sizeof(T) <= 8, "an element has at most 8 bytes");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T from_bits(std::uint64_t bits) {
  static_assert(sizeof(T) <= 8, "an element has at most 8 bytes");
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

// Equals T, but keeps a parameter out of template argument deduction.
template <class T>
using Scalar = typename std::enable_if<true, T>::type;

}  // namespace lanewise::ascendc::detail

using half = lanewise::ascendc::detail::ShortFloat<lanewise::ascendc::detail::Type::float16>;
using bfloat16_t = lanewise::ascendc::detail::ShortFloat<lanewise::ascendc::detail::Type::bfloat16>;
using int4b_t = lanewise::ascendc::detail::Int4;
using float16_t = half;
using float32_t = float;

namespace AscendC {

using ::bfloat16_t;
using ::half;
using ::int4b_t;

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }

}  // namespace AscendC
