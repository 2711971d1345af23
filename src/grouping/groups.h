#pragma once

// Groups rows by an integer key. Voxelization and scatter-reduce share this.

#include <cstdint>
#include <limits>
#include <memory>
#include <span>

#include "core/function_ref.h"
#include "grouping/keys.h"
#include "lanewise/voxelize.h"

namespace lanewise::detail {

inline constexpr std::int64_t kMostRows = std::numeric_limits<std::int32_t>::max();

struct Member {
  std::uint32_t row;
  std::uint32_t group;
};

// A run of groups whose results fit the cache together, and their members in the order of rows.
struct GroupTile {
  std::int64_t first;
  std::int64_t count;
  std::span<const Member> members;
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

class Groups {
 public:
  Groups() = default;
  Groups(const GroupingPlan& plan, int threads, KeyWriter write_keys);

  std::int64_t count() const { return count_; }
  // The rows that have a key, counting those whose group was dropped.
  std::int64_t keyed_rows() const { return keyed_rows_; }
  // In the order of rows.
  std::span<const Member> members() const { return {members_, members_ + member_count_}; }
  std::uint64_t key(std::int64_t group) const {
    return plan_.key.wide() ? static_cast<const std::uint64_t*>(keys_)[group]
                            : static_cast<const std::uint32_t*>(keys_)[group];
  }

  // Unpacks the keys of a tile's groups to `coors + group * stride`.
  void write_coordinates(const GroupTile& tile, std::int32_t* coors, std::int64_t stride) const;
  // Sets ids[row] to `first_id` plus the row's group, or to -1.
  void write_ids(std::int64_t first_id, std::int64_t* ids) const;

  // Covers the groups with tiles, for a `body` that writes `group_bytes` for each group.
  void for_each_tile(std::int64_t group_bytes, int threads,
                     FunctionRef<void(const GroupTile&)> body);

 private:
  template <class Key>
  void build(int threads, KeyWriter write_keys);

  GroupingPlan plan_;
  std::shared_ptr<void> memory_;
  void* keys_ = nullptr;
  Member* members_ = nullptr;
  void* work_ = nullptr;  // Has room for a second copy of the members.
  std::int64_t count_ = 0;
  std::int64_t keyed_rows_ = 0;
  std::int64_t member_count_ = 0;
};

}  // namespace lanewise::detail
