// These helpers load the columns of rows: along one row, or transposed into a vector for each
// column. Kernel files include this after simd/vectors-inl.h.

#if defined(LANEWISE_GROUPING_COLUMNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_GROUPING_COLUMNS_INL_H_
#undef LANEWISE_GROUPING_COLUMNS_INL_H_
#else
#define LANEWISE_GROUPING_COLUMNS_INL_H_
#endif

#include <concepts>

#include "grouping/rows.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Loads one element of type T, and widens it if it is a 16-bit float.
template <class T>
HWY_INLINE Wide<T> load_element(const std::byte* row, int column) {
  if constexpr (kIsHalf<T>) {
    return widen(load_unaligned<T>(row, column));
  } else {
    return load_unaligned<T>(row, column);
  }
}

// Calls `step(d, column)` with vectors that cover the columns, the widest first. A kColumns above 0
// is their number.
template <std::int64_t kColumns, class D, class Step>
HWY_INLINE void for_each_vector_of_row(D d, std::int64_t column, std::int64_t columns,
                                       const Step& step) {
  const std::int64_t end = kColumns > 0 ? kColumns : columns;
  for (; column + kLanes<D> <= end; column += kLanes<D>) step(d, column);
  if constexpr (kLanes<D> != 1) {
    if (column < end) for_each_vector_of_row<kColumns>(hn::Half<D>(), column, columns, step);
  }
}

// A caller's rows need no alignment, but Highway's narrow float loads assume that of the element.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_from_row(D d, const std::byte* row, std::int64_t column) {
  if constexpr (kLanes<D> == 1) {
    return hn::Set(d, load_unaligned<T>(row, column));
  } else if constexpr (!std::is_same_v<T, hn::TFromD<D>>) {
    return hn::PromoteTo(d, load_from_row<T>(hn::Rebind<T, D>(), row, column));
  } else {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(row) + column * sizeof(T);
    return hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes));
  }
}

#if !LANEWISE_PORTABLE

// Rows of narrow elements are loaded with four columns. With three, the fourth must be the start of
// the next row. Returns how many of the `count` rows from `first` on can be loaded.
inline std::int64_t loadable_rows(const RowView& rows, std::int64_t first, std::int64_t count) {
  if (rows.columns > 3 || size_of(rows.dtype) == 8) return count;
  return rows.stride == rows.row_bytes() ? std::min(count, rows.count - 1 - first) : 0;
}

// Block b of the result, which has 16 bytes, is the start of the row at `row + b * step`.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* row, std::int64_t step) {
  constexpr std::int64_t kBlocks = kLanes<D> * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks == 1) {
    std::array<T, kLanes<D>> columns;
    std::memcpy(columns.data(), row, sizeof columns);
    return load_wide(d, columns.data());
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<T>(half, row + kBlocks / 2 * step, step),
                       load_blocks<T>(half, row, step));
  }
}

// Loads the first four columns of the rows from `row` on. Loading rows and transposing them is
// faster than gathering, and serves every stride.
template <class T, class D>
requires(sizeof(T) < 8) HWY_INLINE std::array < hn::Vec<D>,
4 > load_columns(D d, const std::byte* row, std::int64_t stride) {
  const auto r0 = load_blocks<T>(d, row, 4 * stride);
  const auto r1 = load_blocks<T>(d, row + stride, 4 * stride);
  const auto r2 = load_blocks<T>(d, row + 2 * stride, 4 * stride);
  const auto r3 = load_blocks<T>(d, row + 3 * stride, 4 * stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2);
  const auto low13 = hn::InterleaveLower(d, r1, r3);
  const auto high02 = hn::InterleaveUpper(d, r0, r2);
  const auto high13 = hn::InterleaveUpper(d, r1, r3);
  return {hn::InterleaveLower(d, low02, low13), hn::InterleaveUpper(d, low02, low13),
          hn::InterleaveLower(d, high02, high13), hn::InterleaveUpper(d, high02, high13)};
}

// Loads the first three columns of float64 rows, from the pairs (x, y) and (y, z).
template <std::same_as<double> T, class D>
HWY_INLINE std::array<hn::Vec<D>, 3> load_columns(D d, const std::byte* row, std::int64_t stride) {
  const auto pairs = [=](std::int64_t at)
                         HWY_ATTR { return load_blocks<T>(d, row + at, 2 * stride); };
  const auto even = pairs(0);
  const auto odd = pairs(stride);
  return {hn::InterleaveLower(d, even, odd), hn::InterleaveUpper(d, even, odd),
          hn::InterleaveUpper(d, pairs(sizeof(T)), pairs(stride + sizeof(T)))};
}

#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
