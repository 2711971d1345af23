#include "grouping/leaders.h"

#include <atomic>
#include <utility>

#include "core/ranges.h"
#include "grouping/kernels.h"

namespace lanewise::detail {
namespace {

// This limit keeps all scratch memory within 64 bytes a row.
constexpr std::int64_t kTableSlotsPerRow = 8;

std::int64_t table_slots(const GroupingPlan& plan) {
  return round_up(static_cast<std::int64_t>(plan.key.largest) + 1, kStride);
}

// Each thread fills a table of its own.
std::int64_t count_tables(const GroupingPlan& plan, int threads) {
  return std::clamp<std::int64_t>(kTableSlotsPerRow * plan.rows / table_slots(plan), 1, threads);
}

// Counts each entry into the slot of its key, in the first of the tables.
void count_in_tables(const GroupingPlan& plan, const Entries& entries, std::uint32_t* tables,
                     int threads) {
  const std::int64_t slots = table_slots(plan);
  const std::int64_t count = count_tables(plan, threads);
  const std::int64_t share = ceil_div(entries.partition.chunks(), count);
  const std::uint32_t* const keys = entries.keys.low;
  std::uint32_t* const earlier = entries.slots;
  parallel_for(threads, count, [&](std::int64_t index, int /*worker*/) {
    std::uint32_t* const table = tables + index * slots;
    const auto for_each_key = [&](const auto& body) {
      for (auto c = index * share; c < std::min((index + 1) * share, entries.partition.chunks());
           ++c) {
        const std::int64_t begin = c * chunk_size();
        for_each_index(keys + begin, entries.chunks[c].count,
                       [=](std::int64_t i, std::int64_t key) { body(begin + i, key); });
      }
    };
    if (slots > kTableSlotsPerRow * plan.rows) {
      for_each_key([=](std::int64_t /*i*/, std::int64_t key) { table[key] = 0; });
    } else {
      std::fill_n(table, slots, 0);
    }
    for_each_key([=](std::int64_t i, std::int64_t key) { earlier[i] = table[key]++; });
  });
  if (count == 1) return;
  // The first table gets the totals, and every other one gets the sums of those before it.
  for_each_range(threads, slots, 4096, [=](std::int64_t begin, std::int64_t end) {
    for (std::uint32_t* other = tables + slots; other < tables + count * slots; other += slots) {
      for (std::int64_t i = begin; i < end; ++i) tables[i] += std::exchange(other[i], tables[i]);
    }
  });
  entries.for_each_chunk(threads, [=](std::int64_t chunk, Run run) {
    const std::uint32_t* const table = tables + chunk / share * slots;
    for_each_index(keys + run.begin, chunk < share ? 0 : run.count,
                   [=](std::int64_t i, std::int64_t key) { earlier[run.begin + i] += table[key]; });
  });
}

// Finds the leaders among keys that lie side by side, by hashing or by sorting.
class Matcher {
 public:
  Matcher(const GroupingPlan& plan, std::int64_t most_keys, ScratchLayout& layout)
      : sorts_(plan.lookup == Lookup::sort) {
    if (sorts_) {
      sort_ = KeySort(layout, most_keys, plan.key.bits);
    } else {
      hash_ = {take_words(layout, 2 * most_keys),
               {take_words(layout, most_keys), take_words(layout, most_keys)}};
    }
  }

  void operator()(const LeaderKernels& kernels, Keys keys, std::int64_t count,
                  std::uint32_t* leaders) const {
    if (!sorts_) return kernels.find_by_hash(keys, count, hash_, leaders);
    const KeySort::Result sorted = sort_(keys, count, 1);
    std::uint32_t* const sorted_leaders = sorted.spare;
    std::uint32_t leader = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint32_t same = 0U - (i > 0 && sorted.keys[i] == sorted.keys[i - 1] ? 1U : 0U);
      sorted_leaders[i] = leader = (leader & same) | (sorted.index[i] & ~same);
    }
    scatter(sorted_leaders, sorted.index, count, leaders);
  }

 private:
  bool sorts_;
  KeySort sort_;
  HashScratch hash_{};
};

// Holds what a thread needs for one part of the keys.
struct PartScratch {
  PartScratch(const GroupingPlan& plan, std::int64_t size, ScratchLayout& layout)
      : keys(layout, size, plan.key.wide()),
        entries(take_words(layout, size)),
        leaders(take_words(layout, size)),
        match(plan, size, layout) {}

  static std::int64_t bytes(const GroupingPlan& plan, std::int64_t size) {
    ScratchLayout layout;
    PartScratch(plan, size, layout);
    return layout.bytes();
  }

  Keys keys;
  std::uint32_t* entries;
  std::uint32_t* leaders;
  Matcher match;
};

// A part has about half as many entries as a chunk, so that its scratch memory stays in L2.
std::int64_t count_parts(const GroupingPlan& plan) {
  return std::clamp<std::int64_t>(2 * plan.rows / chunk_size(), 1, Partition::most_parts());
}

// A claim is the memory that a thread reuses for its parts. One crowded cell can make a part as
// large as the input, so a thread claims more whenever it meets a part that is larger than its
// earlier ones.
struct alignas(kCacheLine) Claim {
  std::byte* memory;
  std::int64_t bytes;
};

struct PartWork {
  PartWork(const GroupingPlan& plan, ScratchLayout& layout)
      : claims(layout.take<Claim>(plan.threads)),
        pool(layout.take<std::byte>(PartScratch::bytes(plan, plan.rows) +
                                    count_parts(plan) * PartScratch::bytes(plan, kStride))) {}

  Claim* claims;
  std::byte* pool;
};

// Equal keys have equal hashes, so each part of the hashes is a small problem of its own.
void find_by_parts(const GroupingPlan& plan, const LeaderKernels& kernels, Entries& all,
                   PartWork work, int threads) {
  const std::int64_t parts = count_parts(plan);
  all.partition.set_parts(parts);
  all.for_each_chunk(threads, [&](std::int64_t chunk, Run run) {
    std::uint32_t* const places = all.part_places() + run.begin;
    kernels.hash_to_parts(all.keys + run.begin, run.count, parts, places);
    all.partition.place(chunk, places, run.count);
    all.keys.for_each_half(all.parted_keys(), [&](const std::uint32_t* from, std::uint32_t* to) {
      scatter(from + run.begin, places, run.count, to + run.begin);
    });
    scatter_count(run.begin, places, run.count, all.parted_entries() + run.begin);
  });

  std::fill_n(work.claims, threads, Claim{});
  std::atomic<std::int64_t> claimed = 0;
  parallel_for(threads, parts, [&](std::int64_t part, int worker) {
    std::int64_t size = 0;
    all.partition.for_each_run(part, [&](Run run) { size += run.count; });
    Claim& claim = work.claims[worker];
    if (const std::int64_t bytes = PartScratch::bytes(plan, size); bytes > claim.bytes) {
      claim = {work.pool + claimed.fetch_add(bytes), bytes};
    }
    ScratchLayout layout(claim.memory);
    const PartScratch own(plan, size, layout);
    std::int64_t done = 0;
    const auto fetch = [&](Run run) {
      const auto copy = [&](const std::uint32_t* from, std::uint32_t* to) {
        std::copy_n(from + run.begin, run.count, to + done);
      };
      all.parted_keys().for_each_half(own.keys, copy);
      copy(all.parted_entries(), own.entries);
      done += run.count;
    };
    all.partition.for_each_run(part, fetch, all.parted_keys().low, all.parted_entries());
    own.match(kernels, own.keys, size, own.leaders);
    gather(own.entries, own.leaders, size, own.leaders);
    done = 0;
    const auto give_back = [&](Run run) {
      std::copy_n(own.leaders + done, run.count, all.parted_leaders() + run.begin);
      done += run.count;
    };
    all.partition.for_each_run(part, give_back, all.parted_leaders());
  });

  all.for_each_chunk(threads, [&](std::int64_t /*chunk*/, Run run) {
    gather_far(all.parted_leaders() + run.begin, all.part_places() + run.begin, run.count,
               all.leaders() + run.begin);
  });
}

// One hash table is faster than parts for as long as it stays in the last-level cache.
bool uses_parts(const GroupingPlan& plan, int threads) {
  return threads > 1 || exceeds_cache(plan.rows * 8);
}

}  // namespace

Lookup choose_lookup(const GroupingPlan& plan) {
  if (plan.lookup != Lookup::automatic) return plan.lookup;
  // A table that is far larger than the caches is slower than hashing in parts.
  const std::int64_t slots = std::min(kTableSlotsPerRow * plan.rows, cache_sizes().l2 * 4);
  return plan.key.largest < static_cast<std::uint64_t>(slots) ? Lookup::table : Lookup::hash;
}

int threads_for_leaders(const GroupingPlan& plan, int threads) {
  // Hashing in parts is about 1.5 times the work of one table, so threads help only large inputs.
  const std::int64_t useful = plan.rows * 2 / bytes_per_thread();
  return static_cast<int>(std::clamp<std::int64_t>(useful, 1, threads));
}

void take_leader_work(const GroupingPlan& plan, ScratchLayout& layout) {
  const int threads = threads_for_leaders(plan, plan.threads);
  if (plan.lookup == Lookup::table) {
    // A workspace must also serve fewer rows, which may be hashed instead.
    const std::int64_t fewer = std::min(plan.rows, table_slots(plan) / kTableSlotsPerRow);
    ScratchLayout hashed = layout;
    take_leader_work({plan.key, fewer, plan.threads, Lookup::hash}, hashed);
    layout.take<std::uint32_t>(count_tables(plan, threads) * table_slots(plan));
    layout.cover(hashed);
  } else if (uses_parts(plan, threads)) {
    PartWork(plan, layout);
  } else {
    Matcher(plan, plan.rows, layout);
  }
}

Leaders find_leaders(const GroupingPlan& plan, const LeaderKernels& kernels, Entries& entries,
                     ScratchLayout work, int threads) {
  if (plan.lookup == Lookup::table) {
    auto* const tables = work.take<std::uint32_t>(0);
    count_in_tables(plan, entries, tables, threads);
    return {entries.keys.low, tables, entries.slots};
  }
  if (uses_parts(plan, threads)) {
    find_by_parts(plan, kernels, entries, PartWork(plan, work), threads);
  } else {
    const std::int64_t count = entries.chunks[entries.partition.chunks()].count;
    Matcher(plan, count, work)(kernels, entries.keys, count, entries.leaders());
  }
  return {entries.leaders(), entries.group_of_leader(), nullptr};
}

}  // namespace lanewise::detail
