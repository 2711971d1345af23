// These kernels collect the members of a tile's groups into blocks.

#include <bit>

#include "grouping/kernels.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/member_kernels.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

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
    // The three arrays share their lane permutation, which the compiler then looks up once.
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

}  // namespace

const MemberKernels& target_member_kernels() {
  static constexpr MemberKernels kKernels{take_members, clamp};
  return kKernels;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

const MemberKernels& member_kernels(Isa isa) {
  return LANEWISE_DISPATCH(isa, target_member_kernels)();
}

}  // namespace lanewise::detail
#endif
