#include <algorithm>

#include "core/fail.h"
#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {
namespace {

// These two write the ones and zeros whose running sums are `opened` and `kept`.
struct MarkOpened {
  Runs runs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place < runs.count) runs.opened[runs.pairs.values[place]] = runs.starts_at(place);
  }
};

struct MarkKept {
  Runs runs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place < runs.count) runs.kept[place] = runs.starts_at(place) && runs.is_kept(place);
  }
};

struct CountKeys {
  Runs runs;
  std::uint32_t* distinct;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    if (thread.in_grid() == 0) *distinct = runs.count > 0 ? runs.opened[runs.count - 1] : 0;
  }
};

struct ListGroups {
  Runs runs;
  std::int64_t limit;
  Members* members;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place >= runs.count || !runs.starts_at(place) || !runs.is_kept(place)) return;
    const std::int64_t end =
        runs.search(place + 1, std::min(place + limit, runs.count), runs.pairs.keys[place] + 1);
    members[runs.group_of(place)] = {static_cast<std::uint32_t>(place),
                                     static_cast<std::uint32_t>(end - place)};
  }
};

struct WriteIds {
  Runs runs;
  std::int64_t first_id;
  std::int64_t* ids;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place >= runs.count) return;
    std::int64_t id = -1;
    if (const std::uint64_t key = runs.pairs.keys[place]; key != runs.no_key) {
      const std::int64_t start = runs.search(0, place, key);
      if (runs.is_kept(start)) id = first_id + runs.group_of(start);
    }
    ids[runs.pairs.values[place]] = id;
  }
};

Pairs take_pairs(ScratchLayout& layout, std::int64_t count) {
  return {layout.take<std::uint64_t>(count), layout.take<std::uint32_t>(count)};
}

}  // namespace

Groups::Groups(const Queue& queue, const KeyLayout& key, std::int64_t rows,
               std::int64_t most_groups, bool sorted, ScratchLayout& layout)
    : runs_{take_pairs(layout, rows),
            rows,
            key.largest + 1,
            0,
            layout.take<std::uint32_t>(rows),
            sorted ? layout.take<std::uint32_t>(rows) : nullptr},
      spare_(take_pairs(layout, rows)),
      members_(layout.take<Members>(most_groups)) {
  if (runs_.no_key == 0) {
    fail_value(queue.op, "the grid has 2^64 cells, but a GPU needs fewer; use a smaller range");
  }
}

std::int64_t Groups::workspace_bytes(const Queue& queue) const {
  return gpu::workspace_bytes(queue, static_cast<int>(runs_.count), key_bits());
}

void Groups::find(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* distinct) {
  const auto count = static_cast<int>(runs_.count);
  runs_.pairs = sort_pairs(queue, workspace, runs_.pairs, spare_, count, key_bits());
  launch_threads(queue, count, MarkOpened{runs_});
  running_sum(queue, workspace, runs_.opened, count);
  launch_threads(queue, 1, CountKeys{runs_, distinct});
}

GroupList Groups::number(const Queue& queue, std::span<std::byte> workspace, std::uint32_t count,
                         std::int64_t limit) {
  runs_.most_groups = count;
  if (runs_.kept != nullptr) {
    launch_threads(queue, runs_.count, MarkKept{runs_});
    running_sum(queue, workspace, runs_.kept, static_cast<int>(runs_.count));
  }
  launch_threads(queue, runs_.count, ListGroups{runs_, limit, members_});
  return {runs_.pairs, members_, count};
}

void Groups::write_ids(const Queue& queue, std::int64_t first_id, std::int64_t* ids) const {
  launch_threads(queue, runs_.count, WriteIds{runs_, first_id, ids});
}

}  // namespace lanewise::detail::gpu
