#pragma once

// These inputs and comparisons of simd_test.cpp do not depend on the target.

#include <gtest/gtest.h>
#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace lanewise::detail {

template <class T>
using BitsOf = hwy::UnsignedFromSize<sizeof(T)>;

template <class T>
std::uint64_t bits_of(T value) {
  return std::bit_cast<BitsOf<T>>(value);
}

// Arithmetic may choose any NaN.
template <class T>
std::uint64_t bits_or_any_nan(T value) {
  return std::isnan(value) ? ~std::uint64_t{0} : bits_of(value);
}

[[gnu::noinline]] inline void expect(const char* what, std::uint64_t a, std::uint64_t b,
                                     std::uint64_t actual, std::uint64_t expected) {
  EXPECT_EQ(actual, expected) << what << " of 0x" << std::hex << a << " and 0x" << b;
}

// There are sixteen values, so that their pairs fill whole vectors on every target.
template <class T>
std::array<T, 16> edge_values() {
  using Limits = std::numeric_limits<T>;
  constexpr T kMax = Limits::max();
  constexpr T kLowest = Limits::lowest();
  if constexpr (std::is_floating_point_v<T>) {
    // clang-format off
    return {0, -T{0}, 1, -1, 3, T{1} / 3, -2.5, 1 + Limits::epsilon(), Limits::denorm_min(),
            Limits::min(), kMax, kLowest, Limits::infinity(), -Limits::infinity(),
            Limits::quiet_NaN(), -Limits::signaling_NaN()};
    // clang-format on
  } else {
    // The last two are ties when they become floats.
    // clang-format off
    return {0, 1, 2, 7, 100, T(-1), T(-2), T(-100), kMax, kMax - 1, kMax / 2, kMax / 2 + 1,
            kLowest, kLowest + 1, T((1 << 24) + 1), T((1 << 24) + 3)};
    // clang-format on
  }
}

template <class T>
struct Pairs {
  static constexpr int kCount = 256;
  T a[kCount];
  T b[kCount];

  [[gnu::noinline]] Pairs() {
    const auto values = edge_values<T>();
    for (int i = 0; i < kCount; ++i) {
      a[i] = values[i % 16];
      b[i] = values[(i + i / 16) % 16];
    }
  }

  [[gnu::noinline]] void check(const char* what, const T* actual, T (*reference)(T, T),
                               std::uint64_t (*key)(T)) const {
    for (int i = 0; i < kCount; ++i) {
      expect(what, bits_of(a[i]), bits_of(b[i]), key(actual[i]), key(reference(a[i], b[i])));
    }
  }
};

// Returns the value of a 16-bit float with this many bits of fraction, from the format's
// definition. It must be positive and finite.
inline float decode(int bits, int fraction_bits) {
  const int exponent = bits >> fraction_bits;
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int digits = (bits & ((1 << fraction_bits) - 1)) | (exponent > 0 ? 1 << fraction_bits : 0);
  return std::ldexp(static_cast<float>(digits), std::max(exponent, 1) - bias - fraction_bits);
}

}  // namespace lanewise::detail

// Compares two expressions in `a` and `b`, one on vectors and one on values of type T.
#define LANEWISE_EXPECT_LANES(key, on_vectors, on_values)                                  \
  {                                                                                        \
    T actual[Pairs<T>::kCount];                                                            \
    for (int i = 0; i < Pairs<T>::kCount; i += kLanes<decltype(d)>) {                      \
      const auto a = hn::LoadU(d, pairs.a + i);                                            \
      [[maybe_unused]] const auto b = hn::LoadU(d, pairs.b + i);                           \
      hn::StoreU(on_vectors, d, actual + i);                                               \
    }                                                                                      \
    pairs.check(                                                                           \
        #on_vectors, actual, [](T a, [[maybe_unused]] T b) { return T(on_values); }, key); \
  }
#define EXPECT_BITS(on_vectors, on_values) LANEWISE_EXPECT_LANES(bits_of<T>, on_vectors, on_values)
#define EXPECT_VALUES(on_vectors, on_values) \
  LANEWISE_EXPECT_LANES(bits_or_any_nan<T>, on_vectors, on_values)
#define EXPECT_MASK(on_vectors, on_values) \
  EXPECT_BITS(hn::IfThenElseZero(on_vectors, hn::Set(d, 1)), on_values)
