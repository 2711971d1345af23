#pragma once

// This spells the numbers of a text table.

#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace lanewise::detail {

// Appends the fewest digits that read back as `value`. As in Python, a whole number ends in ".0",
// which tells a reader that its column holds floats.
inline void append_float(std::string& text, double value) {
  const double size = std::abs(value);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  const auto end = std::to_chars(digits.begin(), digits.end(), std::isnan(value) ? size : value,
                                 fixed ? std::chars_format::fixed : std::chars_format::scientific);
  text.append(digits.begin(), end.ptr);
  if (fixed && value == std::trunc(value)) text += ".0";
}

}  // namespace lanewise::detail
