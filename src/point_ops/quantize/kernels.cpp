#include "point_ops/quantize/kernels.h"

#include <bit>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/quantize/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These build on the helpers above.
#include "grouping/columns-inl.h"
#include "simd/truncate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class T>
std::array<double, 3> read_point(const RowView& points, std::int64_t row) {
  return {load_element<T>(points[row], 0), load_element<T>(points[row], 1),
          load_element<T>(points[row], 2)};
}

// Calls `body(i, x, y, z)` with vectors of the points from `first + i` on. The lanes after the last
// of the `count` points are NaN.
template <class T, class Body>
HWY_INLINE void for_each_vector(const RowView points, std::int64_t first, std::int64_t count,
                                const Body& body) {
  const hn::ScalableTag<Wide<T>> d;
  constexpr std::int64_t kStep = kLanes<decltype(d)>;
  std::int64_t i = 0;
#if !LANEWISE_PORTABLE
  for (const std::int64_t end = loadable_rows(points, first, count); i + kStep <= end; i += kStep) {
    prefetch_ahead<kStep * 4>(reinterpret_cast<const T*>(points[first + i]));
    const auto columns = load_columns<T>(d, points[first + i], points.stride);
    body(i, columns[0], columns[1], columns[2]);
  }
#endif
  for (; i < count; i += kStep) {
    const auto column = [&](int axis) HWY_ATTR {
      std::array<Wide<T>, kStep> lanes;
      for (std::int64_t j = 0; j < kStep; ++j) {
        lanes[j] = i + j < count ? load_element<T>(points[first + i + j], axis)
                                 : std::numeric_limits<Wide<T>>::quiet_NaN();
      }
      return hn::LoadU(d, lanes.data());
    };
    body(i, column(0), column(1), column(2));
  }
}

template <class T>
Bounds find_bounds(const RowView& points, std::int64_t begin, std::int64_t end) {
  using Real = Wide<T>;
  const hn::ScalableTag<Real> d;
  using Vector = hn::Vec<decltype(d)>;
  Vector low[3], high[3];  // NEON's vectors do not fit a std::array.
  for (int axis = 0; axis < 3; ++axis) {
    low[axis] = hn::Set(d, std::numeric_limits<Real>::infinity());
    high[axis] = hn::Set(d, -std::numeric_limits<Real>::infinity());
  }
  for_each_vector<T>(points, begin, end - begin, [&](auto, Vector x, Vector y, Vector z) HWY_ATTR {
    // This is 0 for a finite point. Otherwise it makes every coordinate NaN, which Min and Max
    // skip.
    const Vector spoiler = hn::Or(hn::Or(hn::Sub(x, x), hn::Sub(y, y)), hn::Sub(z, z));
    const auto take = [&](int axis, Vector value) HWY_ATTR {
      low[axis] = hn::Min(low[axis], hn::Or(value, spoiler));
      high[axis] = hn::Max(high[axis], hn::Or(value, spoiler));
    };
    take(0, x);
    take(1, y);
    take(2, z);
  });
  Bounds bounds;
  std::array<Real, kLanes<decltype(d)>> lanes;
#pragma GCC unroll 3
  for (int axis = 0; axis < 3; ++axis) {
    hn::StoreU(low[axis], d, lanes.data());
    bounds.low[axis] = std::ranges::min(lanes);
    hn::StoreU(high[axis], d, lanes.data());
    bounds.high[axis] = std::ranges::max(lanes);
  }
  return bounds;
}

template <class T>
void find_cells(const UnboundedGrid& grid, const Bounds& bounds, std::array<std::int32_t, 3> lowest,
                const RowView& points, std::int64_t first, std::int64_t count, CellBlock& block) {
  using Real = Wide<T>;
  const hn::ScalableTag<Real> given;
  using Vector = hn::Vec<decltype(given)>;
  alignas(64) std::array<std::array<Real, CellBlock::kSize>, 3> columns;
  Vector low[3], high[3];
  for (int axis = 0; axis < 3; ++axis) {
    low[axis] = hn::Set(given, static_cast<Real>(bounds.low[axis]));
    high[axis] = hn::Set(given, static_cast<Real>(bounds.high[axis]));
  }
  // A point outside the bounds is rare. It is moved to their low corner for the arithmetic, and
  // gets the cell -1 afterwards.
  std::array<std::uint16_t, CellBlock::kSize> outside;
  std::int64_t outsiders = 0;
  for_each_vector<T>(points, first, count, [&](auto i, Vector x, Vector y, Vector z) HWY_ATTR {
    const auto store = [&](int axis, Vector value) HWY_ATTR {
      hn::StoreU(value, given, &columns[axis][i]);
      return hn::And(hn::Ge(value, low[axis]), hn::Le(value, high[axis]));
    };
    const auto inside = hn::And(hn::And(store(0, x), store(1, y)), store(2, z));
    constexpr std::uint64_t kAll = (1U << kLanes<decltype(given)>)-1;
    for (auto bits = mask_bits(given, inside) ^ kAll; HWY_UNLIKELY(bits != 0); bits &= bits - 1) {
      const std::int64_t lane = i + std::countr_zero(bits);
      outside[outsiders++] = static_cast<std::uint16_t>(lane);
      for (int axis = 0; axis < 3; ++axis) columns[axis][lane] = hn::GetLane(low[axis]);
    }
  });

  const hn::ScalableTag<double> d;
  using D = decltype(d);
  const hn::Rebind<std::int32_t, D> di;
  for (int axis = 0; axis < 3; ++axis) {
    const auto origin = hn::Set(d, grid.origin[axis]);
    const auto size = hn::Set(d, grid.voxel_size[axis]);
    const auto corner = hn::Set(di, lowest[axis]);
    for (std::int64_t i = 0; i < count; i += kLanes<D>) {
      const auto narrow = hn::LoadU(hn::Rebind<Real, D>(), &columns[axis][i]);
      hn::Vec<D> position;
      if constexpr (sizeof(Real) == 4) {
        position = hn::PromoteTo(d, narrow);
      } else {
        position = narrow;
      }
      const auto cell = floor_to_int(di, hn::Div(hn::Sub(position, origin), size));
      hn::StoreU(hn::Sub(cell, corner), di, &block.axis[axis][i]);
    }
  }
  for (std::int64_t i = 0; i < outsiders; ++i)
    block.axis[0][outside[i]] = block.axis[3][outside[i]] = -1;
}

template <class T>
constexpr QuantizeKernels kKernels{find_bounds<T>, find_cells<T>, read_point<T>};

}  // namespace

QuantizeKernels target_quantize_kernels(DType dtype) {
  return dtype == DType::float16    ? kKernels<Float16>
         : dtype == DType::bfloat16 ? kKernels<BFloat16>
         : dtype == DType::float32  ? kKernels<float>
                                    : kKernels<double>;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

QuantizeKernels quantize_kernels(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, target_quantize_kernels)(dtype);
}

}  // namespace lanewise::detail
#endif
