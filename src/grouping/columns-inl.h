// Turns narrow rows into one vector for each column. Kernel files include this after
// simd/vectors-inl.h.

#if defined(LANEWISE_GROUPING_COLUMNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_GROUPING_COLUMNS_INL_H_
#undef LANEWISE_GROUPING_COLUMNS_INL_H_
#else
#define LANEWISE_GROUPING_COLUMNS_INL_H_
#endif

#include "grouping/rows.h"
#include "simd/compress-inl.h"

#if !LANEWISE_PORTABLE

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Rows are loaded with four columns. With three, the fourth must be the start of the next row.
// Returns the end of those in [begin, end) that can be loaded.
inline std::int64_t loadable_end(const RowView& rows, std::int64_t begin, std::int64_t end) {
  if (rows.columns > 3) return end;
  return rows.stride == rows.row_bytes() ? end - 1 : begin;
}

// Block b of the result is the row at `row + b * step`.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const std::byte* row, std::int64_t step) {
  if constexpr (kLanes<D> == 4) {
    std::array<T, 4> columns;
    std::memcpy(columns.data(), row, sizeof columns);
    return load_wide(d, columns.data());
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks<T>(half, row + kLanes<D> / 8 * step, step),
                       load_blocks<T>(half, row, step));
  }
}

// The first four columns of the rows from `row` on. Loading rows and transposing them is faster
// than gathering, and serves every stride.
template <class T, class D>
HWY_INLINE std::array<hn::Vec<D>, 4> load_columns(D d, const std::byte* row, std::int64_t stride) {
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

// Stores the keys of the rows from `row` on that are `valid`, and their indices. Returns how many.
template <class D>
HWY_INLINE std::int64_t store_keys(D d, hn::Vec<D> key, hn::Mask<D> valid, std::int64_t row,
                                   std::uint32_t* keys, std::uint32_t* rows) {
  const auto indices = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<std::uint32_t>(row)));
  hn::StoreU(compress(d, key, valid), d, keys);
  hn::StoreU(compress(d, indices, valid), d, rows);
  return static_cast<std::int64_t>(hn::CountTrue(d, valid));
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
#endif
