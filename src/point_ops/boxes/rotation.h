#pragma once

#include <array>
#include <cmath>
#include <numbers>

namespace lanewise::detail {

struct Rotation {
  double cos;
  double sin;
};

// Sums 1 - x^2 / (n (n + 1)) + ..., the Taylor series of cos(x) for n = 1 and of sin(x) / x for
// n = 2. Ten terms reach double precision for |x| <= pi / 4.
inline double taylor_series(double x, int n) {
  double sum = 1;
  for (int k = n + 16; k >= n; k -= 2) sum = 1 - sum * (x * x) / (k * (k + 1));
  return sum;
}

// The last bits of the C library's sine and cosine differ between versions and processors. This
// uses only operations whose results IEEE 754 defines exactly. `angle` is finite.
inline Rotation rotation_by(double angle) {
  // The error of this step is less than the spacing of doubles around such an angle.
  if (std::abs(angle) > 0x1p20) angle = std::fmod(angle, 2 * std::numbers::pi);
  const double quarters = std::round(angle * (2 / std::numbers::pi));
  // The two constants add up to pi / 2. The first has 33 bits, so its product is exact.
  const double rest = angle - quarters * 0x1.921fb544p0 - quarters * 0x1.0b4611a626331p-34;
  const double cos = taylor_series(rest, 1);
  const double sin = rest * taylor_series(rest, 2);
  const std::array<Rotation, 4> by_quadrant{{{cos, sin}, {-sin, cos}, {-cos, -sin}, {sin, -cos}}};
  return by_quadrant[static_cast<int>(quarters) & 3];
}

}  // namespace lanewise::detail
