#include "grouping/groups.h"

#include <algorithm>
#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "grouping/kernels.h"
#include "grouping/sort.h"

namespace lanewise::detail {
namespace {

// Keeps all scratch memory within 64 bytes a row.
constexpr std::uint64_t kGridSlotsPerRow = 8;

constexpr std::int64_t kMostTileBytes = 1 << 30;

template <class Key>
struct Scratch {
  Scratch(const GroupingPlan& plan, ScratchLayout& layout)
      : keys(layout.take<Key>(plan.rows)),
        rows(layout.take<std::uint32_t>(plan.rows + kSpareLanes)),
        first(layout.take<std::uint32_t>(plan.rows + kSpareLanes)),
        leaders(layout.take<std::uint32_t>(plan.rows + kSpareLanes)),
        table(layout.take<std::byte>(table_bytes(plan))),
        sorting(layout.take<SortEntry<Key>>(sorts(plan) ? 2 * plan.rows : 0)) {}

  static bool sorts(const GroupingPlan& plan) {
    return plan.strategy == VoxelStrategy::sort || plan.order == VoxelOrder::sorted;
  }

  // Once the strategy is done with it, the table holds the group of each leader.
  static std::int64_t table_bytes(const GroupingPlan& plan) {
    if (plan.strategy == VoxelStrategy::hash) return hash_slots(plan.rows) * sizeof(Key);
    const std::uint64_t cells = plan.strategy == VoxelStrategy::grid ? plan.key.largest + 1 : 0;
    return std::max<std::int64_t>(cells, plan.rows) * sizeof(std::uint32_t);
  }

  Key* keys;
  std::uint32_t* rows;
  std::uint32_t* first;    // For each key, the index at which it first appears: its leader.
  std::uint32_t* leaders;  // In ascending order.
  void* table;
  SortEntry<Key>* sorting;
};

// Returns the number of keys.
template <class Key>
std::int64_t collect_keys(const Scratch<Key>& scratch, std::int64_t rows, int threads,
                          KeyWriter write_keys) {
  const auto start = [&](std::int64_t task) { return rows * task / threads; };
  std::vector<std::int64_t> written(threads);
  parallel_for(threads, threads, [&](std::int64_t task, int /*worker*/) {
    const std::int64_t begin = start(task);
    written[task] = write_keys(begin, start(task + 1), scratch.keys + begin, scratch.rows + begin);
  });
  std::int64_t count = 0;
  for (std::int64_t task = 0; task < threads; count += written[task++]) {
    if (count == start(task)) continue;
    std::copy_n(scratch.keys + start(task), written[task], scratch.keys + count);
    std::copy_n(scratch.rows + start(task), written[task], scratch.rows + count);
  }
  return count;
}

template <class Index, class T>
void look_up(const T* table, const Index* indices, std::int64_t count, T* values) {
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i) values[i] = table[indices[i]];
}

// The grid, like the hash table, is written from the last key to the first, which leaves each slot
// with its earliest writer. Every slot that is then read has been written, so nothing is cleared.
template <class Key>
void find_firsts_by_grid(const Key* keys, std::int64_t count, std::uint32_t* table,
                         std::uint32_t* first) {
  constexpr std::int64_t kAhead = 32;  // Covers a miss in L2 at a few cycles a key.
  std::int64_t i = count - 1;
#pragma GCC unroll 8
  for (; i >= kAhead; --i) {
    __builtin_prefetch(table + keys[i - kAhead]);
    table[keys[i]] = static_cast<std::uint32_t>(i);
  }
  for (; i >= 0; --i) table[keys[i]] = static_cast<std::uint32_t>(i);
  look_up(table, keys, count, first);
}

template <class Key>
void find_firsts_by_sort(std::span<const Key> keys, int bits, SortEntry<Key>* work,
                         std::uint32_t* first) {
  if (keys.empty()) return;
  const auto sorted = radix_sort(keys, bits, work);
  SortEntry<Key> leader = sorted.front();
  for (const SortEntry<Key> entry : sorted) {
    const std::uint32_t same = 0U - static_cast<std::uint32_t>(entry.key == leader.key);
    leader = {entry.key, (leader.index & same) | (entry.index & ~same)};
    first[entry.index] = leader.index;
  }
}

template <class Key>
void find_firsts(const GroupingPlan& plan, const GroupingKernels& kernels, Scratch<Key> scratch,
                 std::int64_t count) {
  if (plan.strategy == VoxelStrategy::grid) {
    find_firsts_by_grid(scratch.keys, count, static_cast<std::uint32_t*>(scratch.table),
                        scratch.first);
  } else if (plan.strategy == VoxelStrategy::hash) {
    kernels.find_firsts_by_hash(plan.key.wide(), scratch.keys, count, scratch.table, scratch.first,
                                scratch.leaders);
  } else {
    find_firsts_by_sort(std::span<const Key>(scratch.keys, count), plan.key.bits, scratch.sorting,
                        scratch.first);
  }
}

// Leaves the groups' keys in `keys` and each row's group in `first`. Returns the number of groups.
template <class Key>
std::int64_t number_groups(const GroupingPlan& plan, const GroupingKernels& kernels,
                           Scratch<Key> scratch, std::int64_t count) {
  const std::int64_t leaders = kernels.list_leaders(scratch.first, count, scratch.leaders);
  const std::int64_t groups = std::min(leaders, plan.max_groups);
  auto* const group_at = static_cast<std::uint32_t*>(scratch.table);
#pragma GCC unroll 8
  for (std::int64_t group = 0; group < leaders; ++group) {
    const std::uint32_t leader = scratch.leaders[group];
    group_at[leader] = static_cast<std::uint32_t>(group);
    scratch.keys[group] = scratch.keys[leader];
  }
  if (plan.order == VoxelOrder::sorted) {
    std::uint32_t rank = 0;
    for (const SortEntry<Key> entry :
         radix_sort(std::span<const Key>(scratch.keys, groups), plan.key.bits, scratch.sorting)) {
      scratch.keys[rank] = entry.key;
      group_at[scratch.leaders[entry.index]] = rank++;
    }
  }
  look_up(group_at, scratch.first, count, scratch.first);
  return groups;
}

}  // namespace

VoxelStrategy choose_strategy(const GroupingPlan& plan) {
  if (plan.strategy != VoxelStrategy::automatic) return plan.strategy;
  return plan.key.largest < kGridSlotsPerRow * plan.rows ? VoxelStrategy::grid
                                                         : VoxelStrategy::hash;
}

Groups::Groups(const GroupingPlan& plan, Isa isa, int threads, KeyWriter write_keys)
    : plan_(plan), kernels_(&grouping_kernels(isa)) {
  plan_.strategy = choose_strategy(plan);
  if (plan.key.wide()) {
    build<std::uint64_t>(threads, write_keys);
  } else {
    build<std::uint32_t>(threads, write_keys);
  }
}

template <class Key>
void Groups::build(int threads, KeyWriter write_keys) {
  ScratchLayout layout;
  Scratch<Key> scratch(plan_, layout);
  memory_ = allocate(layout.bytes());
  layout = ScratchLayout(memory_.get());
  scratch = Scratch<Key>(plan_, layout);

  keyed_rows_ = collect_keys(scratch, plan_.rows, threads, write_keys);
  // The tables stay with one thread: moving them between cores costs more than sharing saves.
  find_firsts(plan_, *kernels_, scratch, keyed_rows_);
  count_ = number_groups(plan_, *kernels_, scratch, keyed_rows_);
  keys_ = scratch.keys;
  rows_ = scratch.rows;
  group_of_ = scratch.first;
}

void Groups::write_ids(std::int64_t first_id, std::int64_t* ids) const {
  if (keyed_rows_ < plan_.rows) std::fill_n(ids, plan_.rows, -1);
  const std::uint32_t* const rows = rows_;
  const std::uint32_t* const groups = group_of_;
#pragma GCC unroll 4
  for (std::int64_t i = 0, end = keyed_rows_, count = count_; i < end; ++i) {
    ids[rows[i]] = (first_id + groups[i]) | -static_cast<std::int64_t>(groups[i] >= count);
  }
}

void Groups::for_each_tile(std::int64_t group_bytes, int threads,
                           FunctionRef<void(const GroupTile&)> body) const {
  // Each tile looks through all keyed rows for its own, so there are as few as will do.
  const std::int64_t fitting = kMostTileBytes / std::max<std::int64_t>(group_bytes, 1);
  const std::int64_t size = std::max<std::int64_t>(std::min(ceil_div(count_, threads), fitting), 1);
  parallel_for(threads, ceil_div(count_, size), [&](std::int64_t tile, int /*worker*/) {
    body({*this, tile * size, std::min(size, count_ - tile * size)});
  });
}

void GroupTile::for_each_block(std::int64_t limit, std::int32_t* counts,
                               FunctionRef<void(const MemberBlock&)> visit) const {
  std::fill_n(counts, count, 0);
  MemberCursor cursor{groups.rows_, groups.group_of_, groups.keyed_rows_};
  MemberBlock block;
  block.groups_seen = 0;
  while (cursor.left > 0) {
    groups.kernels().fill_block(cursor, *this, static_cast<std::uint32_t>(limit), counts, block);
    visit(block);
  }
  for (std::int32_t& members : std::span(counts, count)) {
    members = std::min(members, static_cast<std::int32_t>(limit));
  }
}

void GroupTile::write_coordinates(std::optional<std::int32_t> prefix, std::int32_t* coors) const {
  const KeyLayout& layout = groups.plan_.key;
  const auto* const keys = static_cast<const std::byte*>(groups.keys_);
  groups.kernels().unpack_keys(layout, keys + first * (layout.wide() ? 8 : 4), count, prefix,
                               coors);
}

}  // namespace lanewise::detail
