#include "grouping/groups.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "grouping/firsts.h"

namespace lanewise::detail {
namespace {

// Keeps all scratch memory within 64 bytes a row.
constexpr std::uint64_t kGridSlotsPerRow = 8;

// Dealing members to more tiles than this would overflow L1 with half-written lines.
constexpr std::int64_t kMostTiles = 512;

template <class Key>
struct Scratch {
  Scratch(const GroupingPlan& plan, ScratchLayout& layout)
      : keys(layout.take<Key>(plan.rows)),
        rows(layout.take<std::uint32_t>(plan.rows)),
        first(layout.take<std::uint32_t>(plan.rows)),
        members(layout.take<Member>(plan.rows)),
        work(layout.take<std::byte>(work_bytes(plan))) {}

  static std::int64_t work_bytes(const GroupingPlan& plan) {
    const bool sorts = plan.strategy == VoxelStrategy::sort || plan.order == VoxelOrder::sorted;
    const std::uint64_t table = plan.strategy == VoxelStrategy::grid
                                    ? (plan.key.largest + 1) * sizeof(std::uint32_t)
                                    : hash_slots(plan.rows) * sizeof(Key);
    const std::uint64_t lists = plan.rows * (sorts ? 2 * sizeof(SortEntry<Key>) : sizeof(Member));
    return static_cast<std::int64_t>(std::max(table, lists));
  }

  Key* keys;
  std::uint32_t* rows;
  std::uint32_t* first;
  Member* members;
  void* work;  // A table, the sort's buffers or the dealt members, one after the other.
};

// Returns the number of keys.
template <class Key>
std::int64_t collect_keys(const Scratch<Key>& scratch, std::int64_t rows, int threads,
                          KeyWriter write_keys) {
  const std::int64_t tasks = threads == 1 ? 1 : 4 * threads;
  const auto start = [&](std::int64_t task) { return rows * task / tasks; };
  std::vector<std::int64_t> written(tasks);
  parallel_for(threads, tasks, [&](std::int64_t task, int /*worker*/) {
    const std::int64_t begin = start(task);
    written[task] = write_keys(begin, start(task + 1), scratch.keys + begin, scratch.rows + begin);
  });
  std::int64_t count = 0;
  for (std::int64_t task = 0; task < tasks; count += written[task++]) {
    if (count == start(task)) continue;
    std::copy_n(scratch.keys + start(task), written[task], scratch.keys + count);
    std::copy_n(scratch.rows + start(task), written[task], scratch.rows + count);
  }
  return count;
}

template <class Key>
void find_firsts(const GroupingPlan& plan, const Scratch<Key>& scratch, std::int64_t count) {
  const std::span<const Key> keys(scratch.keys, count);
  if (plan.strategy == VoxelStrategy::grid) {
    find_firsts_by_grid(keys, static_cast<std::uint32_t*>(scratch.work), scratch.first);
  } else if (plan.strategy == VoxelStrategy::hash) {
    find_firsts_by_hash(keys, static_cast<Key*>(scratch.work), scratch.first,
                        reinterpret_cast<std::uint32_t*>(scratch.members));
  } else {
    find_firsts_by_sort(keys, plan.key.bits, static_cast<SortEntry<Key>*>(scratch.work),
                        scratch.first);
  }
}

struct Numbered {
  std::int64_t groups;
  std::int64_t members;
};

// Numbers the groups by first appearance, moves their keys to the front and lists the members.
template <class Key>
Numbered number_groups(Scratch<Key> scratch, std::int64_t count, std::int64_t max_groups) {
  std::int64_t groups = 0;
  std::int64_t members = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    // Entries behind i hold group numbers by now. A row that opens a group reads its own.
    const std::uint32_t first = scratch.first[i];
    scratch.first[i] = static_cast<std::uint32_t>(groups);
    const std::uint32_t group = scratch.first[first];
    scratch.keys[groups] = scratch.keys[i];
    groups += first == i;
    scratch.members[members] = {scratch.rows[i], group};
    members += group < max_groups;
  }
  return {std::min(groups, max_groups), members};
}

template <class Key>
void sort_groups(Scratch<Key> scratch, Numbered numbered, int key_bits) {
  std::uint32_t* const renumbered = scratch.first;
  std::uint32_t rank = 0;
  for (const SortEntry<Key> entry :
       radix_sort(std::span<const Key>(scratch.keys, numbered.groups), key_bits,
                  static_cast<SortEntry<Key>*>(scratch.work))) {
    scratch.keys[rank] = entry.key;
    renumbered[entry.index] = rank++;
  }
  for (Member& member : std::span(scratch.members, numbered.members)) {
    member.group = renumbered[member.group];
  }
}

// Copies the members to `dealt`, ordered by `group >> shift`. Returns where each tile ends.
std::vector<std::uint32_t> deal(std::span<const Member> members, int shift, std::int64_t tiles,
                                Member* dealt) {
  std::vector<std::uint32_t> cursors(tiles);
  std::uint32_t* const next = cursors.data();
  for (const Member member : members) ++next[member.group >> shift];
  std::exclusive_scan(next, next + tiles, next, 0U);
  for (const Member member : members) dealt[next[member.group >> shift]++] = member;
  return cursors;
}

template <int kAxes, class Key>
void unpack_keys(KeyLayout layout, const Key* keys, std::int64_t count, std::int32_t* coors,
                 std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i, coors += stride) {
    const Key key = keys[i];
    for (int axis = 0; axis < kAxes; ++axis) coors[axis] = layout.unpack(key, axis);
  }
}

}  // namespace

VoxelStrategy choose_strategy(const GroupingPlan& plan) {
  if (plan.strategy != VoxelStrategy::automatic) return plan.strategy;
  return plan.key.largest < kGridSlotsPerRow * plan.rows ? VoxelStrategy::grid
                                                         : VoxelStrategy::hash;
}

Groups::Groups(const GroupingPlan& plan, int threads, KeyWriter write_keys) : plan_(plan) {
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
  find_firsts(plan_, scratch, keyed_rows_);
  const Numbered numbered = number_groups(scratch, keyed_rows_, plan_.max_groups);
  if (plan_.order == VoxelOrder::sorted) sort_groups(scratch, numbered, plan_.key.bits);

  keys_ = scratch.keys;
  members_ = scratch.members;
  work_ = scratch.work;
  count_ = numbered.groups;
  member_count_ = numbered.members;
}

void Groups::write_coordinates(const GroupTile& tile, std::int32_t* coors,
                               std::int64_t stride) const {
  const auto unpack = [&]<class Key>(const Key* keys) {
    (plan_.key.axes == 3 ? unpack_keys<3, Key>
                         : unpack_keys<4, Key>)(plan_.key, keys + tile.first, tile.count,
                                                coors + tile.first * stride, stride);
  };
  if (plan_.key.wide()) {
    unpack(static_cast<const std::uint64_t*>(keys_));
  } else {
    unpack(static_cast<const std::uint32_t*>(keys_));
  }
}

void Groups::write_ids(std::int64_t first_id, std::int64_t* ids) const {
  if (member_count_ < plan_.rows) std::fill_n(ids, plan_.rows, -1);
  for (const Member member : members()) ids[member.row] = first_id + member.group;
}

void Groups::for_each_tile(std::int64_t group_bytes, int threads,
                           FunctionRef<void(const GroupTile&)> body) {
  if (count_ == 0) return;
  // A tile takes a quarter of L2, which leaves room for the rows that pass through.
  const std::int64_t fitting = cache_sizes().l2 / 4 / std::max<std::int64_t>(group_bytes, 1);
  int shift = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(fitting / 2)));
  while (count_ >> shift >= kMostTiles) ++shift;
  const std::int64_t size = std::int64_t{1} << shift;
  const bool cached = threads == 1 && count_ * group_bytes <= cache_sizes().l2;
  const std::int64_t tiles = cached ? 1 : ceil_div(count_, size);
  if (tiles == 1) {
    parallel_for(1, 1, [&](std::int64_t, int) { body({0, count_, members()}); });
    return;
  }
  auto* const dealt = static_cast<Member*>(work_);
  const std::vector<std::uint32_t> ends = deal(members(), shift, tiles, dealt);
  parallel_for(threads, tiles, [&](std::int64_t tile, int /*worker*/) {
    const std::int64_t first = tile * size;
    const Member* const begin = dealt + (tile == 0 ? 0 : ends[tile - 1]);
    body({first, std::min(size, count_ - first), {begin, dealt + ends[tile]}});
  });
}

}  // namespace lanewise::detail
