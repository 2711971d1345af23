#include "point_ops/voxelize/kernels.h"

#include "grouping/nearest.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/voxelize/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These build on the helpers above.
#include "grouping/columns-inl.h"
#include "simd/truncate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

#if !LANEWISE_PORTABLE

// Takes whole vectors of points, and returns how many points those are.
template <class T>
std::int64_t vector_cells(const VoxelGrid& grid, RowView points, std::int64_t first,
                          std::int64_t count, CellBlock& block) {
  using Real = Wide<T>;
  const hn::ScalableTag<Real> d;
  using D = decltype(d);
  const hn::Rebind<std::int32_t, D> di;
  const auto set = [&](auto value) HWY_ATTR { return hn::Set(d, static_cast<Real>(value)); };
  const std::array min{set(grid.min[0]), set(grid.min[1]), set(grid.min[2])};
  const std::array size{set(grid.size[0]), set(grid.size[1]), set(grid.size[2])};
  const std::array cells{set(grid.cells[0]), set(grid.cells[1]), set(grid.cells[2])};

  std::int64_t i = 0;
  for (; i + kLanes<D> <= count; i += kLanes<D>) {
    prefetch_ahead<kLanes<D> * 5>(reinterpret_cast<const T*>(points[first + i]));
    const auto position = load_columns<T>(d, points[first + i], points.stride);
#pragma GCC unroll 3
    for (int axis = 0; axis < 3; ++axis) {
      const auto cell = hn::Div(hn::Sub(position[axis], min[axis]), size[axis]);
      const auto inside = hn::And(hn::Ge(cell, hn::Zero(d)), hn::Lt(cell, cells[axis]));
      hn::StoreU(truncate(di, hn::IfThenElse(inside, cell, set(-1))), di, &block.axis[2 - axis][i]);
    }
  }
  return i;
}

#endif

template <class T>
void find_cells(const VoxelGrid& grid, const RowView& points, std::int64_t first,
                std::int64_t count, CellBlock& block) {
  using Real = Wide<T>;
  std::int64_t done = 0;
#if !LANEWISE_PORTABLE
  done = vector_cells<T>(grid, points, first, loadable_rows(points, first, count), block);
#endif
  for (int axis = 0; done < count && axis < 3; ++axis) {
    const auto min = static_cast<Real>(grid.min[axis]);
    const auto size = static_cast<Real>(grid.size[axis]);
    const auto cells = static_cast<Real>(grid.cells[axis]);
    const RowView rows = points;
    for (std::int64_t i = done; i < count; ++i) {
      const Real cell = (load_element<T>(rows[first + i], axis) - min) / size;
      const bool inside = (cell >= 0) & (cell < cells);
      block.axis[2 - axis][i] = static_cast<std::int32_t>(inside ? cell : -1);
    }
  }
}

void find_cells_in_float64(const VoxelGrid& grid, const RowView& points, std::int64_t first,
                           std::int64_t count, CellBlock& block) {
  std::array<double, 3 * CellBlock::kSize> xyz;
  widen_points(points, first, first + count, 3, xyz.data());
  const RowView rows{reinterpret_cast<const std::byte*>(xyz.data()), 3 * sizeof(double), count, 3,
                     DType::float64};
  find_cells<double>(grid, rows, 0, count, block);
}

}  // namespace

CellKernel choose_cell_kernel(DType dtype, DType arithmetic) {
  if (arithmetic != wide_dtype(dtype)) return find_cells_in_float64;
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

template <class T>
void widen_as(RowView points, std::int64_t begin, std::int64_t end, std::int64_t columns,
              double* to) {
  for (std::int64_t row = begin; row < end; ++row) {
    for (std::int64_t c = 0; c < columns; ++c) {
      *to++ = nearest<double>(load_unaligned<T>(points[row], c));
    }
  }
}

}  // namespace

CellKernel cell_kernel(Isa isa, DType dtype, DType arithmetic) {
  return LANEWISE_DISPATCH(isa, choose_cell_kernel)(dtype, arithmetic);
}

void widen_points(const RowView& points, std::int64_t begin, std::int64_t end, std::int64_t columns,
                  double* to) {
  const auto kernel = points.dtype == DType::float32   ? widen_as<float>
                      : points.dtype == DType::float16 ? widen_as<Float16>
                                                       : widen_as<BFloat16>;
  kernel(points, begin, end, columns, to);
}

std::int64_t count_not_finite(const RowView& all, std::int64_t begin, std::int64_t end) {
  const RowView points{all[begin], all.stride, end - begin, all.columns, all.dtype};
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
