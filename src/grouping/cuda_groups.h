#pragma once

// Groups rows by a key on a GPU. A stable sort puts each group's rows side by side and in order,
// and a running sum over the groups' first rows numbers the groups. No two threads write one place,
// so no result depends on timing.

#include "core/memory.h"
#include "cuda/layer.h"
#include "cuda/primitives.h"
#include "grouping/keys.h"

namespace lanewise::detail::gpu {

// Launches enough blocks for this many threads.
template <class Kernel>
void launch_threads(const Queue& queue, std::int64_t threads, const Kernel& kernel) {
  launch(queue, (threads + kThreads - 1) / kThreads, kernel);
}

// Pairs of key and row. Once they are sorted, a place is an index into them and a group is a run.
struct Runs {
  Pairs pairs;
  std::int64_t count;
  std::uint64_t no_key;  // It is above all keys.
  std::uint32_t most_groups;
  std::uint32_t* opened;  // By row: the distinct keys up to here.
  std::uint32_t* kept;    // By place: the kept groups up to here. Null unless sorted.

  LANEWISE_DEVICE void enter(std::int64_t row, std::uint64_t key) const {
    pairs.keys[row] = key;
    pairs.values[row] = static_cast<std::uint32_t>(row);
  }

  LANEWISE_DEVICE bool starts_at(std::int64_t place) const {
    const std::uint64_t key = pairs.keys[place];
    return key != no_key && (place == 0 || pairs.keys[place - 1] != key);
  }

  LANEWISE_DEVICE bool is_kept(std::int64_t start) const {
    return opened[pairs.values[start]] <= most_groups;
  }

  // For a run that is kept.
  LANEWISE_DEVICE std::uint32_t group_of(std::int64_t start) const {
    return (kept != nullptr ? kept[start] : opened[pairs.values[start]]) - 1;
  }

  // The first place in [low, high) whose key is at least `key`, or else `high`.
  LANEWISE_DEVICE std::int64_t search(std::int64_t low, std::int64_t high,
                                      std::uint64_t key) const {
    while (low < high) {
      const std::int64_t middle = (low + high) / 2;
      if (pairs.keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// The places of the rows that a group keeps.
struct alignas(8) Members {
  std::uint32_t start;
  std::uint32_t count;
};

// The groups, in the order of their numbers.
struct GroupList {
  Pairs pairs;
  const Members* members;
  std::int64_t count;
};

// Have a kernel enter each row into runs(), then call find() and number().
class Groups {
 public:
  Groups(const Queue& queue, const KeyLayout& key, std::int64_t rows, std::int64_t most_groups,
         bool sorted, ScratchLayout& layout);

  std::int64_t workspace_bytes(const Queue& queue) const;
  const Runs& runs() const { return runs_; }

  // Leaves the number of distinct keys in device memory.
  void find(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* distinct);
  // Keeps the `count` groups that appear first, and the first `limit` rows of each.
  GroupList number(const Queue& queue, std::span<std::byte> workspace, std::uint32_t count,
                   std::int64_t limit);
  // Sets ids[row] to `first_id` plus the row's group, or to -1.
  void write_ids(const Queue& queue, std::int64_t first_id, std::int64_t* ids) const;

 private:
  int key_bits() const { return static_cast<int>(std::bit_width(runs_.no_key)); }

  Runs runs_;
  Pairs spare_;
  Members* members_;
};

}  // namespace lanewise::detail::gpu
