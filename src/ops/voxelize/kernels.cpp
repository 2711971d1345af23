#include "ops/voxelize/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/voxelize/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "grouping/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class T, class Key>
std::int64_t scalar_cells(VoxelGrid grid, RowView points, std::int64_t begin, std::int64_t end,
                          Key* keys, std::uint32_t* rows) {
  using Real = Wide<T>;
  std::int64_t count = 0;
  for (std::int64_t row = begin; row < end; ++row) {
    Key key = 0;
    bool inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      Real cell;
      if constexpr (kIsHalf<T>) {
        cell = widen(load_unaligned<T>(points[row], axis));
      } else {
        cell = load_unaligned<T>(points[row], axis);
      }
      cell = (cell - static_cast<Real>(grid.min[axis])) / static_cast<Real>(grid.size[axis]);
      inside &= (cell >= 0) & (cell < static_cast<Real>(grid.cells[axis]));
      const auto index = static_cast<std::int32_t>(inside ? cell : 0);
      key |= static_cast<Key>(index) << grid.key.shift[2 - axis];
    }
    keys[count] = key;
    rows[count] = static_cast<std::uint32_t>(row);
    count += inside;
  }
  return count;
}

#if !LANEWISE_PORTABLE

// Takes whole vectors of points from `begin` on, and advances it.
template <class T>
std::int64_t vector_cells(VoxelGrid grid, RowView points, std::int64_t& begin, std::int64_t end,
                          std::uint32_t* keys, std::uint32_t* rows) {
  const hn::ScalableTag<float> d;
  using D = decltype(d);
  const hn::RebindToSigned<D> di;
  const hn::RebindToUnsigned<D> du;
  const auto set = [&](auto value) HWY_ATTR { return hn::Set(d, static_cast<float>(value)); };
  const std::array min{set(grid.min[0]), set(grid.min[1]), set(grid.min[2])};
  const std::array size{set(grid.size[0]), set(grid.size[1]), set(grid.size[2])};
  const std::array cells{set(grid.cells[0]), set(grid.cells[1]), set(grid.cells[2])};

  std::int64_t count = 0;
  std::int64_t row = begin;
  for (; row + kLanes<D> <= end; row += kLanes<D>) {
    prefetch_ahead<kLanes<D> * 5>(reinterpret_cast<const T*>(points[row]));
    const auto position = load_columns<T>(d, points[row], points.stride);
    auto key = hn::Zero(du);
    auto inside = hn::Eq(key, key);
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; ++axis) {
      const auto cell = hn::Div(hn::Sub(position[axis], min[axis]), size[axis]);
      const auto within = hn::And(hn::Ge(cell, hn::Zero(d)), hn::Lt(cell, cells[axis]));
      inside = hn::And(inside, hn::RebindMask(du, within));
      const auto index = hn::BitCast(du, hn::ConvertTo(di, cell));
      key = hn::Or(key, hn::ShiftLeftSame(index, grid.key.shift[2 - axis]));
    }
    count += store_keys(du, key, inside, row, keys + count, rows + count);
  }
  begin = row;
  return count;
}

#endif

template <class T>
std::int64_t find_cells(const VoxelGrid& grid, const RowView& points, std::int64_t begin,
                        std::int64_t end, void* keys, std::uint32_t* rows) {
  if (grid.key.wide()) {
    return scalar_cells<T>(grid, points, begin, end, static_cast<std::uint64_t*>(keys), rows);
  }
  auto* const narrow_keys = static_cast<std::uint32_t*>(keys);
  std::int64_t count = 0;
#if !LANEWISE_PORTABLE
  if constexpr (!std::is_same_v<T, double>) {
    count =
        vector_cells<T>(grid, points, begin, loadable_end(points, begin, end), narrow_keys, rows);
  }
#endif
  return count + scalar_cells<T>(grid, points, begin, end, narrow_keys + count, rows + count);
}

}  // namespace

CellKernel choose_cell_kernel(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return find_cells<Float16>;
    case DType::bfloat16:
      return find_cells<BFloat16>;
    case DType::float32:
      return find_cells<float>;
    default:
      return find_cells<double>;
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

// A float is NaN or infinite if its whole exponent field is set.
template <class Bits>
std::int64_t count_with_all_set(RowView points, Bits exponent) {
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < points.count; ++row) {
    bool found = false;
    for (int axis = 0; axis < 3; ++axis) {
      found |= (load_unaligned<Bits>(points[row], axis) & exponent) == exponent;
    }
    count += found;
  }
  return count;
}

}  // namespace

CellKernel cell_kernel(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, choose_cell_kernel)(dtype);
}

std::int64_t count_not_finite(const RowView& points) {
  switch (points.dtype) {
    case DType::float16:
      return count_with_all_set<std::uint16_t>(points, 0x7C00);
    case DType::bfloat16:
      return count_with_all_set<std::uint16_t>(points, 0x7F80);
    case DType::float32:
      return count_with_all_set<std::uint32_t>(points, 0x7F800000);
    default:
      return count_with_all_set<std::uint64_t>(points, 0x7FF0000000000000);
  }
}

}  // namespace lanewise::detail
#endif
