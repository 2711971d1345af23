#pragma once

// This header defines the order in which the mode breaks ties, on every back end.

#include <cstdint>

#include "lanewise/dtype.h"

namespace lanewise::detail {

// Maps an element's bits to unsigned numbers that sort as the values do. All NaNs get one rank
// above infinity, and -0.0 gets the rank of 0.0.
class Ranking {
 public:
  constexpr explicit Ranking(DType dtype)
      : sign_(dtype == DType::boolean || (dtype >= DType::uint8 && dtype <= DType::uint64)
                  ? 0
                  : std::uint64_t{1} << (8 * size_of(dtype) - 1)),
        infinity_(dtype == DType::float16    ? 0x7C00
                  : dtype == DType::bfloat16 ? 0x7F80
                  : dtype == DType::float32  ? 0x7F800000
                  : dtype == DType::float64  ? 0x7FF0000000000000
                                             : 0) {}

  constexpr std::uint64_t rank(std::uint64_t bits) const {
    if (infinity_ == 0) return bits ^ sign_;
    const std::uint64_t magnitude = bits & ~sign_;
    // This is the rank of a quiet NaN.
    if (magnitude > infinity_) return sign_ + (infinity_ | infinity_ >> 1);
    return bits == magnitude ? sign_ + magnitude : sign_ - magnitude;
  }

  constexpr bool is_nan(std::uint64_t bits) const {
    return infinity_ != 0 && (bits & ~sign_) > infinity_;
  }

  constexpr std::uint64_t bits(std::uint64_t rank) const {
    return infinity_ == 0 || rank >= sign_ ? rank ^ sign_ : (sign_ - rank) | sign_;
  }

 private:
  std::uint64_t sign_;
  std::uint64_t infinity_;  // It is 0 for integers.
};

}  // namespace lanewise::detail
