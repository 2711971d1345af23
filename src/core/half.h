#pragma once

// These functions convert single 16-bit floats. They use integer operations or exact float ones, so
// the floating-point environment cannot change them.

#include <algorithm>
#include <bit>
#include <cstdint>

namespace lanewise::detail {

struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

// Returns the bits of the value nearest to `value`, ties to even, in a narrower IEEE format.
template <int kExponentBits, int kFractionBits>
constexpr std::uint32_t narrow_bits(double value) {
  constexpr std::uint32_t kInfinity = ((1U << kExponentBits) - 1) << kFractionBits;
  constexpr std::uint64_t kOne = 1;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto sign = static_cast<std::uint32_t>(bits >> 63) << (kExponentBits + kFractionBits);
  const std::uint64_t magnitude = bits & ~(kOne << 63);
  if (magnitude > 0x7FF * (kOne << 52)) return sign | kInfinity | (1U << (kFractionBits - 1));

  const int exponent = static_cast<int>(magnitude >> 52) - 1023 + (1 << (kExponentBits - 1)) - 1;
  const int shift = 52 - kFractionBits + std::max(0, 1 - exponent);
  if (shift > 54) return sign;
  const std::uint64_t significand = (magnitude & ((kOne << 52) - 1)) | (kOne << 52);
  const std::uint64_t odd = (significand >> shift) & 1;
  const std::uint64_t rounded = (significand + (kOne << (shift - 1)) - 1 + odd) >> shift;
  // The significand's leading bit, and any carry out of it, add to the exponent field.
  const auto field = static_cast<std::uint64_t>(std::max(0, exponent - 1)) << kFractionBits;
  return sign | static_cast<std::uint32_t>(std::min<std::uint64_t>(field + rounded, kInfinity));
}

constexpr Float16 to_float16(double value) {
  return {static_cast<std::uint16_t>(narrow_bits<5, 10>(value))};
}
constexpr BFloat16 to_bfloat16(double value) {
  return {static_cast<std::uint16_t>(narrow_bits<8, 7>(value))};
}
constexpr float to_float32(double value) { return std::bit_cast<float>(narrow_bits<8, 23>(value)); }

constexpr float widen(BFloat16 value) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(value.bits) << 16);
}

constexpr float widen(Float16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = value.bits & 0x7FFFU;
  if (magnitude < 0x400) {
    return std::bit_cast<float>(
        sign | std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const std::uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

}  // namespace lanewise::detail
