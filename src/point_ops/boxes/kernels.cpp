// A point can only lie in the boxes that reach into both its x bin and its y bin. Each vector of
// points is tested against the boxes that remain for any of its lanes, which are usually none.

#include "point_ops/boxes/kernels.h"

#include <bit>
#include <limits>

#include "core/check.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/boxes/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These build on the helpers above.
#include "grouping/columns-inl.h"
#include "simd/truncate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class Real>
struct Tile {
  alignas(kCacheLine) Real position[3][kBoxTile];
  alignas(kCacheLine) std::int32_t bin[2][kBoxTile];
};

// Fills the positions, and pads the last vector with NaN, which lies in no box.
template <class T, class D>
HWY_INLINE void load_positions(D d, RowView points, std::int64_t first, std::int64_t count,
                               Tile<Wide<T>>& tile) {
  std::int64_t i = 0;
#if !LANEWISE_PORTABLE
  for (const std::int64_t end = loadable_rows(points, first, count); i + kLanes<D> <= end;
       i += kLanes<D>) {
    prefetch_ahead<kLanes<D> * 5>(reinterpret_cast<const T*>(points[first + i]));
    const auto columns = load_columns<T>(d, points[first + i], points.stride);
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; ++axis) hn::StoreU(columns[axis], d, &tile.position[axis][i]);
  }
#endif
  for (int axis = 0; axis < 3; ++axis) {
    Wide<T>* const to = tile.position[axis];
    for (std::int64_t row = i; row < count; ++row) {
      to[row] = load_element<T>(points[first + row], axis);
    }
    std::fill(to + count, to + round_up(count, hn::MaxLanes(d)),
              std::numeric_limits<Wide<T>>::quiet_NaN());
  }
}

// This is AxisIndex::bin() on vectors. A NaN gets bin 0.
template <class D, class Real>
HWY_INLINE void find_bins(D d, const AxisIndex<Real>& index, const Real* positions,
                          std::int64_t count, std::int32_t* bins) {
  const hn::Rebind<std::int32_t, D> di;
  const auto origin = hn::Set(d, index.origin);
  const auto scale = hn::Set(d, index.scale);
  const auto last = hn::Set(d, Real{kBoxBins - 1});
  for (std::int64_t i = 0; i < count; i += kLanes<D>) {
    const auto scaled = hn::Mul(hn::Sub(hn::LoadU(d, positions + i), origin), scale);
    const auto clamped = hn::IfThenElseZero(hn::Lt(hn::Zero(d), scaled), hn::Min(scaled, last));
    hn::StoreU(truncate(di, clamped), di, bins + i);
  }
}

template <class D, class Real>
HWY_INLINE hn::Mask<D> inside(D d, const Box<Real>& box, const Tile<Real>& tile, std::int64_t i) {
  const auto from_centre = [&](int axis) HWY_ATTR {
    return hn::Sub(hn::LoadU(d, &tile.position[axis][i]), hn::Set(d, box.centre[axis]));
  };
  auto dx = from_centre(0);
  auto dy = from_centre(1);
  auto dz = from_centre(2);
  if (HWY_UNLIKELY(box.far)) {
    dx = hn::Sub(dx, hn::Set(d, box.residue[0]));
    dy = hn::Sub(dy, hn::Set(d, box.residue[1]));
    dz = hn::Sub(dz, hn::Set(d, box.residue[2]));
  }
  const auto magnitude = [&](auto v) HWY_ATTR { return hn::AndNot(hn::Set(d, -Real{0}), v); };
  const auto cos = hn::Set(d, box.cos);
  const auto sin = hn::Set(d, box.sin);
  const auto x = hn::Add(hn::Mul(dx, cos), hn::Mul(dy, sin));
  const auto y = hn::Sub(hn::Mul(dy, cos), hn::Mul(dx, sin));
  return hn::And(hn::And(hn::Lt(magnitude(x), hn::Set(d, box.half_size[0])),
                         hn::Lt(magnitude(y), hn::Set(d, box.half_size[1]))),
                 hn::Le(magnitude(dz), hn::Set(d, box.half_size[2])));
}

template <class T>
void find_boxes(const BoxSet<Wide<T>>& set, const RowView& points, std::int64_t first,
                std::int64_t count, std::int32_t* found) {
  using Real = Wide<T>;
  const hn::ScalableTag<Real> d;
  using D = decltype(d);
  const hn::Rebind<std::int32_t, D> di;
  Tile<Real> tile;
  load_positions<T>(d, points, first, count, tile);
  for (int axis = 0; axis < 2; ++axis) {
    find_bins(d, set.axes[axis], tile.position[axis], count, tile.bin[axis]);
  }

  // Listing the vectors that have candidates takes no branch, which shuffled points would defeat.
  std::array<std::uint64_t, kBoxTile / kLanes<D>> masks;
  std::array<std::int64_t, kBoxTile / kLanes<D>> starts;
  std::int64_t listed = 0;
  for (std::int64_t i = 0; i < count; i += kLanes<D>) {
    std::uint64_t mask = 0;
#pragma GCC unroll 16
    for (std::int64_t lane = 0; lane < kLanes<D>; ++lane) {
      mask |= set.axes[0].masks[tile.bin[0][i + lane]] & set.axes[1].masks[tile.bin[1][i + lane]];
    }
    masks[listed] = mask;
    starts[listed] = i;
    listed += mask != 0;
    hn::StoreU(hn::Set(di, -1), di, found + i);
  }

  for (std::int64_t k = 0; k < listed; ++k) {
    auto best = hn::Set(d, Real{-1});
    // The boxes are taken from last to first, so the first one that holds a point wins.
    for (std::uint64_t mask = masks[k]; mask != 0;) {
      const int box = kBoxesPerSet - 1 - std::countl_zero(mask);
      mask ^= std::uint64_t{1} << box;
      best = hn::IfThenElse(inside(d, set.boxes[box], tile, starts[k]),
                            hn::Set(d, static_cast<Real>(box)), best);
    }
    const auto index = truncate(di, best);
    hn::StoreU(hn::Or(hn::Add(index, hn::Set(di, set.first)), hn::BroadcastSignBit(index)), di,
               found + starts[k]);
  }
}

}  // namespace

BoxKernel<float> float_box_kernel(DType dtype) {
  if (dtype == DType::float32) return find_boxes<float>;
  return dtype == DType::float16 ? find_boxes<Float16> : find_boxes<BFloat16>;
}

BoxKernel<double> double_box_kernel() { return find_boxes<double>; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

template <>
BoxKernel<float> box_kernel<float>(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, float_box_kernel)(dtype);
}

template <>
BoxKernel<double> box_kernel<double>(Isa isa, DType /*dtype*/) {
  return LANEWISE_DISPATCH(isa, double_box_kernel)();
}

}  // namespace lanewise::detail
#endif
