#pragma once

// Groups rows by an integer key. Voxelization and scatter-reduce share this.
//
// Whether a key is new, or its group is full, is as good as random, so nothing here branches on it.
// Each step is a short loop of random accesses, and vector code prepares and filters its indices.

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>

#include "core/function_ref.h"
#include "grouping/keys.h"
#include "lanewise/voxelize.h"

namespace lanewise::detail {

inline constexpr std::int64_t kMostRows = std::numeric_limits<std::int32_t>::max();

// Entries after the end of an array that kernels may load and store.
inline constexpr std::int64_t kSpareLanes = 16;

// Some members of a tile's groups, in the order of rows. A block stays in L1.
struct MemberBlock {
  static constexpr std::int64_t kSize = 512;
  using Array = std::array<std::uint32_t, kSize + 2 * kSpareLanes>;

  alignas(64) Array row;
  Array group;  // Counted from the tile's first.
  Array slot;   // How many members of the group come earlier.
  std::int64_t count;
  std::int64_t groups_seen;  // Every group so far, in this block or before, is below this.
};

class Groups;

// A run of groups that one thread works on.
struct GroupTile {
  // Calls `visit` on the first `limit` members of each group, and leaves their number in `counts`.
  void for_each_block(std::int64_t limit, std::int32_t* counts,
                      FunctionRef<void(const MemberBlock&)> visit) const;
  // Unpacks the groups' keys, each after `prefix` if there is one.
  void write_coordinates(std::optional<std::int32_t> prefix, std::int32_t* coors) const;

  const Groups& groups;
  std::int64_t first;
  std::int64_t count;
};

struct GroupingPlan {
  KeyLayout key;
  std::int64_t rows = 0;
  std::int64_t max_groups = kMostRows;  // Later groups are dropped, before any sorting.
  VoxelOrder order = VoxelOrder::first_seen;
  VoxelStrategy strategy = VoxelStrategy::automatic;
};

// The plan's strategy, or the one that `automatic` stands for.
VoxelStrategy choose_strategy(const GroupingPlan& plan);

// Writes the key and the index of each row in [begin, end) that has a key, without gaps, and
// returns how many those are. It may scribble on the rest of the `end - begin` entries. Keys are
// uint64 if the layout is wide, else uint32.
using KeyWriter = FunctionRef<std::int64_t(std::int64_t begin, std::int64_t end, void* keys,
                                           std::uint32_t* rows)>;

struct GroupingKernels;

class Groups {
 public:
  Groups() = default;
  Groups(const GroupingPlan& plan, Isa isa, int threads, KeyWriter write_keys);

  std::int64_t count() const { return count_; }
  // The rows that have a key, counting those whose group was dropped.
  std::int64_t keyed_rows() const { return keyed_rows_; }
  const GroupingKernels& kernels() const { return *kernels_; }

  // Sets ids[row] to `first_id` plus the row's group, or to -1.
  void write_ids(std::int64_t first_id, std::int64_t* ids) const;

  // Covers the groups with tiles, for a `body` that writes `group_bytes` for each group. A tile's
  // results take at most 1 GiB, unless it is a single group.
  void for_each_tile(std::int64_t group_bytes, int threads,
                     FunctionRef<void(const GroupTile&)> body) const;

 private:
  friend GroupTile;

  template <class Key>
  void build(int threads, KeyWriter write_keys);

  GroupingPlan plan_;
  const GroupingKernels* kernels_ = nullptr;
  std::shared_ptr<void> memory_;
  const void* keys_ = nullptr;               // Of each group.
  const std::uint32_t* rows_ = nullptr;      // The keyed rows,
  const std::uint32_t* group_of_ = nullptr;  // and their groups: count() or more if dropped.
  std::int64_t count_ = 0;
  std::int64_t keyed_rows_ = 0;
};

}  // namespace lanewise::detail
