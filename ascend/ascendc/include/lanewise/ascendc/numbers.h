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
  other,
};

// These convert between a double and the bits of a floating-point type. Encoding rounds to nearest
// even.
LANEWISE_ASCENDC_API std::uint64_t encode(Type type, double value);
LANEWISE_ASCENDC_API double decode(Type type, std::uint64_t bits);

// Holds a 16-bit floating-point number. Scalar arithmetic on it is done in float.
template <Type kType>
class ShortFloat {
 public:
  ShortFloat() = default;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  ShortFloat(T value)
      : bits_(static_cast<std::uint16_t>(encode(kType, static_cast<double>(value)))) {}

  operator float() const { return static_cast<float>(decode(kType, bits_)); }
  ShortFloat operator-() const { return -float{*this}; }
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

namespace AscendC {

using ::bfloat16_t;
using ::half;

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }

}  // namespace AscendC
