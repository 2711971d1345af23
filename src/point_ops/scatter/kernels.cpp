#include "point_ops/scatter/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/scatter/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "grouping/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class T>
void read_cells(const RowView& view, const Largest& largest, std::int64_t first, std::int64_t count,
                CellBlock& block) {
  const RowView coors = view;
  std::int64_t done = 0;
#if !LANEWISE_PORTABLE
  if constexpr (sizeof(T) == 4) {
    const hn::ScalableTag<T> d;
    constexpr std::int64_t kStep = kLanes<decltype(d)>;
    const auto set = [&](int axis) HWY_ATTR { return hn::Set(d, static_cast<T>(largest[axis])); };
    const std::array bounds{set(0), set(1), set(2), set(3)};
    for (const std::int64_t end = loadable_rows(coors, first, count); done + kStep <= end;
         done += kStep) {
      const auto columns = load_columns<T>(d, coors[first + done], coors.stride);
#pragma GCC unroll 4
      for (int axis = 0; axis < 4; ++axis) {
        const auto outside = hn::Lt(bounds[axis], columns[axis]);
        hn::StoreU(hn::IfThenElse(outside, hn::Set(d, -1), columns[axis]), d,
                   &block.axis[axis][done]);
      }
    }
  }
#endif
  for (int axis = 0; axis < coors.columns; ++axis) {
    const auto bound = static_cast<std::uint64_t>(largest[axis]);
    for (std::int64_t i = done; i < count; ++i) {
      const auto value = static_cast<std::uint64_t>(load_unaligned<T>(coors[first + i], axis));
      block.axis[axis][i] = value <= bound ? static_cast<std::int32_t>(value) : -1;
    }
  }
}

template <class T>
Largest find_largest(const RowView& coors, std::int64_t begin, std::int64_t end) {
  std::array<T, 4> largest{};
  std::int64_t row = begin;
#if !LANEWISE_PORTABLE
  if constexpr (sizeof(T) == 4) {
    const hn::Full128<T> d;
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (const std::int64_t last = begin + loadable_rows(coors, begin, end - begin);
         row + 2 <= last; row += 2) {
      even = hn::Max(even, load_blocks<T>(d, coors[row], 0));
      odd = hn::Max(odd, load_blocks<T>(d, coors[row + 1], 0));
    }
    hn::StoreU(hn::Max(even, odd), d, largest.data());
  }
#endif
  Largest result{};
  for (int axis = 0; axis < coors.columns; ++axis) {
    T value = largest[axis];
    for (std::int64_t i = row; i < end; ++i)
      value = std::max(value, load_unaligned<T>(coors[i], axis));
    result[axis] = value;
  }
  return result;
}

}  // namespace

CoordinateKernels target_coordinate_kernels(DType dtype) {
  if (dtype == DType::int32) return {find_largest<std::int32_t>, read_cells<std::int32_t>};
  return {find_largest<std::int64_t>, read_cells<std::int64_t>};
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

CoordinateKernels coordinate_kernels(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, target_coordinate_kernels)(dtype);
}

}  // namespace lanewise::detail
#endif
