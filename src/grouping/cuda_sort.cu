// This file groups rows with a stable radix sort, which puts each key's rows side by side and in
// order. A place is an index into the sorted rows, and a run is the places of one key.

#include <bit>
#include <span>

#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {
namespace {

struct Runs {
  Pairs sorted;  // Its keys are the upper words.
  RowKeys keys;
  std::int64_t count;

  LANEWISE_DEVICE std::uint32_t row(std::int64_t place) const { return sorted.values[place]; }
  LANEWISE_DEVICE bool has_key(std::int64_t place) const { return sorted.keys[place] != keys.none; }

  LANEWISE_DEVICE bool same(std::int64_t a, std::int64_t b) const {
    return sorted.keys[a] == sorted.keys[b] && (!keys.wide || keys.low[row(a)] == keys.low[row(b)]);
  }

  LANEWISE_DEVICE bool starts_at(std::int64_t place) const {
    return has_key(place) && (place == 0 || !same(place - 1, place));
  }

  // Returns for how many more places, up to `most`, the run continues in a direction of 1 or -1.
  // The steps double and then halve, so the time is logarithmic in the answer.
  LANEWISE_DEVICE std::int64_t reach(std::int64_t place, int direction, std::int64_t most) const {
    std::int64_t found = 0;
    std::int64_t step = 1;
    const auto goes_on = [&] {
      return found + step <= most && same(place, place + direction * (found + step));
    };
    for (; goes_on(); step *= 2) found += step;
    for (step /= 2; step > 0; step /= 2) {
      if (goes_on()) found += step;
    }
    return found;
  }

  LANEWISE_DEVICE std::int64_t start_of(std::int64_t place) const {
    return place - reach(place, -1, place);
  }

  LANEWISE_DEVICE Members members_from(std::int64_t start, std::int64_t limit) const {
    const std::int64_t most = count - start < limit ? count - start : limit;
    return {static_cast<std::uint32_t>(start),
            static_cast<std::uint32_t>(1 + reach(start, 1, most - 1))};
  }
};

struct RunNumbers {
  Runs runs;
  FirstSeen first_seen;
  Numbering numbering;
  const std::uint32_t* kept;

  // Returns the group of the run that starts here, or -1.
  LANEWISE_DEVICE std::int64_t operator()(std::int64_t start) const {
    if (numbering == Numbering::by_key) return static_cast<std::int64_t>(runs.sorted.keys[start]);
    const std::int64_t group = first_seen.group_of(runs.row(start));
    return group >= 0 && numbering == Numbering::sorted ? kept[start] - 1 : group;
  }
};

struct LoadKeys {
  const std::uint64_t* by_row;
  Pairs pairs;

  LANEWISE_DEVICE void operator()(std::int64_t place) const {
    pairs.keys[place] = by_row[pairs.values[place]];
  }
};

struct MarkLeaders {
  Runs runs;
  std::uint32_t* leaders;

  LANEWISE_DEVICE void operator()(std::int64_t place) const {
    leaders[runs.row(place)] = runs.starts_at(place);
  }
};

struct MarkKept {
  Runs runs;
  FirstSeen first_seen;
  std::uint32_t* kept;

  LANEWISE_DEVICE void operator()(std::int64_t place) const {
    kept[place] = runs.starts_at(place) && first_seen.group_of(runs.row(place)) >= 0;
  }
};

struct ListRuns {
  RunNumbers numbers;
  GroupList list;

  LANEWISE_DEVICE void operator()(std::int64_t place) const {
    if (!numbers.runs.starts_at(place)) return;
    const std::int64_t group = numbers(place);
    if (group >= 0) list.members[group] = numbers.runs.members_from(place, list.longest);
  }
};

// A crowded group that starts among a slot's kSumBlock places covers the last of them, and one that
// has a later block there covers the first. So each slot looks at one run.
struct ListCrowded {
  Runs runs;
  GroupList list;

  LANEWISE_DEVICE void operator()(std::int64_t slot) const {
    const std::int64_t place = slot / 2 * kSumBlock + slot % 2 * (kSumBlock - 1);
    Members members{};
    if (place < runs.count && runs.has_key(place)) {
      members = runs.members_from(runs.start_of(place), list.longest);
    }
    const std::int64_t block = members.block_in(slot);
    const bool owns =
        members.crowded() && block < members.blocks() && members.slot_of(block) == slot;
    list.crowded[slot] = owns ? members : Members{};
  }
};

struct WriteRunIds {
  RunNumbers numbers;
  std::int64_t* ids;

  LANEWISE_DEVICE void operator()(std::int64_t place) const {
    const Runs& runs = numbers.runs;
    ids[runs.row(place)] = runs.has_key(place) ? numbers(runs.start_of(place)) : -1;
  }
};

int upper_bits(const RowKeys& keys) { return static_cast<int>(std::bit_width(keys.none)); }

}  // namespace

void Groups::lay_out_sort(ScratchLayout& layout) {
  const auto rows = static_cast<int>(plan_.rows);
  pairs_ = {layout.take<std::uint64_t>(rows), layout.take<std::uint32_t>(rows)};
  spare_ = {layout.take<std::uint64_t>(rows), layout.take<std::uint32_t>(rows)};
  keys_.order = pairs_.values;
  keys_.low = keys_.wide ? layout.take<std::uint64_t>(rows) : pairs_.keys;
  keys_.high = layout.take<std::uint64_t>(keys_.wide ? rows : 0);
  first_seen_.leaders = layout.take<std::uint32_t>(plan_.numbering != Numbering::by_key ? rows : 0);
  kept_ = layout.take<std::uint32_t>(plan_.numbering == Numbering::sorted ? rows : 0);
  workspace_bytes_ =
      std::max({sort_workspace_bytes(queue_, rows, upper_bits(keys_)),
                keys_.wide ? sort_workspace_bytes(queue_, rows, keys_.minor_bits) : 0,
                sum_workspace_bytes(queue_, rows)});
}

void Groups::find_by_sort() {
  const auto rows = static_cast<int>(plan_.rows);
  const std::span workspace(workspace_, workspace_bytes_);
  sorted_ = pairs_;
  const auto sort = [&](const std::uint64_t* by_row, int bits) {
    if (keys_.wide) for_each_thread(queue_, rows, LoadKeys{by_row, sorted_});
    const Pairs other = sorted_.keys == pairs_.keys ? spare_ : pairs_;
    sorted_ = sort_pairs(queue_, workspace, sorted_, other, rows, bits);
  };
  if (keys_.wide) sort(keys_.low, keys_.minor_bits);
  sort(keys_.high, upper_bits(keys_));
  list_.rows = sorted_.values;

  const Runs runs{sorted_, keys_, rows};
  if (plan_.numbering == Numbering::by_key) {
    fill_bytes(queue_, list_.members, 0, list_.most * std::int64_t{sizeof(Members)});
  } else {
    for_each_thread(queue_, rows, MarkLeaders{runs, first_seen_.leaders});
    number(rows);
  }
  if (plan_.numbering == Numbering::sorted) {
    for_each_thread(queue_, rows, MarkKept{runs, first_seen_, kept_});
    running_sum(queue_, workspace, kept_, rows);
  }
  for_each_thread(queue_, rows, ListRuns{{runs, first_seen_, plan_.numbering, kept_}, list_});
  for_each_thread(queue_, list_.slots, ListCrowded{runs, list_});
}

void Groups::write_ids_by_sort(std::int64_t* ids) const {
  const Runs runs{sorted_, keys_, plan_.rows};
  for_each_thread(queue_, plan_.rows,
                  WriteRunIds{{runs, first_seen_, plan_.numbering, kept_}, ids});
}

}  // namespace lanewise::detail::gpu
