// This file groups rows with a hash table and atomic operations. A slot of the table holds the
// lowest row seen with one key, and a group's list holds its lowest rows in order. Minima do not
// depend on the order in which threads arrive, so neither do the results.

#include <bit>

#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {
namespace {

constexpr std::uint32_t kNoRow = 0xFFFFFFFF;

struct Table {
  RowKeys keys;
  std::uint32_t* slots;
  std::uint64_t size;  // The size is a power of two, unless there is a slot for every key.

  LANEWISE_DEVICE bool has_key(std::int64_t row) const {
    return (keys.wide ? keys.high : keys.low)[row] != keys.none;
  }

  LANEWISE_DEVICE bool same(std::int64_t a, std::int64_t b) const {
    return keys.low[a] == keys.low[b] && (!keys.wide || keys.high[a] == keys.high[b]);
  }

  // Returns whether the `count` rows just before this one have its key. Such a row needs no atomic
  // operation, so a buffer that is padded with identical points causes no contention.
  LANEWISE_DEVICE bool repeats(std::int64_t row, std::int64_t count) const {
    if (row < count) return false;
    for (std::int64_t back = 1; back <= count; ++back) {
      if (!same(row - back, row)) return false;
    }
    return true;
  }

  LANEWISE_DEVICE std::uint64_t home(std::int64_t row) const {
    if (!keys.wide && size == keys.none) return keys.low[row];
    constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15;  // This is 2^64 divided by the golden ratio.
    const std::uint64_t mixed = (keys.low[row] + (keys.wide ? keys.high[row] * kOdd : 0)) * kOdd;
    return (mixed ^ mixed >> 32) * kOdd >> 32 & (size - 1);
  }

  LANEWISE_DEVICE std::uint64_t next(std::uint64_t slot) const { return (slot + 1) & (size - 1); }
};

struct InsertKeys {
  Table table;
  std::uint32_t* sizes;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const auto row = static_cast<std::uint32_t>(index);
    sizes[row] = 0;
    if (!table.has_key(row) || table.repeats(row, 1)) return;
    for (std::uint64_t slot = table.home(row);; slot = table.next(slot)) {
      std::uint32_t held = atomic_load(table.slots + slot);
      if (held == kNoRow) held = compare_and_swap(table.slots + slot, kNoRow, row);
      if (held == kNoRow) return;
      if (!table.same(held, row)) continue;
      if (row < held) atomic_min(table.slots + slot, row);
      return;
    }
  }
};

// Marks the leaders, and counts each one's rows in `sizes`. A count may stop anywhere from `limit`
// on, which changes only the unused room between the lists.
struct FindLeaders {
  Table table;
  std::uint32_t limit;
  std::uint32_t* leader_of;
  std::uint32_t* marks;
  std::uint32_t* sizes;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    std::uint32_t leader = kNoRow;
    if (table.has_key(row)) {
      std::uint64_t slot = table.home(row);
      while (!table.same(table.slots[slot], row)) slot = table.next(slot);
      leader = table.slots[slot];
      if (!table.repeats(row, limit) && atomic_load(sizes + leader) < limit) {
        atomic_add(sizes + leader, 1);
      }
    }
    leader_of[row] = leader;
    marks[row] = leader == row;
  }
};

// Offers a row to an ascending list. Each entry keeps the lower of itself and the offer, and passes
// the other on, so entry i ends as the (i + 1)th lowest of all offers. Entries only fall, so a row
// may skip every entry that it has once seen below itself.
LANEWISE_DEVICE void insert_in_order(std::uint32_t* list, std::uint32_t count, std::uint32_t row) {
  std::uint32_t place = 0;
  for (bool searches = true; row != kNoRow; ++place) {
    for (std::uint32_t end = count; searches && place < end;) {
      const std::uint32_t middle = (place + end) / 2;
      if (atomic_load(list + middle) < row) {
        place = middle + 1;
      } else {
        end = middle;
      }
    }
    if (place == count) return;
    const std::uint32_t held = atomic_min(list + place, row);
    searches = held < row;  // A row that was displaced most likely belongs in the next entry.
    if (!searches) row = held;
  }
}

struct ListRows {
  Table table;
  FirstSeen first_seen;
  GroupList list;
  std::int64_t rows;
  const std::uint32_t* leader_of;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    const std::uint32_t leader = leader_of[row];
    const std::int64_t group = leader != kNoRow ? first_seen.group_of(leader) : -1;
    if (group < 0 || table.repeats(row, list.longest)) return;
    // The running sum of the sizes continues that of the leaders' marks.
    const std::uint32_t* const ends = first_seen.leaders + rows - 1;
    const std::uint32_t size = ends[leader + 1] - ends[leader];
    const Members members{ends[leader] - ends[0],
                          size < list.longest ? size : static_cast<std::uint32_t>(list.longest)};
    std::uint32_t* const own = list.rows + members.start;
    if (row != leader) {
      return insert_in_order(own + 1, members.count - 1, static_cast<std::uint32_t>(row));
    }
    own[0] = leader;
    list.members[group] = members;
    for (std::int64_t block = 0; members.crowded() && block < members.blocks(); ++block) {
      list.crowded[members.slot_of(block)] = members;
    }
  }
};

struct WriteTableIds {
  FirstSeen first_seen;
  const std::uint32_t* leader_of;
  std::int64_t* ids;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    ids[row] = leader_of[row] != kNoRow ? first_seen.group_of(leader_of[row]) : -1;
  }
};

}  // namespace

void Groups::lay_out_table(ScratchLayout& layout) {
  const std::int64_t rows = plan_.rows;
  // A hash table is at most half full. A grid that is no larger gets a slot for each cell instead.
  const std::uint64_t hashed = std::bit_ceil(static_cast<std::uint64_t>(2 * rows));
  table_size_ = static_cast<std::int64_t>(keys_.wide ? hashed : std::min(hashed, keys_.none));
  // The lists follow the table, so that one memset clears both.
  table_ = layout.take<std::uint32_t>(table_size_ + rows);
  keys_.low = layout.take<std::uint64_t>(rows);
  keys_.high = layout.take<std::uint64_t>(keys_.wide ? rows : 0);
  // The sizes follow the leaders' marks, so that one running sum covers both.
  first_seen_.leaders = layout.take<std::uint32_t>(2 * rows);
  leader_of_ = layout.take<std::uint32_t>(rows);
  workspace_bytes_ = sum_workspace_bytes(queue_, 2 * rows);
}

void Groups::find_by_table() {
  const std::int64_t rows = plan_.rows;
  const Table table{keys_, table_, static_cast<std::uint64_t>(table_size_)};
  std::uint32_t* const sizes = first_seen_.leaders + rows;
  const auto limit = static_cast<std::uint32_t>(list_.longest);
  list_.rows = table_ + table_size_;
  fill_bytes(queue_, table_, 0xFF, (table_size_ + rows) * std::int64_t{sizeof kNoRow});
  fill_bytes(queue_, list_.crowded, 0, list_.slots * std::int64_t{sizeof(Members)});
  for_each_thread(queue_, rows, InsertKeys{table, sizes});
  for_each_thread(queue_, rows, FindLeaders{table, limit, leader_of_, first_seen_.leaders, sizes});
  number(2 * rows);
  for_each_thread(queue_, rows, ListRows{table, first_seen_, list_, rows, leader_of_});
}

void Groups::write_ids_by_table(std::int64_t* ids) const {
  for_each_thread(queue_, plan_.rows, WriteTableIds{first_seen_, leader_of_, ids});
}

}  // namespace lanewise::detail::gpu
