// These kernels pack coordinates into keys, and unpack them again.

#include <bit>

#include "grouping/kernels.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/key_kernels.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

// Holds the shifts and the mask that move a coordinate into one half of the key. A field that lies
// in the other half has no bits under the mask.
struct HalfField {
  HalfField(const KeyLayout& layout, int axis, int half) {
    const int shift = layout.shift[axis] - 32 * half;
    left = std::clamp(shift, 0, 31);
    right = std::clamp(-shift, 0, 31);
    mask = static_cast<std::uint32_t>(layout.mask[axis] << layout.shift[axis] >> (32 * half));
  }
  int left;
  int right;
  std::uint32_t mask;
};

template <int kAxes, bool kWide>
std::int64_t write_keys_of(const KeyLayout& layout, CellWriter write_cells, std::int64_t begin,
                           std::int64_t end, Keys keys, std::uint32_t* rows) {
  CellBlock cells{};
  const auto coordinate = [&](int axis, std::int64_t i) HWY_ATTR {
    return load(reinterpret_cast<const std::uint32_t*>(&cells.axis[axis][i]));
  };
  // NEON's vectors do not fit a std::array.
  Vector left[2][kAxes], right[2][kAxes], mask[2][kAxes];
  for (int half = 0; half < 2; ++half) {
    for (int axis = 0; axis < kAxes; ++axis) {
      const HalfField field(layout, axis, half);
      left[half][axis] = all(field.left);
      right[half][axis] = all(field.right);
      mask[half][axis] = all(field.mask);
    }
  }
  const auto pack = [&](int half, std::int64_t i) HWY_ATTR {
    Vector key = hn::Zero(du);
#pragma GCC unroll 4
    for (int axis = 0; axis < kAxes; ++axis) {
      Vector field = hn::Shl(coordinate(axis, i), left[half][axis]);
      if (half == 1) field = hn::Shr(field, right[half][axis]);
      key = hn::Or(key, kWide ? hn::And(field, mask[half][axis]) : field);
    }
    return key;
  };

  std::int64_t count = 0;
  for (std::int64_t row = begin; row < end; row += CellBlock::kSize) {
    const std::int64_t size = std::min(CellBlock::kSize, end - row);
    write_cells(row, size, cells);
    for (std::int64_t i = 0; i < size; i += kStride) {
      const std::uint64_t valid = choose(size - i, [&](std::int64_t j) HWY_ATTR {
        Vector signs = hn::Zero(du);
        for (int axis = 0; axis < kAxes; ++axis) signs = hn::Or(signs, coordinate(axis, i + j));
        return hn::Eq(hn::ShiftRight<31>(signs), hn::Zero(du));
      });
      store_chosen(valid, keys.low + count,
                   [&](std::int64_t j) HWY_ATTR { return pack(0, i + j); });
      if (kWide) {
        store_chosen(valid, keys.high + count,
                     [&](std::int64_t j) HWY_ATTR { return pack(1, i + j); });
      }
      store_chosen(valid, rows + count,
                   [&](std::int64_t j) HWY_ATTR { return count_from(row + i, j); });
      count += std::popcount(valid);
    }
  }
  return count;
}

std::int64_t write_keys(const KeyLayout& layout, CellWriter write_cells, std::int64_t begin,
                        std::int64_t end, Keys keys, std::uint32_t* rows) {
  const auto kernel = layout.axes == 4
                          ? (layout.wide() ? write_keys_of<4, true> : write_keys_of<4, false>)
                          : (layout.wide() ? write_keys_of<3, true> : write_keys_of<3, false>);
  return kernel(layout, write_cells, begin, end, keys, rows);
}

// With four columns and three axes, the first column is `prefix`.
template <class Key, int kColumns>
void unpack(const KeyLayout& layout, Keys keys, std::int64_t count, std::int32_t prefix,
            std::int32_t* __restrict coors) {
  std::array<int, kColumns> shift{};
  std::array<Key, kColumns> mask{};
  for (int axis = 0; axis < layout.axes; ++axis) {
    shift[kColumns - layout.axes + axis] = layout.shift[axis];
    mask[kColumns - layout.axes + axis] = static_cast<Key>(layout.mask[axis]);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const Key key =
        sizeof(Key) == 4 ? keys.low[i] : keys.low[i] | std::uint64_t{keys.high[i]} << 32;
    for (int c = 0; c < kColumns; ++c) {
      const auto value = static_cast<std::int32_t>((key >> shift[c]) & mask[c]);
      coors[i * kColumns + c] = c == 0 ? value | prefix : value;
    }
  }
}

void unpack_keys(const KeyLayout& layout, Keys keys, std::int64_t count,
                 std::optional<std::int32_t> prefix, std::int32_t* coors) {
  const bool four = prefix || layout.axes == 4;
  const auto kernel = layout.wide() ? (four ? unpack<std::uint64_t, 4> : unpack<std::uint64_t, 3>)
                                    : (four ? unpack<std::uint32_t, 4> : unpack<std::uint32_t, 3>);
  kernel(layout, keys, count, prefix.value_or(0), coors);
}

}  // namespace

const KeyKernels& target_key_kernels() {
  static constexpr KeyKernels kKernels{write_keys, unpack_keys};
  return kKernels;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

const KeyKernels& key_kernels(Isa isa) { return LANEWISE_DISPATCH(isa, target_key_kernels)(); }

}  // namespace lanewise::detail
#endif
