#pragma once

// A GPU groups rows by a key with a stable sort (cuda_sort.cu) or with a hash table
// (cuda_table.cu). Both mark each key's first row, its leader, and number the groups by a running
// sum over those marks. Both list a group's rows in ascending order, so no result depends on
// timing. The host waits only if it asks for the number of groups.

#include "core/check.h"
#include "core/memory.h"
#include "cuda/matrix.h"
#include "cuda/primitives.h"
#include "grouping/sums.h"

namespace lanewise::detail::gpu {

// Keys are ordered by `major`, which is below 2^63, and then by `minor`.
struct Key {
  std::uint64_t major = 0;
  std::uint64_t minor = 0;
};

enum class Numbering : std::uint8_t {
  first_seen,
  sorted,
  by_key,  // A group's number is its minor key, so groups may be empty. No limit on groups applies.
};

struct GroupingPlan {
  std::int64_t rows;
  Key largest;  // Neither half of any key is above this one's.
  Numbering numbering;
  // The rows may be the parts of a Stack. A row's major key must then be its part.
  int parts = 1;
  // The groups that appear first are kept: this many of each part, and this many in all.
  std::int64_t groups_per_part = kMostRows;
  std::int64_t most_groups = kMostRows;
  std::int64_t rows_per_group = kMostRows;  // A group keeps its first rows, up to this many.
  // Asks for the hash table. It is used only for first-seen order, and if a group keeps at most
  // kMostTableRows rows.
  bool prefers_table = false;
};

// Inserting a row into its group's ordered list takes up to this many dependent steps.
inline constexpr std::int64_t kMostTableRows = 128;

// Says where the rows that a group keeps lie in GroupList::rows.
struct alignas(8) Members {
  std::uint32_t start;
  std::uint32_t count;

  // A group is crowded if its rows make more than one block of sums.h.
  LANEWISE_DEVICE bool crowded() const { return count > kSumBlock; }
  LANEWISE_DEVICE std::int64_t blocks() const { return (count + kSumBlock - 1) / kSumBlock; }

  // Gives each block of a crowded group a slot of its own. Among any kSumBlock places, at most one
  // crowded group starts, and at most one later block does.
  LANEWISE_DEVICE std::int64_t slot_of(std::int64_t block) const {
    return 2 * (start / kSumBlock + block) + (block == 0 ? 1 : 0);
  }
  LANEWISE_DEVICE std::int64_t block_in(std::int64_t slot) const {
    return slot / 2 - start / kSumBlock;
  }
};

// Lists the groups in the order of their numbers.
struct GroupList {
  LANEWISE_DEVICE std::int64_t size() const { return count != nullptr ? *count : most; }
  LANEWISE_DEVICE std::uint32_t leader(std::int64_t group) const {
    return rows[members[group].start];
  }

  std::uint32_t* rows;
  Members* members;
  // This points to the number of groups in device memory, or is null if there are `most`.
  std::uint32_t* count;
  std::int64_t most;
  std::int64_t longest;  // No group keeps more rows than this.
  Members* crowded;      // Each slot holds the group that has a block there, or a count of 0.
  std::int64_t slots;    // It is 0 if no group can be crowded.
};

// Holds each row's key. A key that fits 64 bits is packed into `low`; any other has its major half
// in `high`. Rows without a key get `none` in the upper word, which puts them after all others.
struct RowKeys {
  LANEWISE_DEVICE void enter(std::int64_t row, bool has_key, Key key) const {
    if (order != nullptr) order[row] = static_cast<std::uint32_t>(row);
    if (wide) {
      low[row] = has_key ? key.minor : 0;
      high[row] = has_key ? key.major : none;
    } else {
      low[row] = has_key ? key.major << (minor_bits % 64) | key.minor : none;
    }
  }

  std::uint64_t* low;
  std::uint64_t* high;
  std::uint32_t* order;  // The sort moves these row numbers. It is null for the table.
  std::uint64_t none;
  int minor_bits;
  bool wide;
};

// Describes the groups that one part keeps.
struct Share {
  std::uint32_t leaders_before;
  std::uint32_t first_group;
  std::uint32_t groups;
};

// Numbers the groups in first-seen order.
struct FirstSeen {
  // Returns -1 for a group that is not kept.
  LANEWISE_DEVICE std::int64_t group_of(std::int64_t leader) const {
    const Share share = shares[stack.part_of(leader)];
    const std::uint32_t rank = leaders[leader] - 1 - share.leaders_before;
    return rank < share.groups ? std::int64_t{share.first_group + rank} : -1;
  }

  Stack stack;
  std::uint32_t* leaders;  // Entry i counts the leaders up to and including row i.
  Share* shares;
};

template <class KeyOf>
struct EnterKeys {
  KeyOf key_of;
  RowKeys keys;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    Key key;
    const bool has_key = key_of(row, key);
    keys.enter(row, has_key, key);
  }
};

class Groups {
 public:
  Groups(const Queue& queue, const GroupingPlan& plan, ScratchLayout& layout);

  // On the device, `key_of(row, key)` sets a row's key, or returns false if the row has none.
  template <class KeyOf>
  void find(const KeyOf& key_of, const Stack& stack = {}) {
    first_seen_.stack = stack;
    for_each_thread(queue_, plan_.rows, EnterKeys<KeyOf>{key_of, keys_});
    if (uses_table()) {
      find_by_table();
    } else {
      find_by_sort();
    }
  }

  const GroupList& list() const { return list_; }

  // Waits for the number of groups, and makes it the list's `most`.
  std::int64_t wait_for_count();

  // Sets ids[row] to the row's group, or to -1. A row that a full group left out has that group.
  void write_ids(std::int64_t* ids) const;

 private:
  bool uses_table() const;
  // Runs the running sum over the first `marks` entries of the leaders, and sets the shares.
  void number(std::int64_t marks);

  void lay_out_sort(ScratchLayout& layout);
  void find_by_sort();
  void write_ids_by_sort(std::int64_t* ids) const;

  void lay_out_table(ScratchLayout& layout);
  void find_by_table();
  void write_ids_by_table(std::int64_t* ids) const;

  Queue queue_;
  GroupingPlan plan_;
  RowKeys keys_{};
  FirstSeen first_seen_{};
  GroupList list_{};
  std::byte* workspace_ = nullptr;  // CUB uses this memory.
  std::size_t workspace_bytes_ = 0;

  Pairs pairs_{};
  Pairs spare_{};
  Pairs sorted_{};  // The sort ends in one of the two above.
  // In sorted order, entry i counts the kept groups up to and including place i.
  std::uint32_t* kept_ = nullptr;

  std::uint32_t* table_ = nullptr;
  std::int64_t table_size_ = 0;
  std::uint32_t* leader_of_ = nullptr;
};

}  // namespace lanewise::detail::gpu
