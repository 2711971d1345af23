// These kernels find the first entry with each key, and number the groups.

#include <bit>

#include "grouping/kernels.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/leader_kernels.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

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

// Runs one round of hashing, on all keys or on those in `list`. A hash's high bits choose the slot.
// The slot holds an index above the remaining bits, so its minimum is the first key that came
// there, and that one word also tells whether it is the same key. Returns the number of keys that
// found another in their slot, and lists them in `losers`.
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
  std::uint64_t seed = 0x9E3779B97F4A7C15;  // The golden ratio spreads runs of keys evenly.
  const std::uint32_t* list = nullptr;
  for (int round = 0; count > 0; ++round) {
    count = hash_round(keys, list, count, std::min(most_bits, bits_for(count) + 1),
                       static_cast<std::uint32_t>(seed >> 32) | 1, scratch.table, leaders,
                       scratch.lists[round % 2]);
    list = scratch.lists[round % 2];
    seed = seed * 6364136223846793005U + 1442695040888963407U;  // This is Knuth's MMIX generator.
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
  // The keys go through a buffer, as storing kStride of them at once would overwrite the next
  // chunk's.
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

}  // namespace

const LeaderKernels& target_leader_kernels() {
  static constexpr LeaderKernels kKernels{hash_to_parts, find_by_hash, mark_leaders,
                                          number_leaders};
  return kKernels;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

const LeaderKernels& leader_kernels(Isa isa) {
  return LANEWISE_DISPATCH(isa, target_leader_kernels)();
}

}  // namespace lanewise::detail
#endif
