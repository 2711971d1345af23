#pragma once

// These functions give the CPU's sums the order in sums.h.
//
// A group's closed blocks are held like the digits of a binary counter: level k has the sum of 2^k
// blocks if bit k of their number is set. The levels are a linked list, from the lowest. `Levels`
// stores it, and has first(group) and next(node), which are references to links, sums(node), and
// fresh(), which returns an unused node.

#include <algorithm>
#include <cstdint>

#include "grouping/sums.h"

namespace lanewise::detail {

// Returns whether a group with `count` rows must close a block before it takes another row. It is a
// single branch that tests for a multiple of kSumBlock other than 0.
template <class Count>
constexpr bool block_is_full(Count count) {
  constexpr Count kHighest = Count{1} << (8 * sizeof(Count) - 1);
  return ((count - 1) & (kHighest | (kSumBlock - 1))) == kSumBlock - 1;
}

constexpr std::uint64_t closed_blocks(std::uint64_t count) {
  return count == 0 ? 0 : (count - 1) / kSumBlock;
}

// Moves `sum`, which is that of the last block of `count` rows, to the group's levels.
template <class T, class Levels>
[[gnu::noinline]] void close_block(Levels& levels, std::int64_t group, std::uint64_t count,
                                   std::int64_t columns, T* sum) {
  std::uint64_t blocks = count / kSumBlock;
  std::uint32_t* link = &levels.first(group);
  for (; blocks % 2 == 0; blocks /= 2, link = &levels.next(*link)) {
    const auto* const level = reinterpret_cast<const T*>(levels.sums(*link));
    for (std::int64_t c = 0; c < columns; ++c) sum[c] += level[c];
  }
  if (blocks == 1) *link = levels.fresh();
  std::copy_n(sum, columns, reinterpret_cast<T*>(levels.sums(*link)));
  std::fill_n(sum, columns, T{0});
}

// Turns `sum`, which is that of a group's open block, into the sum of all its `count` rows.
template <class T, class Levels>
[[gnu::noinline]] void add_closed_blocks(const Levels& levels, std::int64_t group,
                                         std::uint64_t count, std::int64_t columns, T* sum) {
  const std::uint32_t* link = &levels.first(group);
  for (auto blocks = closed_blocks(count); blocks != 0; blocks /= 2, link = &levels.next(*link)) {
    const auto* const level = reinterpret_cast<const T*>(levels.sums(*link));
    for (std::int64_t c = 0; c < columns && blocks % 2 != 0; ++c) sum[c] += level[c];
  }
}

}  // namespace lanewise::detail
