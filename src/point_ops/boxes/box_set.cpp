#include "point_ops/boxes/box_set.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "point_ops/boxes/rotation.h"

namespace lanewise::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// OpenPCDet compares float32 offsets with limits in float64. Rounding a limit up gives the same
// answers for <, and rounding it down gives the same for <=.
template <class Real>
Real round_up_to(double value) {
  const auto nearest = static_cast<Real>(value);
  return nearest < value ? std::nextafter(nearest, static_cast<Real>(kInfinity)) : nearest;
}

// A box whose heading is not finite keeps a size of zero, and so holds no point.
template <class Real>
Box<Real> read_box(const RowView& rows, std::int64_t row, double margin) {
  const auto exact = [&](int index) -> double {
    return rows.dtype == DType::float64 ? load_unaligned<double>(rows[row], index)
                                        : load_unaligned<float>(rows[row], index);
  };
  const auto column = [&](int index) { return static_cast<Real>(exact(index)); };
  if (!std::isfinite(column(6))) return {};
  const auto [cos, sin] = rotation_by(column(6));
  const double rounded_margin = static_cast<Real>(margin);
  Box<Real> box{
      {column(0), column(1), column(2)},
      {round_up_to<Real>(column(3) / 2.0 + rounded_margin),
       round_up_to<Real>(column(4) / 2.0 + rounded_margin), -round_up_to<Real>(column(5) / -2.0)},
      static_cast<Real>(cos),
      static_cast<Real>(sin)};
  // Near the origin the centre stays rounded, as in OpenPCDet.
  const double noticeable = 0x1p-11 * std::ranges::min(box.half_size);
  for (int axis = 0; axis < 3; ++axis) {
    const double rest = exact(axis) - box.centre[axis];
    if (!std::isfinite(rest) || std::abs(rest) <= std::max(noticeable, 0.0)) continue;
    box.residue[axis] = static_cast<Real>(rest);
    box.far = true;
  }
  return box;
}

struct Interval {
  double low = kInfinity;
  double high = -kInfinity;
};

// Bounds x or y for the points that the kernel can find in the box. It is empty if there are none.
template <class Real>
Interval extent(const Box<Real>& box, int axis) {
  const double along = box.half_size[axis];
  const double across = box.half_size[1 - axis];
  if (!(along > 0 && across > 0 && std::isfinite(box.centre[axis]))) return {};
  if (std::isinf(along + across)) return {-kInfinity, kInfinity};
  // The slack is far more than the kernel's rounding errors, those from underflow included.
  const double slack = 1e-4 * (along + across) + std::numeric_limits<Real>::min();
  const double reach = std::abs(box.cos) * along + std::abs(box.sin) * across + slack;
  const double centre = double{box.centre[axis]} + box.residue[axis];
  return {centre - reach, centre + reach};
}

// Returns the interval that the bins divide. It leaves out a few boxes that are far from the rest,
// which would otherwise crowd those into one bin.
template <class Real>
Interval binned_interval(std::span<const Box<Real>> boxes, int axis) {
  std::array<double, kBoxesPerSet> lows;
  std::array<double, kBoxesPerSet> highs;
  int count = 0;
  for (const Box<Real>& box : boxes) {
    const auto [low, high] = extent(box, axis);
    if (!std::isfinite(high - low)) continue;
    lows[count] = low;
    highs[count++] = high;
  }
  if (count == 0) return {};
  const int few = count / 8;
  std::nth_element(lows.begin(), lows.begin() + few, lows.begin() + count);
  std::nth_element(highs.begin(), highs.begin() + few, highs.begin() + count, std::greater());
  Interval all{lows[few], highs[few]};
  const double near = 8 * (all.high - all.low);
  for (int i = 0; i < few; ++i) {
    if (lows[i] >= lows[few] - near) all.low = std::min(all.low, lows[i]);
    if (highs[i] <= highs[few] + near) all.high = std::max(all.high, highs[i]);
  }
  return all;
}

template <class Real>
void fill_index(std::span<const Box<Real>> boxes, int axis, AxisIndex<Real>& index) {
  const Interval all = binned_interval(boxes, axis);
  // The first and the last bin receive every point beyond that, and hold only the far boxes.
  const double width = (all.high - all.low) / (kBoxBins - 4);
  const auto origin = static_cast<Real>(all.low - 2 * width);
  const auto scale = static_cast<Real>(1 / width);
  if (std::isfinite(origin) && std::isnormal(scale)) {
    index.origin = origin;
    index.scale = scale;
  }
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    const auto [low, high] = extent(boxes[i], axis);
    const int last = index.bin(static_cast<Real>(high));
    for (int bin = index.bin(static_cast<Real>(low)); bin <= last; ++bin) {
      index.masks[bin] |= std::uint64_t{1} << i;
    }
  }
}

}  // namespace

template <class Real>
BoxSet<Real>::BoxSet(const RowView& rows, std::int64_t first_row, double margin)
    : first(static_cast<std::int32_t>(first_row)) {
  const std::size_t count = std::min<std::int64_t>(kBoxesPerSet, rows.count - first_row);
  for (std::size_t i = 0; i < count; ++i) {
    boxes[i] = read_box<Real>(rows, first_row + static_cast<std::int64_t>(i), margin);
  }
  for (int axis = 0; axis < 2; ++axis) fill_index<Real>({boxes.data(), count}, axis, axes[axis]);
}

template struct BoxSet<float>;
template struct BoxSet<double>;

}  // namespace lanewise::detail
