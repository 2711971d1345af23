#pragma once

// A set holds boxes in the form that the kernel tests, with an index that rules out most of them
// for a point.

#include <array>
#include <cstdint>

#include "grouping/rows.h"

namespace lanewise::detail {

inline constexpr int kBoxesPerSet = 64;  // Each box is one bit of a 64-bit mask.
inline constexpr int kBoxBins = 256;     // The masks of both axes take 4 KB of L1.

template <class Real>
struct Box {
  std::array<Real, 3> centre;
  std::array<Real, 3> half_size;  // It includes the margin on x and y.
  Real cos;
  Real sin;
  // If rounding would move the centre noticeably, `far` is set and this is the rest of it.
  std::array<Real, 3> residue{};
  bool far = false;
};

// Divides the x or the y axis into bins, and records which boxes reach into each.
template <class Real>
struct AxisIndex {
  // The bin never decreases as `position` grows, whatever the rounding. The kernel must compute it
  // with the same operations, so that a point between a box's ends falls between their bins.
  int bin(Real position) const {
    const Real scaled = (position - origin) * scale;
    return static_cast<int>(scaled > 0 ? (scaled < kBoxBins - 1 ? scaled : kBoxBins - 1) : 0);
  }

  Real origin = 0;
  Real scale = 1;
  std::array<std::uint64_t, kBoxBins> masks{};
};

// Holds up to kBoxesPerSet rows of `rows` from `first_row` on. The rows are float32 or float64.
template <class Real>
struct BoxSet {
  BoxSet(const RowView& rows, std::int64_t first_row, double margin);

  std::int32_t first;
  std::array<Box<Real>, kBoxesPerSet> boxes{};
  std::array<AxisIndex<Real>, 2> axes;
};

extern template struct BoxSet<float>;
extern template struct BoxSet<double>;

}  // namespace lanewise::detail
