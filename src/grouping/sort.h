#pragma once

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
  for (std::size_t i = 0; i < keys.size(); ++i) from[i] = {keys[i], static_cast<std::uint32_t>(i)};
  std::array<std::uint32_t, 1 << kMostDigitBits> next;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    std::fill_n(next.begin(), mask + 1, 0);
#pragma GCC unroll 4
    for (const Key key : keys) ++next[(key >> shift) & mask];
    std::exclusive_scan(next.begin(), next.begin() + mask + 1, next.begin(), 0U);
#pragma GCC unroll 4
    for (const SortEntry<Key>& entry : std::span(from, keys.size())) {
      to[next[(entry.key >> shift) & mask]++] = entry;
    }
    std::swap(from, to);
  }
  return {from, keys.size()};
}

}  // namespace lanewise::detail
