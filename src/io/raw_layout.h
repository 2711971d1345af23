#pragma once

// These measure what the values of a file with no header show about its layout.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace lanewise::detail {

// Whether these look like bytes read with the wrong type or offset, whose stray bits spread over
// all exponents.
inline bool implausible(std::span<const double> values, double largest) {
  std::size_t finite = 0;
  std::size_t wild = 0;
  for (const double value : values) {
    const double size = std::abs(value);
    if (!std::isfinite(size)) continue;
    ++finite;
    wild += size > largest || (size > 0 && size < 1e-20) ? 1 : 0;
  }
  return 20 * wild > finite;
}

// Holds the sign and the magnitude of a value, or their sums over `count` values.
struct alignas(16) Traits {
  float sign = 0;
  float magnitude = 0;
  float count = 0;
};

// Gives one trait a mean of 0 and a variance of 1, and returns whether it varies at all.
inline bool standardize(std::span<Traits> values, float Traits::*trait, double count) {
  double sum = 0;
  double squares = 0;
  for (const Traits& value : values) {
    sum += value.*trait;
    squares += static_cast<double>(value.*trait) * value.*trait;
  }
  const double mean = sum / count;
  const double variance = squares / count - mean * mean;
  const double scale = variance > 1e-10 ? 1 / std::sqrt(variance) : 0;
  for (Traits& value : values)
    value.*trait = static_cast<float>((value.*trait - mean) * scale * value.count);
  return scale > 0;
}

// Returns the row length that the values show, if they show one clearly. Columns differ in sign and
// magnitude, so the right length explains much of the variance of both, whether or not the points
// are in scan order. Its multiples explain no more.
inline std::optional<std::size_t> row_period(std::span<const double> sample) {
  constexpr std::size_t kShortest = 3;
  constexpr std::size_t kLongest = 16;
  std::vector<Traits> values(sample.size());
  double count = 0;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    if (!std::isfinite(sample[i])) continue;
    const auto size = static_cast<float>(std::clamp(std::abs(sample[i]), 1e-3, 1e9));
    values[i] = {static_cast<float>((sample[i] > 0) - (sample[i] < 0)), std::log(size), 1};
    ++count;
  }
  if (count < 60) return std::nullopt;
  const int varying = int{standardize(values, &Traits::sign, count)} +
                      int{standardize(values, &Traits::magnitude, count)};

  std::array<double, kLongest + 1> explained{};
  for (std::size_t length = kShortest; length <= kLongest; ++length) {
    explained[length] = -varying * static_cast<double>(length - 1);  // Chance explains so much.
    for (std::size_t column = 0; column < length; ++column) {
      Traits sum;
      for (std::size_t i = column; i < values.size(); i += length) {
        sum = {sum.sign + values[i].sign, sum.magnitude + values[i].magnitude,
               sum.count + values[i].count};
      }
      explained[length] +=
          (sum.sign * sum.sign + sum.magnitude * sum.magnitude) / std::max(sum.count, 1.0F);
    }
  }
  const double best = std::ranges::max(explained);
  if (best < std::max(50.0, 0.05 * count)) return std::nullopt;  // The columns are alike.
  return std::ranges::find_if(explained, [&](double share) { return share > 0.8 * best; }) -
         explained.begin();
}

}  // namespace lanewise::detail
