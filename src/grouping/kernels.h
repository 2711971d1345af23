#pragma once

// The steps of grouping that use vectors. Their arrays come from take_words().

#include <cstdint>

#include "grouping/groups.h"

namespace lanewise::detail {

struct HashScratch {
  std::uint32_t* table;  // Two slots for each key.
  std::array<std::uint32_t*, 2> lists;
};

struct GroupingKernels {
  // Writes the key and the index of each row in [begin, end) that has a cell, without gaps, and
  // returns how many those are.
  std::int64_t (*write_keys)(const KeyLayout& layout, CellWriter write_cells, std::int64_t begin,
                             std::int64_t end, Keys keys, std::uint32_t* rows);
  // Gives each key a number below `parts` that depends on nothing else.
  void (*hash_to_parts)(Keys keys, std::int64_t count, std::int64_t parts, std::uint32_t* part);
  // Sets leaders[i] to the lowest j with keys[j] == keys[i].
  void (*find_by_hash)(Keys keys, std::int64_t count, HashScratch scratch, std::uint32_t* leaders);
  // Sets the bits of a chunk's entries that are their own leader, and returns how many those are.
  std::int64_t (*mark_leaders)(const std::uint32_t* leaders, Run chunk, std::uint64_t* marks);
  // Copies the marked keys to `groups`, and completes the marks with their running count.
  void (*list_groups)(Keys keys, Run chunk, std::int64_t first_group, std::uint64_t* marks,
                      Keys groups);
  // Replaces each leader by the number of marks before it.
  void (*number_entries)(const std::uint64_t* marks, std::uint32_t* leaders, std::int64_t count);
  // Appends the entries whose group lies in [first, end).
  void (*take_members)(const std::uint32_t* rows, const std::uint32_t* groups, std::int64_t count,
                       std::int64_t first, std::int64_t end, MemberBlock& block);
  // Adds all members to `counts`, and keeps those with a slot below `limit`.
  void (*assign_slots)(MemberBlock& block, std::uint32_t limit, std::int32_t* counts);
  void (*unpack_keys)(const KeyLayout& layout, Keys keys, std::int64_t count,
                      std::optional<std::int32_t> prefix, std::int32_t* coors);
};

const GroupingKernels& grouping_kernels(Isa isa);

}  // namespace lanewise::detail
