#pragma once

// This engine groups rows by their integer coordinates on the CPU. Groups are numbered by their
// first row, so no result depends on how threads share the work. In this example a chunk has room
// for six entries, the hash sends A and C to part 0, and a tile has two groups.
//
//   row        0  1  2  3  4  5     6  7  8  9 10 11    The caller's rows.
//   key        B  A  -  B  C  A     D  C  B  -  -  A    An ENTRY is a row that has a key.
//
//             |     chunk 0     |  |     chunk 1     |  A CHUNK is a range of entries that fits
//   entries    B0 A1 B3 C4 A5 .     D6 C7 B8 A11 . .    L2, and is one thread's task.
//                     |                     |
//                     v    sort by hash     v
//             [A1 C4 A5][B0 B3]    [C7 A11][D6 B8]      A RUN is a range of entries, here [...].
//                 |        '-----------|------|----.
//                 v                    v      v    v
//              part 0: A1 C4 A5 C7 A11    part 1: B0 B3 D6 B8
//                                                       A PART is one run from each chunk. A
//                                                       thread copies it to its CLAIM, which is
//                                                       scratch memory, and hashes it there.
//   leaders    B0     A1     C4     D6                  A LEADER is the first entry with its key.
//   group      0      1      2      3                   A prefix sum numbers the leaders.
//   members    0 3 8  1 5 11 4 7    6                   A MEMBER is an entry of a group, and its
//   slot       0 1 2  0 1 2  0 1    0                   slot counts the members before it.
//             |   tile 0    |  tile 1  |                A TILE is a range of groups whose results
//                    |                                  one thread writes.
//                    v
//             [B0 A1 B3 A5][B8 A11]                     A BLOCK is as many of a tile's members, in
//                                                       row order, as fit L1.
//
// A small grid finds its leaders with a table, and a small input with one hash table; neither needs
// parts. Where there are many tiles, the chunks are sorted again, by tile, and each tile is a part.
//
// Whether a key is new, or its group is full, cannot be predicted, so nothing here branches on it.
// Each step is a short loop of random accesses, and vector code prepares and filters its indices.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/function_ref.h"
#include "grouping/keys.h"
#include "grouping/sort.h"
#include "lanewise/context.h"

namespace lanewise::detail {

// Holds the coordinates of a few rows, in one array for each axis. A row with a negative one has no
// group. Every other coordinate must lie within the extents of the KeyLayout.
struct CellBlock {
  static constexpr std::int64_t kSize = 256;
  alignas(64) std::array<std::array<std::int32_t, kSize>, 4> axis;
};

using CellWriter = FunctionRef<void(std::int64_t first_row, std::int64_t count, CellBlock&)>;

// Chooses how a row finds its leader. `none` is for Groups::adopt().
enum class Lookup : std::uint8_t { automatic, table, hash, sort, none };

struct GroupingPlan {
  KeyLayout key;
  std::int64_t rows = 0;
  int threads = 1;  // No step is given more threads than this.
  Lookup lookup = Lookup::automatic;
  bool sorted = false;  // If set, the groups are numbered in the order of their keys.
};

// Holds some members of a tile's groups, in row order. A block stays in L1.
struct MemberBlock {
  static constexpr std::int64_t kSize = 512;
  // Results are prefetched this many members ahead, as an earlier group has usually left the cache.
  static constexpr std::int64_t kAhead = 24;
  using Array = std::array<std::uint32_t, kSize + kStride>;

  alignas(64) Array row;
  Array group;
  Array slot;  // A member's slot is the number of earlier members in its group.
  std::int64_t count;
  std::int64_t groups_seen;  // Every group so far, in this block or before, is below this.
};

struct KeyKernels;
struct LeaderKernels;
struct MemberKernels;

// Chunk c has its entries from c * chunk_size() on, and may leave the end of its range unused.
struct Entries {
  struct Chunk {
    std::int64_t first_row;
    std::int64_t count;
    std::int64_t first_group;
  };

  // These call `body` for each chunk, in parallel.
  void share_chunks(int threads, FunctionRef<void(std::int64_t)> body) const;
  void for_each_chunk(int threads, FunctionRef<void(std::int64_t, Run)> body) const;

  // These arrays use the memory of those below while it is free. In each line, an array is needed
  // only after the one before it. All are indexed by entry unless they say otherwise.
  //
  //   keys -> tiled_groups
  //   part_places -> leaders -> groups
  //   parted_keys -> group_keys
  //   slots, or parted_entries -> parted_leaders -> group_of_leader; then tiled_rows

  // For hashing in parts, the parted arrays hold each chunk in the order of its parts.
  std::uint32_t* part_places() const { return groups; }  // It gives an entry's index in them.
  Keys parted_keys() const { return group_keys; }
  std::uint32_t* parted_entries() const { return slots; }
  std::uint32_t* parted_leaders() const { return slots; }
  // A hash or a sort finds each entry's leader, which is an entry too.
  std::uint32_t* leaders() const { return groups; }
  std::uint32_t* group_of_leader() const { return slots; }
  // Where tiles are parts, these hold each chunk in the order of its tiles.
  std::uint32_t* tiled_groups() const { return keys.low; }
  std::uint32_t* tiled_rows() const { return slots; }

  Partition partition;
  Chunk* chunks;  // An extra chunk follows the last, and holds the totals.
  Keys keys;
  std::uint32_t* rows;
  std::uint32_t* groups;
  Keys group_keys;       // It is indexed by group.
  std::uint32_t* slots;  // Only a table finds these while it finds the leaders.
};

// Arrays that are passed to a tile start at group 0.
struct GroupTile {
  // Calls `visit` on the first `limit` members of each group, and leaves their number in `counts`.
  void for_each_block(std::int64_t limit, std::int32_t* counts,
                      FunctionRef<void(const MemberBlock&)> visit) const;
  // Calls `visit` on all members, and does not count them: the blocks have no slots.
  void for_each_block(FunctionRef<void(const MemberBlock&)> visit) const;
  // Calls `visit` on each group's first member, and leaves the groups' full sizes in `counts`.
  void for_each_leader(std::int32_t* counts, FunctionRef<void(const MemberBlock&)> visit) const;
  void count_members(std::int32_t* counts) const {
    for_each_leader(counts, [](const MemberBlock&) {});
  }
  // Unpacks the groups' keys, each after `prefix` if there is one.
  void write_coordinates(std::optional<std::int32_t> prefix, std::int32_t* coors) const;

  const class Groups& groups;
  std::int64_t first;
  std::int64_t end;
  int worker;
};

// Call find(), then number(), and then write the results.
class Groups {
 public:
  // Takes memory from `layout` that is needed throughout. Arrays that the caller then takes from
  // `layout` share their memory with the temporary arrays of find() and number(). Call cover_work()
  // after taking them.
  Groups(const GroupingPlan& plan, Isa isa, ScratchLayout& layout);
  void cover_work(ScratchLayout& layout) const { layout.cover(work_end_); }

  // Returns the number of distinct keys.
  std::int64_t find(CellWriter write_cells, int threads);
  // Replaces find(), and takes each row's key as the number of its group. Groups may then be empty.
  void adopt(CellWriter write_cells, int threads);

  // Keeps the `count` groups that appear first, and divides them into tiles. The caller will write
  // `group_bytes` for each group, and read `row_bytes` of each member. If `group_bytes` is 0, there
  // are no tiles.
  void number(std::int64_t count, std::int64_t group_bytes, std::int64_t row_bytes, int threads);

  std::int64_t count() const { return count_; }
  // Returns the number of rows that have a key, including those whose group was dropped.
  std::int64_t keyed_rows() const { return entries_.chunks[entries_.partition.chunks()].count; }

  // Sets ids[row] to `first_id` plus the row's group, or to -1.
  void write_ids(std::int64_t first_id, std::int64_t* ids, int threads) const;
  void for_each_tile(int threads, FunctionRef<void(const GroupTile&)> body) const;

 private:
  friend GroupTile;

  // Visits the first `limit` members of a tile's groups, and counts up to `most_counted` of each.
  // Without `counts`, it visits them all.
  void walk(const GroupTile& tile, std::int64_t limit, std::int64_t most_counted,
            std::int32_t* counts, FunctionRef<void(const MemberBlock&)> visit) const;
  void collect(CellWriter write_cells, int threads);
  void sort_groups(int threads);
  void cut_tiles(std::int64_t group_bytes, std::int64_t row_bytes, int threads);

  GroupingPlan plan_;
  const KeyKernels* key_kernels_;
  const LeaderKernels* leader_kernels_;
  const MemberKernels* member_kernels_;
  Entries entries_;
  std::uint64_t* marks_;  // An entry's bit is set if it is a leader.
  // A table counts each key's entries. That gives the groups' sizes, and the entries' slots.
  std::uint32_t* sizes_ = nullptr;
  ScratchLayout work_;
  ScratchLayout work_end_;
  std::int64_t count_ = 0;
  bool drops_ = false;  // This is set if some entries have a group of count_ or more.
  std::int64_t tile_size_ = 1;
  bool tiles_are_parts_ = false;
};

// Holds Groups together with scratch memory that it allocates for them.
class OwnedGroups {
 public:
  OwnedGroups() = default;
  OwnedGroups(const GroupingPlan& plan, Isa isa);

  Groups* operator->() { return &*groups_; }
  const Groups& operator*() const { return *groups_; }

 private:
  std::optional<Groups> groups_;
  std::shared_ptr<void> memory_;
};

}  // namespace lanewise::detail
