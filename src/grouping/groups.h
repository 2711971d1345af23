#pragma once

// Groups rows by their integer coordinates on the CPU. Groups are numbered by their first row, the
// leader, so no result depends on how threads share the work.
//
// Whether a key is new, or its group is full, cannot be predicted, so nothing here branches on it.
// Each step is a short loop of random accesses, and vector code prepares and filters its indices.

#include <array>
#include <cstdint>
#include <optional>

#include "core/function_ref.h"
#include "grouping/keys.h"
#include "grouping/sort.h"
#include "lanewise/context.h"

namespace lanewise::detail {

// The coordinates of a few rows, one array for each axis. A row with a negative one has no group.
// Every other coordinate must lie within the extents of the KeyLayout.
struct CellBlock {
  static constexpr std::int64_t kSize = 256;
  alignas(64) std::array<std::array<std::int32_t, kSize>, 4> axis;
};

using CellWriter = FunctionRef<void(std::int64_t first_row, std::int64_t count, CellBlock&)>;

// How a row finds its leader. `none` is for Groups::adopt().
enum class Lookup : std::uint8_t { automatic, table, hash, sort, none };

struct GroupingPlan {
  KeyLayout key;
  std::int64_t rows = 0;
  int threads = 1;  // The most that any step will be given.
  Lookup lookup = Lookup::automatic;
  bool sorted = false;  // Numbers the groups by their keys instead.
};

// Some members of a tile's groups, in the order of rows. A block stays in L1.
struct MemberBlock {
  static constexpr std::int64_t kSize = 512;
  // Results are prefetched this many members ahead, as an earlier group has usually left the cache.
  static constexpr std::int64_t kAhead = 24;
  using Array = std::array<std::uint32_t, kSize + kStride>;

  alignas(64) Array row;
  Array group;
  Array slot;  // How many members of the group come earlier.
  std::int64_t count;
  std::int64_t groups_seen;  // Every group so far, in this block or before, is below this.
};

struct GroupingKernels;

// The keyed rows. Chunk c has its entries from c * chunk_size() on, and may not fill that stretch.
struct Entries {
  struct Chunk {
    std::int64_t first_row;
    std::int64_t count;
    std::int64_t first_group;
  };

  // These call `body` for each chunk, in parallel.
  void share_chunks(int threads, FunctionRef<void(std::int64_t)> body) const;
  void for_each_chunk(int threads, FunctionRef<void(std::int64_t, Run)> body) const;

  Partition partition;
  Chunk* chunks;  // One more follows the last, and holds the totals.
  Keys keys;
  std::uint32_t* rows;
  std::uint32_t* group;  // With a hash or a sort, it holds the entry of the leader at first.
  Keys spare_keys;       // After find(), these are the keys of the groups.
  std::uint32_t* spare;
};

// A range of groups that one thread works on. Arrays that are passed in start at group 0.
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
  // Takes memory from `layout` that is needed throughout. What is taken from `layout` next shares
  // its memory with the steps up to number(). Call cover_work() after that.
  Groups(const GroupingPlan& plan, Isa isa, ScratchLayout& layout);
  void cover_work(ScratchLayout& layout) const { layout.cover(work_end_); }

  // Returns the number of distinct keys.
  std::int64_t find(CellWriter write_cells, int threads);
  // In place of find(): takes each row's key as the number of its group. Groups may then be empty.
  void adopt(CellWriter write_cells, int threads);

  // Keeps the `count` groups that appear first, and cuts them into tiles for a writer whose results
  // take `group_bytes` for each group, and who reads `row_bytes` of each member. If the first is 0,
  // there are no tiles.
  void number(std::int64_t count, std::int64_t group_bytes, std::int64_t row_bytes, int threads);

  std::int64_t count() const { return count_; }
  // The rows that have a key, counting those whose group was dropped.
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
  const GroupingKernels* kernels_;
  Entries entries_;
  std::uint64_t* marks_;  // A bit for each entry that is a leader.
  // A table counts each key's entries. That gives the groups' sizes, and leaves slots in `spare`.
  std::uint32_t* sizes_ = nullptr;
  ScratchLayout work_;
  ScratchLayout work_end_;
  std::int64_t count_ = 0;
  bool drops_ = false;  // Whether some entries have a group of count_ or more.
  std::int64_t tile_size_ = 1;
  bool tiles_are_parts_ = false;
};

}  // namespace lanewise::detail
