// This file holds what the two methods of grouping on a GPU share.

#include <bit>

#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {
namespace {

// A single thread divides the allowed number of groups among the parts, in their order.
struct ShareGroups {
  FirstSeen first_seen;
  GroupingPlan plan;
  std::uint32_t* count;

  LANEWISE_DEVICE void operator()(std::int64_t /*thread*/) const {
    const Stack& stack = first_seen.stack;
    std::uint32_t before = 0;
    std::uint32_t total = 0;
    for (int part = 0; part < stack.parts; ++part) {
      const std::int64_t end = part + 1 < stack.parts ? stack.table[part + 1].first : plan.rows;
      const std::uint32_t after = end > 0 ? first_seen.leaders[end - 1] : 0;
      const std::int64_t left = plan.most_groups - total;
      const std::int64_t room = left < plan.groups_per_part ? left : plan.groups_per_part;
      const auto groups = static_cast<std::uint32_t>(after - before < room ? after - before : room);
      first_seen.shares[part] = {before, total, groups};
      before = after;
      total += groups;
    }
    *count = total;
  }
};

RowKeys key_format(Key largest) {
  RowKeys keys{};
  keys.minor_bits = static_cast<int>(std::bit_width(largest.minor));
  const std::uint64_t packed = largest.major << (keys.minor_bits % 64) | largest.minor;
  keys.wide = std::bit_width(largest.major) + keys.minor_bits > 64 || packed + 1 == 0;
  keys.none = (keys.wide ? largest.major : packed) + 1;
  return keys;
}

}  // namespace

Groups::Groups(const Queue& queue, const GroupingPlan& plan, ScratchLayout& layout)
    : queue_(queue), plan_(plan), keys_(key_format(plan.largest)) {
  if (plan.rows > kMostRows) {
    fail_value(queue.op, "there are ", plan.rows, " rows in all, but a GPU groups at most ",
               kMostRows);
  }
  if (plan.numbering == Numbering::by_key) {
    list_.most = static_cast<std::int64_t>(plan.largest.minor) + 1;
  } else {
    list_.most = std::min({plan.rows, plan.most_groups, plan.groups_per_part * plan.parts});
    list_.count = layout.take<std::uint32_t>(1);
    first_seen_.shares = layout.take<Share>(plan.parts);
  }
  list_.members = layout.take<Members>(list_.most);
  list_.longest = std::min(plan.rows, plan.rows_per_group);
  list_.slots = list_.longest > kSumBlock ? 2 * ceil_div(plan.rows, kSumBlock) : 0;
  list_.crowded = layout.take<Members>(list_.slots);
  if (uses_table()) {
    lay_out_table(layout);
  } else {
    lay_out_sort(layout);
  }
  workspace_ = layout.take<std::byte>(static_cast<std::int64_t>(workspace_bytes_));
}

bool Groups::uses_table() const {
  return plan_.prefers_table && plan_.numbering == Numbering::first_seen &&
         plan_.rows_per_group <= kMostTableRows;
}

void Groups::number(std::int64_t marks) {
  running_sum(queue_, {workspace_, workspace_bytes_}, first_seen_.leaders, marks);
  for_each_thread(queue_, 1, ShareGroups{first_seen_, plan_, list_.count});
}

std::int64_t Groups::wait_for_count() { return list_.most = read_back(queue_, list_.count); }

void Groups::write_ids(std::int64_t* ids) const {
  if (uses_table()) {
    write_ids_by_table(ids);
  } else {
    write_ids_by_sort(ids);
  }
}

}  // namespace lanewise::detail::gpu
