#include "grouping/kernels.h"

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

using Indices = hn::ScalableTag<std::uint32_t>;
constexpr Indices du;
constexpr std::int64_t kStep = kLanes<Indices>;
static_assert(kStep <= kSpareLanes);

// CompressStore is slow on some processors with AVX-512.
HWY_INLINE void store_kept(hn::Vec<Indices> v, hn::Mask<Indices> keep, std::uint32_t* to) {
  hn::StoreU(compress(du, v, keep), du, to);
}

HWY_INLINE std::int64_t count_kept(hn::Mask<Indices> keep) {
  return static_cast<std::int64_t>(hn::CountTrue(du, keep));
}

// Drops the lanes from `left` on.
HWY_INLINE hn::Mask<Indices> only_first(std::int64_t left, hn::Mask<Indices> keep) {
  return HWY_LIKELY(left >= kStep) ? keep : hn::And(keep, hn::FirstN(du, left));
}

// One round of hashing. An odd multiplier permutes the keys. The product's high bits choose the
// slot, and the slot holds the remaining bits above an index, so one word both identifies a key and
// gives its first index.
template <class Key>
class HashRound {
 public:
  HashRound(const Key* keys, std::int64_t count, Key* table, std::uint64_t seed)
      : keys_(keys),
        table_(table),
        slots_(static_cast<Key>(hash_slots(count))),
        multiplier_(static_cast<Key>(seed >> (64 - 8 * sizeof(Key))) | 1) {}

  // Takes keys 0 to count - 1, or with kListed those in `losers`. Lists in `losers` the ones that
  // lost their slot to another key, and returns how many those are.
  template <bool kListed>
  std::int64_t run(std::int64_t count, std::uint32_t* first, std::uint32_t* losers) {
    Key* const table = table_;
    const Key slots = slots_;
    for (std::int64_t end = count; end > 0; end -= kBlock) {
      const std::int64_t size = std::min(end, kBlock);
      prepare<kListed>(losers, end - size, size);
#pragma GCC unroll 8
      for (std::int64_t j = 0; j < size; ++j) __builtin_prefetch(table + slot_[j]);
#pragma GCC unroll 8
      for (std::int64_t j = size - 1; j >= 0; --j) table[slot_[j]] = word_[j];
    }
    std::int64_t lost = 0;
    for (std::int64_t begin = 0; begin < count; begin += kBlock) {
      const std::int64_t size = std::min(count - begin, kBlock);
      prepare<kListed>(losers, begin, size);
      std::array<Key, kBlock> held;
      std::array<std::uint32_t, kBlock> found;
#pragma GCC unroll 8
      for (std::int64_t j = 0; j < size; ++j) held[j] = table[slot_[j]];
      for (std::int64_t j = 0; j < size; ++j) {
        found[j] = static_cast<std::uint32_t>(std::min(held[j] ^ word_[j] ^ index_[j], slots));
        first[kListed ? index_[j] : begin + j] = found[j];
      }
      const auto other_key = hn::Set(du, static_cast<std::uint32_t>(slots));
      for (std::int64_t j = 0; j < size; j += kStep) {
        const auto keep = only_first(size - j, hn::Eq(hn::LoadU(du, &found[j]), other_key));
        store_kept(hn::LoadU(du, &index_[j]), keep, losers + lost);
        lost += count_kept(keep);
      }
    }
    return lost;
  }

 private:
  static constexpr std::int64_t kBlock = 256;

  template <bool kListed>
  HWY_INLINE void prepare(const std::uint32_t* __restrict list, std::int64_t begin,
                          std::int64_t size) {
    const Key* __restrict const keys = keys_;
    const Key multiplier = multiplier_;
    const int index_bits = std::countr_zero(slots_);
    const int slot_shift = 8 * static_cast<int>(sizeof(Key)) - index_bits;
    auto next = static_cast<std::uint32_t>(begin);
    for (std::int64_t j = 0; j < size; ++j, ++next) {
      const std::uint32_t index = kListed ? list[begin + j] : next;
      const Key mixed = keys[kListed ? index : begin + j] * multiplier;
      index_[j] = index;
      slot_[j] = static_cast<std::uint32_t>(mixed >> slot_shift);
      word_[j] = mixed << index_bits | index;
    }
  }

  alignas(64) std::array<std::uint32_t, kBlock> index_;
  std::array<std::uint32_t, kBlock> slot_;
  std::array<Key, kBlock> word_;
  const Key* keys_;
  Key* table_;
  Key slots_;
  Key multiplier_;
};

// Keys that collide try again under another multiplier. Each round settles a key for every slot in
// use, and no two keys collide under most multipliers.
template <class Key>
void hash_until_settled(const void* any_keys, std::int64_t count, void* any_table,
                        std::uint32_t* first, std::uint32_t* losers) {
  const auto* const keys = static_cast<const Key*>(any_keys);
  auto* const table = static_cast<Key*>(any_table);
  std::uint64_t seed = 0x9E3779B97F4A7C15;  // The golden ratio, which spreads runs of keys evenly.
  std::int64_t lost = HashRound(keys, count, table, seed).template run<false>(count, first, losers);
  while (lost > 0) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
    lost = HashRound(keys, count, table, seed).template run<true>(lost, first, losers);
  }
}

void find_firsts_by_hash(bool wide, const void* keys, std::int64_t count, void* table,
                         std::uint32_t* first, std::uint32_t* spare) {
  (wide ? hash_until_settled<std::uint64_t> : hash_until_settled<std::uint32_t>)(keys, count, table,
                                                                                 first, spare);
}

std::int64_t list_leaders(const std::uint32_t* first, std::int64_t count, std::uint32_t* leaders) {
  std::int64_t found = 0;
  auto indices = hn::Iota(du, 0);
  for (std::int64_t i = 0; i < count; i += kStep) {
    const auto keep = only_first(count - i, hn::Eq(hn::LoadU(du, first + i), indices));
    store_kept(indices, keep, leaders + found);
    found += count_kept(keep);
    indices = hn::Add(indices, hn::Set(du, kStep));
  }
  return found;
}

void fill_block(MemberCursor& cursor, const GroupTile& tile, std::uint32_t limit,
                std::int32_t* __restrict counts, MemberBlock& block) {
  const auto first = hn::Set(du, static_cast<std::uint32_t>(tile.first));
  const auto groups = hn::Set(du, static_cast<std::uint32_t>(tile.count));
  const auto [all_rows, all_groups, left] = cursor;
  std::int64_t size = 0;
  std::int64_t i = 0;
  for (; i < left && size < MemberBlock::kSize; i += kStep) {
    const auto group = hn::Sub(hn::LoadU(du, all_groups + i), first);
    const auto keep = only_first(left - i, hn::Lt(group, groups));
    store_kept(group, keep, &block.group[size]);
    store_kept(hn::LoadU(du, all_rows + i), keep, &block.row[size]);
    size += count_kept(keep);
  }
  cursor = {all_rows + i, all_groups + i, left - i};

#pragma GCC unroll 8
  for (std::int64_t j = 0; j < size; ++j) block.slot[j] = counts[block.group[j]]++;

  std::int64_t kept = 0;
  auto last = hn::Zero(du);
  for (std::int64_t j = 0; j < size; j += kStep) {
    const auto slot = hn::LoadU(du, &block.slot[j]);
    const auto group = hn::LoadU(du, &block.group[j]);
    const auto keep = only_first(size - j, hn::Lt(slot, hn::Set(du, limit)));
    store_kept(hn::LoadU(du, &block.row[j]), keep, &block.row[kept]);
    store_kept(group, keep, &block.group[kept]);
    store_kept(slot, keep, &block.slot[kept]);
    kept += count_kept(keep);
    last = hn::Max(last, hn::IfThenElseZero(keep, group));
  }
  block.count = kept;
  block.groups_seen =
      std::max<std::int64_t>(block.groups_seen, hn::GetLane(hn::MaxOfLanes(du, last)) + 1);
}

// With four columns and three axes, the first column is `prefix`.
template <class Key, int kColumns>
void unpack(const KeyLayout& layout, const void* any_keys, std::int64_t count, std::int32_t prefix,
            std::int32_t* __restrict coors) {
  const auto* __restrict const keys = static_cast<const Key*>(any_keys);
  std::array<int, kColumns> shift{};
  std::array<Key, kColumns> mask{};
  for (int axis = 0; axis < layout.axes; ++axis) {
    shift[kColumns - layout.axes + axis] = layout.shift[axis];
    mask[kColumns - layout.axes + axis] = static_cast<Key>(layout.mask[axis]);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < kColumns; ++c) {
      const auto value = static_cast<std::int32_t>((keys[i] >> shift[c]) & mask[c]);
      coors[i * kColumns + c] = c == 0 ? value | prefix : value;
    }
  }
}

void unpack_keys(const KeyLayout& layout, const void* keys, std::int64_t count,
                 std::optional<std::int32_t> prefix, std::int32_t* coors) {
  const bool four = prefix || layout.axes == 4;
  const auto kernel = layout.wide() ? (four ? unpack<std::uint64_t, 4> : unpack<std::uint64_t, 3>)
                                    : (four ? unpack<std::uint32_t, 4> : unpack<std::uint32_t, 3>);
  kernel(layout, keys, count, prefix.value_or(0), coors);
}

// Calls `step(d, column)` with vectors that cover the columns, the widest first. A kColumns above 0
// is their number.
template <std::int64_t kColumns, class D, class Step>
HWY_INLINE void for_each_vector(D d, std::int64_t column, std::int64_t columns, const Step& step) {
  const std::int64_t end = kColumns > 0 ? kColumns : columns;
  for (; column + kLanes<D> <= end; column += kLanes<D>) step(d, column);
  if constexpr (kLanes<D> != 1) {
    if (column < end) for_each_vector<kColumns>(hn::Half<D>(), column, columns, step);
  }
}

// A caller's rows need no alignment, but Highway's narrow float loads assume that of the element.
template <class D>
HWY_INLINE hn::Vec<D> load_from_row(D d, const std::byte* row, std::int64_t column) {
  using T = hn::TFromD<D>;
  if constexpr (kLanes<D> == 1) {
    return hn::Set(d, load_unaligned<T>(row, column));
  } else {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(row) + column * sizeof(T);
    return hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes));
  }
}

template <class T, bool kMax, std::int64_t kColumns>
void fold(RowView rows, const MemberBlock& block, T* out) {
  const std::int64_t columns = kColumns > 0 ? kColumns : rows.columns;
  const std::int64_t count = block.count;
  constexpr std::int64_t kAhead = kColumns > 0 ? 24 : 8;
  for (std::int64_t j = 0; j < count; ++j) {
    if (j + kAhead < count) {
      for (std::int64_t at = 0; at < columns * std::int64_t{sizeof(T)}; at += kCacheLine) {
        prefetch(out + block.group[j + kAhead] * columns, at);
        if (kColumns == 0) prefetch(rows[block.row[j + kAhead]], at);
      }
    }
    T* const to = out + block.group[j] * columns;
    const std::byte* const from = rows[block.row[j]];
    if (kColumns > 0) prefetch_later_rows(from);
    for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
      const auto so_far = hn::LoadU(d, to + c);
      const auto value = load_from_row(d, from, c);
      if constexpr (kMax) {
        const auto larger = hn::IfThenElse(hn::Lt(so_far, value), value, so_far);  // Keeps a NaN.
        hn::StoreU(hn::IfThenElse(hn::Eq(value, value), larger, value), d, to + c);
      } else {
        hn::StoreU(hn::Add(so_far, value), d, to + c);
      }
    });
  }
}

template <class T, std::int64_t kColumns>
void divide(std::int64_t columns, const std::int32_t* counts, std::int64_t groups, T* out) {
  for (std::int64_t group = 0; group < groups; ++group, out += columns) {
    const auto count = static_cast<T>(counts[group]);
    for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
      hn::StoreU(hn::Div(hn::LoadU(d, out + c), hn::Set(d, count)), d, out + c);
    });
  }
}

// Calls `body<T, kColumns>()`. Points have three to five float32 columns nearly always.
template <class Body>
void with_row_type(const RowView& rows, const Body& body) {
  if (rows.dtype == DType::float64) return body.template operator()<double, 0>();
  if (rows.columns == 3) return body.template operator()<float, 3>();
  if (rows.columns == 4) return body.template operator()<float, 4>();
  if (rows.columns == 5) return body.template operator()<float, 5>();
  body.template operator()<float, 0>();
}

void fold_block(const RowView& rows, const MemberBlock& block, bool max, void* out) {
  with_row_type(rows, [&]<class T, std::int64_t kColumns>() {
    (max ? fold<T, true, kColumns> : fold<T, false, kColumns>)(rows, block, static_cast<T*>(out));
  });
}

void divide_rows(const RowView& like, const std::int32_t* counts, std::int64_t groups, void* out) {
  with_row_type(like, [&]<class T, std::int64_t kColumns>() {
    divide<T, kColumns>(like.columns, counts, groups, static_cast<T*>(out));
  });
}

}  // namespace

const GroupingKernels& target_grouping_kernels() {
  static constexpr GroupingKernels kKernels{find_firsts_by_hash, list_leaders, fill_block,
                                            unpack_keys,         fold_block,   divide_rows};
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
