#include "grouping/kernels.h"

#include <bit>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/compress-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Words = hn::ScalableTag<std::uint32_t>;
using Vector = hn::Vec<Words>;
constexpr Words du;
constexpr std::int64_t kStep = kLanes<Words>;

HWY_INLINE Vector all(std::uint64_t value) {
  return hn::Set(du, static_cast<std::uint32_t>(value));
}
HWY_INLINE Vector load(const std::uint32_t* from) { return hn::LoadU(du, from); }

// Counts up from `first + offset`. With a constant offset, unrolled loops share the first sum.
HWY_INLINE Vector count_from(std::int64_t first, std::int64_t offset) {
  return hn::Add(all(first), hn::Iota(du, static_cast<std::uint32_t>(offset)));
}

// Filters take a stride in two steps: first all of its masks, and then the stores, whose addresses
// are by then in registers. Bit i is lane i of `mask_at(offset)`, or 0 from `left` on.
template <class MaskAt>
HWY_INLINE std::uint64_t choose(std::int64_t left, const MaskAt& mask_at) {
  std::uint64_t bits = 0;
#pragma GCC unroll 8
  for (std::int64_t j = 0; j < kStride; j += kStep) bits |= mask_bits(du, mask_at(j)) << j;
  return left < kStride ? bits & ((std::uint64_t{1} << left) - 1) : bits;
}

// Stores the chosen lanes of `vector_at(offset)` without gaps. It may overwrite a whole stride.
template <class VectorAt>
HWY_INLINE void store_chosen(std::uint64_t bits, std::uint32_t* to, const VectorAt& vector_at) {
#pragma GCC unroll 8
  for (std::int64_t j = 0; j < kStride; j += kStep) {
    const std::uint64_t chosen = (bits >> j) & ((1U << kStep) - 1);
    hn::StoreU(compress(du, vector_at(j), chosen), du, to);
    to += kStep == 1 ? chosen : std::popcount(chosen);
  }
}

HWY_INLINE void copy_chosen(std::uint64_t bits, const std::uint32_t* from, std::uint32_t* to) {
  store_chosen(bits, to, [=](std::int64_t j) HWY_ATTR { return load(from + j); });
}

// How a coordinate's bits reach one half of the key. A field that lies in the other half has no
// bits under the mask.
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
  Vector left[2][kAxes], right[2][kAxes], mask[2][kAxes];  // NEON's do not fit a std::array.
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

// The multiplier is odd, so keys with the same high half have different hashes.
HWY_INLINE Vector hash(Keys keys, std::int64_t i, std::uint32_t multiplier) {
  Vector key = load(keys.low + i);
  if (keys.high != nullptr) {
    const Vector high = hn::Mul(load(keys.high + i), all(multiplier ^ 0x5BD1E994));
    key = hn::Add(key, hn::Xor(high, hn::ShiftRight<15>(high)));
  }
  return hn::Mul(key, all(multiplier));
}

void hash_to_parts(Keys keys, std::int64_t count, std::int64_t parts, std::uint32_t* part) {
  for (std::int64_t i = 0; i < count; i += kStep) {
    const Vector fraction = hn::ShiftRight<16>(hash(keys, i, 0x2C9277B5));
    hn::StoreU(hn::ShiftRight<16>(hn::Mul(fraction, all(parts))), du, part + i);
  }
}

// One round of hashing, on all keys or on those in `list`. A hash's high bits choose the slot. The
// slot holds an index above the remaining bits, so its minimum is the first key that came there,
// and that one word also tells whether it is the same key. Returns the number of keys that found
// another in their slot, and lists them in `losers`.
std::int64_t hash_round(Keys keys, const std::uint32_t* list, std::int64_t count, int slot_bits,
                        std::uint32_t multiplier, std::uint32_t* table, std::uint32_t* leaders,
                        std::uint32_t* losers) {
  constexpr std::int64_t kBlock = 512;
  constexpr std::int64_t kAhead = 32;
  using Array = std::array<std::uint32_t, kBlock + kStride>;
  alignas(64) Array slot, word, held, low, high;
  const int rest_bits = 32 - slot_bits;
  const Vector rest = all((1U << rest_bits) - 1);
  std::memset(table, 0xFF, sizeof(std::uint32_t) << slot_bits);
  std::int64_t lost = 0;
  for (std::int64_t begin = 0; begin < count; begin += kBlock) {
    const std::int64_t size = std::min(kBlock, count - begin);
    const std::int64_t hashed = std::min(kBlock + kAhead, count - begin);
    Keys own = keys + begin;
    if (list != nullptr) {
      own = {low.data(), keys.high != nullptr ? high.data() : nullptr};
      keys.for_each_half(own, [&](const std::uint32_t* from, std::uint32_t* to) {
        gather(from, list + begin, hashed, to);
      });
    }
    for (std::int64_t j = 0; j < hashed; j += kStep) {
      const Vector mixed = hash(own, j, multiplier);
      const Vector index = hn::Shl(count_from(begin + j, 0), all(rest_bits));
      hn::StoreU(hn::Shr(mixed, all(rest_bits)), du, &slot[j]);
      hn::StoreU(hn::Or(index, hn::And(mixed, rest)), du, &word[j]);
    }
    std::fill_n(&slot[hashed], kAhead, 0);
    for_each_index(slot.data(), size, [&](std::int64_t j, std::int64_t at) {
      prefetch(table + slot[j + kAhead]);
      held[j] = table[at] = std::min(table[at], word[j]);
    });

    std::uint32_t* const found = list != nullptr ? slot.data() : leaders + begin;
    for (std::int64_t j = 0; j < size; j += kStep) {
      hn::StoreU(hn::Shr(load(&held[j]), all(rest_bits)), du, found + j);
      hn::StoreU(hn::And(hn::Xor(load(&held[j]), load(&word[j])), rest), du, &word[j]);
    }
    if (list != nullptr) {
      gather(list, found, size, found);
      scatter(found, list + begin, size, leaders);
    }
    if (keys.high != nullptr) {
      gather(keys.high, found, size, held.data());
      for (std::int64_t j = 0; j < size; ++j) word[j] |= held[j] ^ own.high[j];
    }
    for (std::int64_t i = 0; i < size; i += kStride) {
      const std::uint64_t others = choose(size - i, [&](std::int64_t j) HWY_ATTR {
        return hn::Not(hn::Eq(load(&word[i + j]), hn::Zero(du)));
      });
      store_chosen(others, losers + lost, [&](std::int64_t j) HWY_ATTR {
        return list != nullptr ? load(list + begin + i + j) : count_from(begin + i, j);
      });
      lost += std::popcount(others);
    }
  }
  return lost;
}

// Keys that collide try again under another multiplier. Each round settles a key for every slot in
// use, and no two keys collide under most multipliers.
void find_by_hash(Keys keys, std::int64_t count, HashScratch scratch, std::uint32_t* leaders) {
  const auto bits_for = [](std::uint64_t keys) { return static_cast<int>(std::bit_width(keys)); };
  const int most_bits = bits_for(count);
  std::uint64_t seed = 0x9E3779B97F4A7C15;  // The golden ratio, which spreads runs of keys evenly.
  const std::uint32_t* list = nullptr;
  for (int round = 0; count > 0; ++round) {
    count = hash_round(keys, list, count, std::min(most_bits, bits_for(count) + 1),
                       static_cast<std::uint32_t>(seed >> 32) | 1, scratch.table, leaders,
                       scratch.lists[round % 2]);
    list = scratch.lists[round % 2];
    seed = seed * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
  }
}

std::int64_t mark_leaders(const Leaders& leaders, Run chunk, std::uint64_t* marks) {
  const auto [handles, numbers, slots] = leaders;
  std::int64_t count = 0;
  for (std::int64_t i = chunk.begin, end = i + chunk.count; i < end; i += kStride) {
    const auto in_slot_0 = [i, at = slots](std::int64_t j)
                               HWY_ATTR { return hn::Eq(load(at + i + j), hn::Zero(du)); };
    const auto leads_itself = [i, at = handles](std::int64_t j)
                                  HWY_ATTR { return hn::Eq(load(at + i + j), count_from(i, j)); };
    marks[i / kStride] =
        slots != nullptr ? choose(end - i, in_slot_0) : choose(end - i, leads_itself);
    count += std::popcount(marks[i / kStride]);
  }
  return count;
}

void number_leaders(const Leaders& leaders, const std::uint64_t* marks, Run chunk,
                    std::int64_t first_group, Keys keys, Keys group_keys, std::uint32_t* sizes) {
  // The keys go through a buffer, as a whole stride would overwrite the next chunk's.
  constexpr std::int64_t kBlock = 32 * kStride;
  alignas(64) std::array<std::uint32_t, kBlock> buffer;
  std::uint32_t* const numbers = leaders.numbers;
  auto next = static_cast<std::uint32_t>(first_group);
  for (std::int64_t begin = chunk.begin, last = begin + chunk.count; begin < last;
       begin += kBlock) {
    const auto take_marked = [&](const std::uint32_t* from) HWY_ATTR {
      std::int64_t count = 0;
      for (std::int64_t i = begin, end = std::min(last, i + kBlock); i < end; i += kStride) {
        copy_chosen(marks[i / kStride], from + i, &buffer[count]);
        count += std::popcount(marks[i / kStride]);
      }
      return count;
    };
    std::int64_t count = 0;
    keys.for_each_half(group_keys, [&](const std::uint32_t* from, std::uint32_t* to) HWY_ATTR {
      std::copy_n(buffer.begin(), count = take_marked(from), to + next);
    });
    if (sizes != nullptr) {
      gather(numbers, buffer.data(), count, sizes + next);  // The keys are the handles.
    } else {
      take_marked(leaders.handles);
    }
    for_each_index(buffer.data(), count, [=](std::int64_t j, std::int64_t handle) {
      numbers[handle] = next + static_cast<std::uint32_t>(j);
    });
    next += count;
  }
}

// Makes the members that were just written part of the block.
HWY_INLINE void extend(MemberBlock& block, std::int64_t size) {
  std::uint32_t last = 0;
  for (std::int64_t j = block.count; j < size; ++j) last = std::max(last, block.group[j]);
  if (size > block.count) block.groups_seen = std::max<std::int64_t>(block.groups_seen, last + 1);
  block.count = size;
}

void take_members(const std::uint32_t* rows, const std::uint32_t* groups,
                  const std::uint32_t* slots, std::int64_t count, MemberFilter filter,
                  std::uint32_t* counts, MemberBlock& block) {
  const auto is_own = [=](const std::uint32_t* group) HWY_ATTR {
    return hn::Lt(hn::Sub(load(group), all(filter.first)), all(filter.end - filter.first));
  };
  for (std::int64_t i = 0; count == kMostTaken && i < count; i += kStride) {
    prefetch_ahead<kStride>(rows + i);
    prefetch_ahead<kStride>(groups + i);
  }
  alignas(64) std::array<std::uint32_t, kMostTaken> own_rows, own_groups, own_slots;
  // Copies the entries of the tile's own groups, and returns their number.
  const auto copy_own = [&](std::uint32_t* to_rows, std::uint32_t* to_groups) HWY_ATTR {
    std::int64_t size = 0;
    for (std::int64_t i = 0; filter.meets_others && i < count; i += kStride) {
      const std::uint64_t own =
          choose(count - i, [=](std::int64_t j) HWY_ATTR { return is_own(groups + i + j); });
      if (own == 0) continue;
      copy_chosen(own, groups + i, to_groups + size);
      copy_chosen(own, rows + i, to_rows + size);
      size += std::popcount(own);
    }
    for (; !filter.meets_others && size < count; size += kStep) {
      hn::StoreU(load(groups + size), du, to_groups + size);
      hn::StoreU(load(rows + size), du, to_rows + size);
    }
    return std::min(size, count);
  };
  if (slots == nullptr && counts == nullptr) {
    return extend(block,
                  block.count + copy_own(&block.row[block.count], &block.group[block.count]));
  }
  if (slots == nullptr && filter.meets_others) {
    count = copy_own(own_rows.data(), own_groups.data());
    rows = own_rows.data();
    groups = own_groups.data();
    filter.meets_others = false;
  }
  if (slots == nullptr) {
    for_each_index(groups, count,
                   [&](std::int64_t j, std::int64_t group) { own_slots[j] = counts[group]++; });
    slots = own_slots.data();
  }

  std::int64_t size = block.count;
  for (std::int64_t i = 0; i < count; i += kStride) {
    std::uint64_t kept = choose(count - i, [=](std::int64_t j) HWY_ATTR {
      // Neither reaches 2^31, and AVX2 compares signed numbers faster.
      const hn::RebindToSigned<Words> di;
      return hn::RebindMask(
          du, hn::Lt(hn::BitCast(di, load(slots + i + j)), hn::BitCast(di, all(filter.limit))));
    });
    if (filter.meets_others) {
      kept &= choose(kStride, [=](std::int64_t j) HWY_ATTR { return is_own(groups + i + j); });
    }
    // The three arrays share their lane order, which the compiler then looks up once.
    std::int64_t to = size;
#pragma GCC unroll 8
    for (std::int64_t j = 0; j < kStride; j += kStep) {
      const std::uint64_t chosen = (kept >> j) & ((1U << kStep) - 1);
      const Vector row = compress(du, load(rows + i + j), chosen);
      const Vector group = compress(du, load(groups + i + j), chosen);
      const Vector slot = compress(du, load(slots + i + j), chosen);
      hn::StoreU(row, du, &block.row[to]);
      hn::StoreU(group, du, &block.group[to]);
      hn::StoreU(slot, du, &block.slot[to]);
      to += kStep == 1 ? chosen : std::popcount(chosen);
    }
    size = to;
  }
  extend(block, size);
}

void clamp(const std::uint32_t* from, std::int64_t count, std::uint32_t limit, std::uint32_t* to) {
  for (std::int64_t i = 0; i < count; ++i) to[i] = std::min(from[i], limit);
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

const GroupingKernels& target_grouping_kernels() {
  static constexpr GroupingKernels kKernels{write_keys,   hash_to_parts,  find_by_hash,
                                            mark_leaders, number_leaders, take_members,
                                            clamp,        unpack_keys};
  return kKernels;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

const GroupingKernels& grouping_kernels(Isa isa) {
  return LANEWISE_DISPATCH(isa, target_grouping_kernels)();
}

}  // namespace lanewise::detail
#endif
