#pragma once

// The three strategies. Each sets first[i] to the lowest j with keys[j] == keys[i].
//
// Whether a key is new is as good as random, so none of them branches on it. The tables are
// written from the last key to the first, which leaves each slot with its earliest writer, and
// are then read. Every slot that is read has been written, so a table is never cleared.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

namespace lanewise::detail {

template <class Key>
struct SortEntry {
  Key key;
  std::uint32_t index;
};

// Sorts (keys[i], i) by the low `bits` of the key, stably, in `work` of twice as many entries.
template <class Key>
std::span<const SortEntry<Key>> radix_sort(std::span<const Key> keys, int bits,
                                           SortEntry<Key>* work) {
  // The lines that 2^10 buckets are filling just about fit L1.
  constexpr int kMostDigitBits = 10;
  const int widest = std::clamp(static_cast<int>(std::bit_width(keys.size())), 4, kMostDigitBits);
  const int passes = std::max(1, (bits + widest - 1) / widest);
  const int digit_bits = (bits + passes - 1) / passes;
  const Key mask = (Key{1} << digit_bits) - 1;
  SortEntry<Key>* from = work;
  SortEntry<Key>* to = work + keys.size();
  for (std::uint32_t i = 0; i < keys.size(); ++i) from[i] = {keys[i], i};
  std::array<std::uint32_t, 1 << kMostDigitBits> next;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    std::fill_n(next.begin(), mask + 1, 0);
    for (const Key key : keys) ++next[(key >> shift) & mask];
    std::exclusive_scan(next.begin(), next.begin() + mask + 1, next.begin(), 0U);
    for (const SortEntry<Key> entry : std::span(from, keys.size())) {
      to[next[(entry.key >> shift) & mask]++] = entry;
    }
    std::swap(from, to);
  }
  return {from, keys.size()};
}

template <class Key>
void find_firsts_by_sort(std::span<const Key> keys, int bits, SortEntry<Key>* work,
                         std::uint32_t* first) {
  if (keys.empty()) return;
  const auto sorted = radix_sort(keys, bits, work);
  SortEntry<Key> leader = sorted.front();
  for (const SortEntry<Key> entry : sorted) {
    const std::uint32_t same = 0U - static_cast<std::uint32_t>(entry.key == leader.key);
    leader = {entry.key, (leader.index & same) | (entry.index & ~same)};
    first[entry.index] = leader.index;
  }
}

// Far enough ahead to cover a miss in L2 at a few cycles a key.
inline constexpr std::int64_t kKeysAhead = 32;

// `table` has a slot for every possible key.
template <class Key>
void find_firsts_by_grid(std::span<const Key> keys, std::uint32_t* table, std::uint32_t* first) {
  for (std::int64_t i = std::ssize(keys); i-- > 0;) {
    if (i >= kKeysAhead) __builtin_prefetch(table + keys[i - kKeysAhead]);
    table[keys[i]] = static_cast<std::uint32_t>(i);
  }
  for (std::size_t i = 0; i < keys.size(); ++i) first[i] = table[keys[i]];
}

inline std::int64_t hash_slots(std::int64_t keys) {
  return static_cast<std::int64_t>(std::bit_ceil(std::max<std::uint64_t>(keys, 16)));
}

// One round of hashing, for the keys at index_at(0) to index_at(count - 1). Returns how many lost
// their slot to another key, and lists their indices in `losers`.
//
// An odd multiplier permutes the keys. The product's high bits choose the slot, and the slot holds
// the remaining bits above an index, so one word both identifies a key and gives its first index.
template <class Key, class IndexAt>
std::int64_t hash_round(std::span<const Key> keys, std::int64_t count, IndexAt index_at,
                        Key multiplier, Key* table, std::uint32_t* first, std::uint32_t* losers) {
  const auto slots = static_cast<Key>(hash_slots(std::ssize(keys)));
  const int slot_shift = std::countl_zero(slots) + 1;
  const Key tag_multiplier = multiplier * slots;
  const auto slot_of = [=](Key key) { return table + (key * multiplier >> slot_shift); };
  for (std::int64_t j = count; j-- > 0;) {
    if (j >= kKeysAhead) __builtin_prefetch(slot_of(keys[index_at(j - kKeysAhead)]));
    const std::uint32_t i = index_at(j);
    const Key key = keys[i];
    *slot_of(key) = key * tag_multiplier | i;
  }
  std::int64_t lost = 0;
  for (std::int64_t j = 0; j < count; ++j) {
    const std::uint32_t i = index_at(j);
    const Key key = keys[i];
    const Key found = *slot_of(key) ^ key * tag_multiplier;
    first[i] = static_cast<std::uint32_t>(found);
    losers[lost] = i;
    lost += found >= slots;
  }
  return lost;
}

// `table` has hash_slots() entries. Keys that collide try again under another multiplier. Each
// round settles a key for every slot in use, and no two keys collide under most multipliers.
template <class Key>
void find_firsts_by_hash(std::span<const Key> keys, Key* table, std::uint32_t* first,
                         std::uint32_t* losers) {
  std::uint64_t state = 0x9E3779B97F4A7C15;  // The golden ratio, which spreads runs of keys evenly.
  const auto multiplier = [&] { return static_cast<Key>(state >> (64 - 8 * sizeof(Key))) | 1; };
  const auto itself = [](std::int64_t j) { return static_cast<std::uint32_t>(j); };
  const auto loser = [=](std::int64_t j) { return losers[j]; };
  std::int64_t count =
      hash_round(keys, std::ssize(keys), itself, multiplier(), table, first, losers);
  while (count > 0) {
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
    count = hash_round(keys, count, loser, multiplier(), table, first, losers);
  }
}

}  // namespace lanewise::detail
