#pragma once

// These functions find each entry's leader, which is the first entry that has the same key.

#include "grouping/groups.h"

namespace lanewise::detail {

// Returns the plan's method, or the one that `automatic` stands for.
Lookup choose_lookup(const GroupingPlan& plan);

// Returns how many of `threads` are worth using for this step. With one, the entries must have no
// gaps.
int threads_for_leaders(const GroupingPlan& plan, int threads);

// Takes the scratch memory of find_leaders().
void take_leader_work(const GroupingPlan& plan, ScratchLayout& layout);

// Entries with the same key get the same handle, which indexes `numbers`.
struct Leaders {
  // With a table, a handle is the key, `numbers` holds its count, and `slots` says how many earlier
  // entries have it. Otherwise a handle is the leader's entry, and `slots` is null.
  const std::uint32_t* handles;
  std::uint32_t* numbers;
  const std::uint32_t* slots;
};

// Overwrites every array of `entries` but the keys and the rows.
Leaders find_leaders(const GroupingPlan& plan, const LeaderKernels& kernels, Entries& entries,
                     ScratchLayout work, int threads);

}  // namespace lanewise::detail
