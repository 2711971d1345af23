#pragma once

// The steps of grouping that use vectors. Their uint32 arrays have kSpareLanes.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"

namespace lanewise::detail {

inline std::int64_t hash_slots(std::int64_t keys) {
  return static_cast<std::int64_t>(std::bit_ceil(std::max<std::uint64_t>(keys, 16)));
}

// The keyed rows that a tile has yet to look at.
struct MemberCursor {
  const std::uint32_t* rows;
  const std::uint32_t* groups;
  std::int64_t left;
};

struct GroupingKernels {
  // Sets first[i] to the lowest j with keys[j] == keys[i]. `table` has hash_slots() keys.
  void (*find_firsts_by_hash)(bool wide, const void* keys, std::int64_t count, void* table,
                              std::uint32_t* first, std::uint32_t* spare);
  // Lists each i with first[i] == i, and returns how many those are.
  std::int64_t (*list_leaders)(const std::uint32_t* first, std::int64_t count,
                               std::uint32_t* leaders);
  // Takes the tile's next members, adds all to `counts` and keeps those with a slot below `limit`.
  void (*fill_block)(MemberCursor& cursor, const GroupTile& tile, std::uint32_t limit,
                     std::int32_t* counts, MemberBlock& block);
  void (*unpack_keys)(const KeyLayout& layout, const void* keys, std::int64_t count,
                      std::optional<std::int32_t> prefix, std::int32_t* coors);
  // Combines float32 or float64 rows into their groups' rows of `out`, by maximum or by sum.
  void (*fold_block)(const RowView& rows, const MemberBlock& block, bool max, void* out);
  // Divides each row of `out` by its count.
  void (*divide_rows)(const RowView& like, const std::int32_t* counts, std::int64_t groups,
                      void* out);
};

const GroupingKernels& grouping_kernels(Isa isa);

}  // namespace lanewise::detail
