#include "grouping/groups.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/float_environment.h"
#include "core/ranges.h"
#include "grouping/kernels.h"
#include "grouping/leaders.h"

namespace lanewise::detail {
namespace {

// Up to this many tiles, it is faster for each tile to scan all entries than to sort them.
constexpr int kMostScanningTiles = 2;

}  // namespace

void Entries::share_chunks(int threads, FunctionRef<void(std::int64_t)> body) const {
  // While the entries fit the caches, each thread takes the same span of chunks in every step.
  const std::int64_t count = partition.chunks();
  const std::int64_t spans = count > 32 * threads ? count : std::min<std::int64_t>(threads, count);
  parallel_for(threads, spans, [&](std::int64_t span, int /*worker*/) {
    for (std::int64_t c = count * span / spans; c < count * (span + 1) / spans; ++c) body(c);
  });
}

void Entries::for_each_chunk(int threads, FunctionRef<void(std::int64_t, Run)> body) const {
  share_chunks(threads, [&](std::int64_t chunk) {
    body(chunk, {chunk * chunk_size(), chunks[chunk].count});
  });
}

Groups::Groups(const GroupingPlan& plan, Isa isa, ScratchLayout& layout)
    : plan_(plan),
      key_kernels_(&key_kernels(isa)),
      leader_kernels_(&leader_kernels(isa)),
      member_kernels_(&member_kernels(isa)),
      entries_{Partition(layout, plan.rows),
               layout.take<Entries::Chunk>(ceil_div(plan.rows, chunk_size()) + 1),
               Keys(layout, plan.rows, plan.key.wide()),
               take_words(layout, plan.rows),
               take_words(layout, plan.rows),
               Keys(layout, plan.rows, plan.key.wide()),
               take_words(layout, plan.rows)},
      marks_(layout.take<std::uint64_t>(ceil_div(plan.rows, kStride))) {
  plan_.lookup = choose_lookup(plan);
  if (plan_.lookup == Lookup::table) sizes_ = take_words(layout, plan.rows);
  work_ = work_end_ = layout;
  if (plan_.lookup != Lookup::none) take_leader_work(plan_, work_end_);
  ScratchLayout later = work_;
  if (plan.sorted) {
    KeySort(later, plan.rows, plan.key.bits);
  } else {
    take_words(later, plan.rows);
  }
  work_end_.cover(later);
}

void Groups::collect(CellWriter write_cells, int threads) {
  const std::int64_t size = chunk_size();
  const std::int64_t chunks = entries_.partition.chunks();
  const auto write = [&](std::int64_t begin, std::int64_t end) {
    return key_kernels_->write_keys(plan_.key, write_cells, begin, end, entries_.keys + begin,
                                    entries_.rows + begin);
  };
  std::int64_t total = 0;
  if (threads == 1) {
    // One thread leaves no gaps between the chunks, so a single hash table can take all keys.
    const DefaultFloatEnvironment environment;
    total = write(0, plan_.rows);
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) {
      const std::int64_t count = std::clamp<std::int64_t>(total - chunk * size, 0, size);
      const std::int64_t row = chunk == 0  ? 0
                               : count > 0 ? entries_.rows[chunk * size]
                                           : plan_.rows;
      entries_.chunks[chunk] = {row, count, 0};
    }
  } else {
    entries_.share_chunks(threads, [&](std::int64_t chunk) {
      const std::int64_t begin = chunk * size;
      entries_.chunks[chunk] = {begin, write(begin, std::min(plan_.rows, begin + size)), 0};
    });
    for (std::int64_t chunk = 0; chunk < chunks; ++chunk) total += entries_.chunks[chunk].count;
  }
  entries_.chunks[chunks] = {plan_.rows, total, 0};
}

std::int64_t Groups::find(CellWriter write_cells, int threads) {
  threads = threads_for_leaders(plan_, threads);
  collect(write_cells, threads);
  const Leaders leaders = find_leaders(plan_, *leader_kernels_, entries_, work_, threads);
  Entries::Chunk* const chunks = entries_.chunks;
  entries_.for_each_chunk(threads, [&](std::int64_t chunk, Run run) {
    chunks[chunk + 1].first_group = leader_kernels_->mark_leaders(leaders, run, marks_);
  });
  const std::int64_t last = entries_.partition.chunks();
  for (std::int64_t c = 0; c < last; ++c) chunks[c + 1].first_group += chunks[c].first_group;
  entries_.for_each_chunk(threads, [&](std::int64_t chunk, Run run) {
    leader_kernels_->number_leaders(leaders, marks_, run, chunks[chunk].first_group, entries_.keys,
                                    entries_.group_keys, sizes_);
  });
  entries_.for_each_chunk(threads, [&](std::int64_t /*chunk*/, Run run) {
    (threads > 1 || exceeds_cache(plan_.rows * 16) ? gather_far : gather)(
        leaders.numbers, leaders.handles + run.begin, run.count, entries_.groups + run.begin);
  });
  return chunks[last].first_group;
}

void Groups::adopt(CellWriter write_cells, int threads) {
  collect(write_cells, threads_for_leaders(plan_, threads));
  std::swap(entries_.keys.low, entries_.groups);
}

void Groups::number(std::int64_t count, std::int64_t group_bytes, std::int64_t row_bytes,
                    int threads) {
  count_ = count;
  drops_ = count < entries_.chunks[entries_.partition.chunks()].first_group;
  if (plan_.sorted && count > 0) sort_groups(threads_for_leaders(plan_, threads));
  if (group_bytes > 0) cut_tiles(group_bytes, row_bytes, threads);
}

void Groups::sort_groups(int threads) {
  ScratchLayout layout = work_;
  const KeySort::Result sorted =
      KeySort(layout, count_, plan_.key.bits)(entries_.group_keys, count_, threads);
  std::uint32_t* const new_number = sorted.spare;
  for_each_range(threads, count_, chunk_size(), [&](std::int64_t begin, std::int64_t end) {
    sorted.keys.for_each_half(entries_.group_keys,
                              [&](const std::uint32_t* from, std::uint32_t* to) {
                                std::copy(from + begin, from + end, to + begin);
                              });
    scatter_count(begin, sorted.index + begin, end - begin, new_number);
  });
  const auto dropped = static_cast<std::uint32_t>(count_);
  new_number[dropped] = dropped;
  entries_.for_each_chunk(threads, [&](std::int64_t /*chunk*/, Run run) {
    std::uint32_t* const groups = entries_.groups + run.begin;
    if (drops_) member_kernels_->clamp(groups, run.count, dropped, groups);
    gather(new_number, groups, run.count, groups);
  });
}

void Groups::cut_tiles(std::int64_t group_bytes, std::int64_t row_bytes, int threads) {
  // Each thread also reads every entry or helps to sort them, which pays only for a large task.
  const std::int64_t work = keyed_rows() * std::min(row_bytes, kMostRows) / 4 +
                            count_ * std::min(group_bytes, kMostRows) / 8;
  threads = static_cast<int>(std::clamp<std::int64_t>(work / bytes_per_thread(), 1, threads));
  // Even one thread gains from tiles once the groups' counts are far larger than its caches.
  tiles_are_parts_ = threads > kMostScanningTiles || exceeds_cache(count_ * 4);
  Partition& partition = entries_.partition;
  if (!tiles_are_parts_) {
    tile_size_ = std::max<std::int64_t>(ceil_div(count_, threads), 1);
    partition.set_parts(1);
    for (std::int64_t c = 0; c < partition.chunks(); ++c) {
      partition.keep(c, entries_.chunks[c].count);
    }
    return;
  }
  // A tile's results should stay in L2, and each thread should get several tiles.
  const std::int64_t wanted = std::min(cache_sizes().l2 / 2 / group_bytes, count_ / (4 * threads));
  const std::int64_t least = std::max(ceil_div(count_, Partition::most_parts()), wanted / 2 + 1);
  tile_size_ = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
  const auto tiles = static_cast<std::uint32_t>(ceil_div(count_, tile_size_));
  partition.set_parts(tiles + 1);  // The last takes the entries of dropped groups.
  ScratchLayout layout = work_;
  std::uint32_t* const all_places = take_words(layout, plan_.rows);
  entries_.for_each_chunk(threads, [&](std::int64_t chunk, Run run) {
    const std::uint32_t* const groups = entries_.groups + run.begin;
    std::uint32_t* const places = all_places + run.begin;
    const int shift = std::countr_zero(static_cast<std::uint64_t>(tile_size_));
    std::transform(groups, groups + run.count, places, [=, kept = count_](std::uint32_t group) {
      return group < static_cast<std::uint32_t>(kept) ? group >> shift : tiles;
    });
    partition.place(chunk, places, run.count);
    scatter(groups, places, run.count, entries_.tiled_groups() + run.begin);
    scatter(entries_.rows + run.begin, places, run.count, entries_.tiled_rows() + run.begin);
  });
}

void Groups::write_ids(std::int64_t first_id, std::int64_t* ids, int threads) const {
  entries_.for_each_chunk(threads_for_leaders(plan_, threads), [&](std::int64_t chunk, Run run) {
    const std::int64_t begin = entries_.chunks[chunk].first_row;
    const std::int64_t end = entries_.chunks[chunk + 1].first_row;
    if (run.count < end - begin) std::fill(ids + begin, ids + end, -1);
    const std::uint32_t* const groups = entries_.groups + run.begin;
    for_each_index(entries_.rows + run.begin, run.count,
                   [=, count = count_](std::int64_t i, std::int64_t row) {
                     ids[row] = (first_id + groups[i]) | -std::int64_t{groups[i] >= count};
                   });
  });
}

void Groups::for_each_tile(int threads, FunctionRef<void(const GroupTile&)> body) const {
  parallel_for(threads, ceil_div(count_, tile_size_), [&](std::int64_t tile, int worker) {
    body({*this, tile * tile_size_, std::min(count_, (tile + 1) * tile_size_), worker});
  });
}

void Groups::walk(const GroupTile& tile, std::int64_t limit, std::int64_t most_counted,
                  std::int32_t* counts, FunctionRef<void(const MemberBlock&)> visit) const {
  const std::int64_t first = tile.first;
  const std::int64_t end = tile.end;
  const bool tiled = tiles_are_parts_;
  const bool counted = counts != nullptr && sizes_ != nullptr && !tiled && !plan_.sorted;
  const MemberFilter filter{static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(end),
                            static_cast<std::uint32_t>(limit),
                            !tiled && (drops_ || end - first < count_)};
  const std::uint32_t* const rows = tiled ? entries_.tiled_rows() : entries_.rows;
  const std::uint32_t* const ids = tiled ? entries_.tiled_groups() : entries_.groups;
  auto* const members = reinterpret_cast<std::uint32_t*>(counts);
  if (counts != nullptr && !counted) std::fill(members + first, members + end, 0);
  MemberBlock block{.row{}, .group{}, .slot{}, .count = 0, .groups_seen = first};
  const auto take = [&](Run run) {
    for (std::int64_t i = run.begin, last = i + run.count; i < last; i += kMostTaken) {
      member_kernels_->take_members(rows + i, ids + i, counted ? entries_.slots + i : nullptr,
                                    std::min(kMostTaken, last - i), filter, members, block);
      if (block.count <= MemberBlock::kSize - kMostTaken) continue;
      visit(block);
      block.count = 0;
    }
  };
  entries_.partition.for_each_run(tiled ? first / tile_size_ : 0, take, rows, ids);
  visit(block);
  if (counts == nullptr) return;
  member_kernels_->clamp((counted ? sizes_ : members) + first, end - first,
                         static_cast<std::uint32_t>(most_counted), members + first);
}

OwnedGroups::OwnedGroups(const GroupingPlan& plan, Isa isa)
    : memory_(lay_out(
          [&](ScratchLayout& layout) { groups_.emplace(plan, isa, layout).cover_work(layout); })) {}

void GroupTile::for_each_block(std::int64_t limit, std::int32_t* counts,
                               FunctionRef<void(const MemberBlock&)> visit) const {
  groups.walk(*this, limit, limit, counts, visit);
}

void GroupTile::for_each_block(FunctionRef<void(const MemberBlock&)> visit) const {
  groups.walk(*this, kMostRows, kMostRows, nullptr, visit);
}

void GroupTile::for_each_leader(std::int32_t* counts,
                                FunctionRef<void(const MemberBlock&)> visit) const {
  groups.walk(*this, 1, kMostRows, counts, visit);
}

void GroupTile::write_coordinates(std::optional<std::int32_t> prefix, std::int32_t* coors) const {
  const KeyLayout& layout = groups.plan_.key;
  groups.key_kernels_->unpack_keys(layout, groups.entries_.group_keys + first, end - first, prefix,
                                   coors + first * (prefix ? 4 : layout.axes));
}

}  // namespace lanewise::detail
