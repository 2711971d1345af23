#include "ops/scatter/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/scatter/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "grouping/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

std::array<std::int64_t, 4> find_extents(const RowView& coors) {
  std::array<std::int32_t, 4> largest{};
  std::int64_t row = 0;
#if !LANEWISE_PORTABLE
  const hn::Full128<std::int32_t> d;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  for (const std::int64_t end = loadable_end(coors, 0, coors.count); row + 2 <= end; row += 2) {
    even = hn::Max(even, load_blocks<std::int32_t>(d, coors[row], 0));
    odd = hn::Max(odd, load_blocks<std::int32_t>(d, coors[row + 1], 0));
  }
  hn::StoreU(hn::Max(even, odd), d, largest.data());
#endif
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};
  for (int axis = 0; axis < coors.columns; ++axis) {
    std::int32_t value = largest[axis];
    for (std::int64_t i = row; i < coors.count; ++i) {
      value = std::max(value, load_unaligned<std::int32_t>(coors[i], axis));
    }
    extents[axis] += value;
  }
  return extents;
}

// As unsigned numbers, negative coordinates are too large. Checking against the extents rather than
// the sign also keeps keys in bounds if another thread of the caller's is writing `coors`.
template <class Key>
std::int64_t scalar_keys(KeyLayout layout, RowView coors, std::int64_t begin, std::int64_t end,
                         Key* keys, std::uint32_t* rows) {
  std::int64_t count = 0;
  for (std::int64_t row = begin; row < end; ++row) {
    Key key = 0;
    bool valid = true;
    for (int axis = 0; axis < layout.axes; ++axis) {
      const auto value = load_unaligned<std::uint32_t>(coors[row], axis);
      valid &= value <= static_cast<std::uint32_t>(layout.unpack(layout.largest, axis));
      key |= static_cast<Key>(value) << layout.shift[axis];
    }
    keys[count] = key;
    rows[count] = static_cast<std::uint32_t>(row);
    count += valid;
  }
  return count;
}

#if !LANEWISE_PORTABLE

// Takes whole vectors of rows from `begin` on, and advances it.
std::int64_t vector_keys(KeyLayout layout, RowView coors, std::int64_t& begin, std::int64_t end,
                         std::uint32_t* keys, std::uint32_t* rows) {
  const hn::ScalableTag<std::uint32_t> d;
  constexpr std::int64_t kStep = kLanes<decltype(d)>;
  std::array<std::uint32_t, 4> extents{};
  for (int axis = 0; axis < 4; ++axis) extents[axis] = layout.unpack(layout.largest, axis) + 1U;
  std::int64_t count = 0;
  std::int64_t row = begin;
  for (; row + kStep <= end; row += kStep) {
    const auto columns = load_columns<std::uint32_t>(d, coors[row], coors.stride);
    auto key = hn::Zero(d);
    auto valid = hn::Eq(key, key);
#pragma GCC unroll 4
    for (int axis = 0; axis < 4; ++axis) {
      if (axis == 3 && layout.axes == 3) break;
      valid = hn::And(valid, hn::Lt(columns[axis], hn::Set(d, extents[axis])));
      key = hn::Or(key, hn::ShiftLeftSame(columns[axis], layout.shift[axis]));
    }
    count += store_keys(d, key, valid, row, keys + count, rows + count);
  }
  begin = row;
  return count;
}

#endif

std::int64_t write_keys(const KeyLayout& layout, const RowView& coors, std::int64_t begin,
                        std::int64_t end, void* keys, std::uint32_t* rows) {
  if (layout.wide()) {
    return scalar_keys(layout, coors, begin, end, static_cast<std::uint64_t*>(keys), rows);
  }
  auto* const narrow_keys = static_cast<std::uint32_t*>(keys);
  std::int64_t count = 0;
#if !LANEWISE_PORTABLE
  count = vector_keys(layout, coors, begin, loadable_end(coors, begin, end), narrow_keys, rows);
#endif
  return count + scalar_keys(layout, coors, begin, end, narrow_keys + count, rows + count);
}

}  // namespace

CoordinateKernels target_coordinate_kernels() { return {find_extents, write_keys}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

CoordinateKernels coordinate_kernels(Isa isa) {
  return LANEWISE_DISPATCH(isa, target_coordinate_kernels)();
}

}  // namespace lanewise::detail
#endif
