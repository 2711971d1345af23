#include "grouping/reduce_scalar.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/prefetch.h"
#include "grouping/ranks.h"

namespace lanewise::detail {
namespace {

__extension__ using Int128 = __int128;

// Calls `body(row, group, slot)` for each member of the tile.
template <class Body>
void for_each_member(const GroupTile& tile, std::int32_t* counts, const Body& body) {
  tile.for_each_block(kMostRows, counts, [&](const MemberBlock& block) {
    for (std::int64_t j = 0; j < block.count; ++j) {
      body(block.row[j], std::int64_t{block.group[j]}, block.slot[j]);
    }
  });
}

void lower_to(std::atomic<std::int64_t>& least, std::int64_t value) {
  std::int64_t held = least;
  while (value < held && !least.compare_exchange_weak(held, value)) {
  }
}

// Sum is wide enough for any kMostRows values, so only the result can overflow.
template <class T>
void sum_integers(const GroupTile& tile, const RowView rows, Reduce reduce, Reduced out) {
  using Sum = std::conditional_t<sizeof(T) == 8, Int128, std::int64_t>;
  const std::int64_t columns = rows.columns;
  std::vector<Sum> sums((tile.end - tile.first) * columns);
  for_each_member(tile, out.counts, [&](std::uint32_t row, std::int64_t group, std::uint32_t) {
    Sum* const sum = sums.data() + (group - tile.first) * columns;
    for (std::int64_t c = 0; c < columns; ++c) sum[c] += load_unaligned<T>(rows[row], c);
  });
  const Sum* sum = sums.data();
  T* to = static_cast<T*>(out.values) + tile.first * columns;
  for (std::int64_t group = tile.first; group < tile.end; ++group) {
    const Sum count = reduce == Reduce::mean ? out.counts[group] : 1;
    for (std::int64_t c = 0; c < columns; ++c, ++sum, ++to) {
      const Sum exact = count <= 1 ? *sum : *sum / count - (*sum % count < 0 ? 1 : 0);
      *to = static_cast<T>(exact);
      if (*to != exact) return lower_to(*out.first_overflow, group);
    }
  }
}

template <class T>
void find_extremes(const GroupTile& tile, const RowView rows, Reduce reduce, Reduced out) {
  const std::int64_t columns = rows.columns;
  // Inverting all bits reverses the order of integers.
  const auto flip = static_cast<T>(reduce == Reduce::min ? -1 : 0);
  T* const best = static_cast<T*>(out.values);
  std::fill(best + tile.first * columns, best + tile.end * columns, T{0});
  for_each_member(tile, out.counts, [=](std::uint32_t row, std::int64_t group, std::uint32_t slot) {
    for (std::int64_t c = 0, at = group * columns; c < columns; ++c, ++at) {
      const T value = load_unaligned<T>(rows[row], c);
      const bool wins =
          (slot == 0) | (static_cast<T>(value ^ flip) > static_cast<T>(best[at] ^ flip));
      best[at] = wins ? value : best[at];
      if (out.holders != nullptr) out.holders[at] = wins ? row : out.holders[at];
    }
  });
}

// Returns the most frequent of at least one rank, and the lowest of those. It may reorder them.
std::uint64_t most_frequent(std::vector<std::uint64_t>& ranks) {
  if (2 * std::ranges::count(ranks, ranks[0]) > std::ssize(ranks)) return ranks[0];
  std::ranges::sort(ranks);
  std::size_t best = 0;
  std::size_t longest = 0;
  for (std::size_t i = 0; i + longest < ranks.size(); ++i) {
    for (; i + longest < ranks.size() && ranks[i + longest] == ranks[i]; ++longest) best = i;
  }
  return ranks[best];
}

// `lists` has room for every row, and the tiles claim their parts of it through `used`.
template <class Bits>
void find_modes(const GroupTile& tile, const RowView rows, Reduced out, std::uint32_t* lists,
                std::atomic<std::uint32_t>& used) {
  constexpr std::uint32_t kAhead = 16;
  tile.count_members(out.counts);
  std::vector<std::uint32_t> starts(tile.end - tile.first + 1);
  for (std::int64_t i = 0; i < tile.end - tile.first; ++i) {
    starts[i + 1] = starts[i] + out.counts[tile.first + i];
  }
  std::uint32_t* const members = lists + used.fetch_add(starts.back());
  for_each_member(tile, out.counts, [&](std::uint32_t row, std::int64_t group, std::uint32_t slot) {
    members[starts[group - tile.first] + slot] = row;
  });

  const Ranking ranking(rows.dtype);
  std::vector<std::uint64_t> ranks;
  for (std::int64_t i = 0, at = tile.first * rows.columns; i < tile.end - tile.first; ++i) {
    for (std::int64_t c = 0; c < rows.columns; ++c, ++at) {
      const auto rank_at = [&](std::uint32_t place) {
        return ranking.rank(load_unaligned<Bits>(rows[members[place]], c));
      };
      ranks.clear();
      for (std::uint32_t place = starts[i]; place < starts[i + 1]; ++place) {
        if (place + kAhead < starts.back()) prefetch(rows[members[place + kAhead]]);
        ranks.push_back(rank_at(place));
      }
      const std::uint64_t mode = ranks.empty() ? ranking.rank(0) : most_frequent(ranks);
      static_cast<Bits*>(out.values)[at] = static_cast<Bits>(ranking.bits(mode));
      for (auto place = starts[i]; out.holders != nullptr && place < starts[i + 1]; ++place) {
        if (rank_at(place) != mode) continue;
        out.holders[at] = members[place];
        break;
      }
    }
  }
}

}  // namespace

void reduce_scalar(const Groups& groups, const RowView& rows, Reduce reduce, Reduced out,
                   int threads) {
  const std::shared_ptr<void> lists = allocate(reduce == Reduce::mode ? rows.count * 4 : 0);
  std::atomic<std::uint32_t> used = 0;
  groups.for_each_tile(threads, [&](const GroupTile& tile) {
    if (out.holders != nullptr) {
      std::fill(out.holders + tile.first * rows.columns, out.holders + tile.end * rows.columns,
                rows.count);
    }
    with_integer_type(rows.dtype, [&]<class T>(T) {
      if (reduce == Reduce::mode) {
        find_modes<std::make_unsigned_t<T>>(tile, rows, out,
                                            static_cast<std::uint32_t*>(lists.get()), used);
      } else if (reduce == Reduce::sum || reduce == Reduce::mean) {
        sum_integers<T>(tile, rows, reduce, out);
      } else {
        find_extremes<T>(tile, rows, reduce, out);
      }
    });
  });
}

}  // namespace lanewise::detail
