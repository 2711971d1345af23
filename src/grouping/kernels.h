#pragma once

// These are the vectorized steps of grouping. Their arrays come from take_words().

#include <cstdint>

#include "grouping/leaders.h"

namespace lanewise::detail {

struct HashScratch {
  std::uint32_t* table;  // The table has two slots for each key.
  std::array<std::uint32_t*, 2> lists;
};

inline constexpr std::int64_t kMostTaken = MemberBlock::kSize / 2;

// A tile takes the first `limit` members of the groups in [first, end).
struct MemberFilter {
  std::uint32_t first;
  std::uint32_t end;
  std::uint32_t limit;
  bool meets_others;  // This is set if the entries include those of other groups.
};

struct KeyKernels {
  // Writes the key and the index of each row in [begin, end) that has a cell, without gaps, and
  // returns how many those are.
  std::int64_t (*write_keys)(const KeyLayout& layout, CellWriter write_cells, std::int64_t begin,
                             std::int64_t end, Keys keys, std::uint32_t* rows);
  // Writes a row of coordinates for each key. A `prefix` becomes the first column.
  void (*unpack_keys)(const KeyLayout& layout, Keys keys, std::int64_t count,
                      std::optional<std::int32_t> prefix, std::int32_t* coors);
};

struct LeaderKernels {
  // Gives each key a number below `parts` that depends on nothing else.
  void (*hash_to_parts)(Keys keys, std::int64_t count, std::int64_t parts, std::uint32_t* part);
  // Sets leaders[i] to the lowest j with keys[j] == keys[i].
  void (*find_by_hash)(Keys keys, std::int64_t count, HashScratch scratch, std::uint32_t* leaders);
  // Sets the bits of a chunk's entries that are leaders, and returns how many those are.
  std::int64_t (*mark_leaders)(const Leaders& leaders, Run chunk, std::uint64_t* marks);
  // Gives the marked entries' handles their numbers, and copies their keys to `group_keys`. With
  // `sizes`, the counts that the numbers replace are kept there.
  void (*number_leaders)(const Leaders& leaders, const std::uint64_t* marks, Run chunk,
                         std::int64_t first_group, Keys keys, Keys group_keys,
                         std::uint32_t* sizes);
};

struct MemberKernels {
  // Appends to the block the entries that pass the filter, out of at most kMostTaken. Without
  // `slots`, it computes the slots by adding the entries to `counts`. Without either, it applies no
  // limit and writes no slot.
  void (*take_members)(const std::uint32_t* rows, const std::uint32_t* groups,
                       const std::uint32_t* slots, std::int64_t count, MemberFilter filter,
                       std::uint32_t* counts, MemberBlock& block);
  // Sets to[i] = min(from[i], limit).
  void (*clamp)(const std::uint32_t* from, std::int64_t count, std::uint32_t limit,
                std::uint32_t* to);
};

const KeyKernels& key_kernels(Isa isa);
const LeaderKernels& leader_kernels(Isa isa);
const MemberKernels& member_kernels(Isa isa);

}  // namespace lanewise::detail
