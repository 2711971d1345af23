// This file finds the pairs of a submanifold layer. The cells are sorted by their keys in a box
// with a border, so a tap's neighbour is a fixed distance away, and no hash table is needed.
// Unless a cell occurs twice, the second half of the taps has the pairs of the first, reversed.

#include <atomic>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "core/isa.h"
#include "core/ranges.h"
#include "grouping/sort.h"
#include "point_ops/sparse_conv/backend.h"
#include "point_ops/sparse_conv/map_kernels.h"

namespace lanewise::detail {
namespace {

constexpr std::int64_t kTilesInTask = 8;

KeyGrid bordered_grid(const MapRequest& request) {
  std::array<std::int64_t, 4> sides{};
  for (int axis = 0; axis < 4; ++axis) {
    sides[axis] = std::int64_t{request.highest[axis]} - request.lowest[axis] + 1;
    if (axis > 0) sides[axis] += request.header.kernel[axis - 1] / 2 * request.dilation[axis - 1];
  }
  return {request.op, sides};
}

class SortedCells {
 public:
  SortedCells(const MapRequest& request, const KeyGrid& grid, int threads)
      : count(std::ssize(request.cells)) {
    Keys unsorted;
    KeySort sort;
    memory_ = lay_out([&](ScratchLayout& layout) {
      unsorted = Keys(layout, count, grid.bits > 32);
      sort = KeySort(layout, count, grid.bits);
      keys = layout.take<std::int64_t>(count + kTileRows);
      distinct = layout.take<std::int64_t>(count + kSearchSlack);
    });
    bool ascending = true;
    std::int64_t previous = 0;
    const SparseCell lowest = request.lowest;
    const auto steps = grid.steps;
    for (std::int64_t row = 0; const SparseCell& cell : request.cells) {
      std::int64_t key = cell[3] - lowest[3];
      for (int axis = 0; axis < 3; ++axis) key += (cell[axis] - lowest[axis]) * steps[axis];
      ascending &= key >= std::exchange(previous, key);
      unsorted.set(row++, key);
    }
    const KeySort::Result sorted =
        ascending ? KeySort::Result{unsorted, nullptr, nullptr} : sort(unsorted, count, threads);
    rows = first_rows = sorted.index;

    std::int64_t* const all = keys;
    std::int64_t* const unique = distinct;
    std::int64_t found = 0;
    previous = -1;
    for (std::int64_t i = 0, end = count; i < end; ++i) {
      const auto key = static_cast<std::int64_t>(sorted.keys[i]);
      all[i] = unique[found] = key;
      found += key != std::exchange(previous, key) ? 1 : 0;
    }
    distinct_count = found;
    std::fill_n(keys + count, kTileRows, previous);
    std::fill_n(distinct + found, kSearchSlack, grid.volume + grid.steps[0]);
    if (found == count) return;
    kept_rows_.reserve(found);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i == 0 || keys[i] != keys[i - 1]) kept_rows_.push_back(rows != nullptr ? rows[i] : i);
    }
    first_rows = kept_rows_.data();
  }

  std::int64_t count;
  std::int64_t* keys = nullptr;
  const std::uint32_t* rows = nullptr;  // This is null if the rows were in order.
  std::int64_t distinct_count = 0;
  std::int64_t* distinct = nullptr;
  const std::uint32_t* first_rows = nullptr;

 private:
  std::shared_ptr<void> memory_;
  std::vector<std::uint32_t> kept_rows_;
};

// Returns the searches that cover the taps before `end` in their order, but for the central tap.
std::vector<Search> plan_searches(const MapRequest& request, const KeyGrid& grid,
                                  const SortedCells& cells, std::int64_t end) {
  const Axes& size = request.header.kernel;
  std::vector<Search> searches;
  for (std::int64_t tap = 0; tap < end; ++tap) {
    const Axes place = request.header.place_of(tap);
    std::int64_t shift = 0;
    for (int axis = 0; axis < 3; ++axis) {
      shift += (place[axis] - size[axis] / 2) * request.dilation[axis] * grid.steps[axis + 1];
    }
    if (tap == request.header.taps() / 2) continue;
    Search* const last = searches.empty() ? nullptr : &searches.back();
    if (last != nullptr && last->taps < kWidestSearch && last->shift + last->taps == shift) {
      ++last->taps;
    } else {
      searches.push_back({cells.distinct, 0, nullptr, 0, shift, 1});
    }
  }
  return searches;
}

// Some pairs that a search has found become a piece of one of the table's lists.
struct Piece {
  PairList pairs;
  std::int64_t list;
  std::int64_t reversed_from = -1;  // If the pairs are to be reversed, this is their tile.
  std::uint32_t offset = 0;         // This many pairs of the list come before.
};

// The inputs of a list ascend, so those that fall into one tile are next to each other.
void add_reversed(PairList pairs, std::int64_t tile, std::int64_t tap, std::int64_t taps,
                  std::vector<Piece>& pieces) {
  while (pairs.count > 0) {
    const std::uint32_t target = pairs.inputs[0] / kTileRows;
    // A binary search without branches counts them.
    std::int64_t count = 0;
    for (std::int64_t step = kTileRows / 2; step > 0; step /= 2) {
      const std::int64_t probe = std::min(count + step, pairs.count - 1);
      count += (probe - count) & -std::int64_t{pairs.inputs[probe] / kTileRows == target};
    }
    ++count;
    pieces.push_back({{pairs.inputs, pairs.slots, count}, target * taps + taps - 1 - tap, tile});
    pairs = pairs.after(count);
  }
}

void write_piece(const Piece piece, const SortedCells& cells, const Table& table) {
  const auto [found, found_slots, count] = piece.pairs;
  std::uint32_t* __restrict const inputs =
      table.input_rows + table.starts[piece.list] + piece.offset;
  std::uint8_t* __restrict const slots = table.slots + table.starts[piece.list] + piece.offset;
  if (piece.reversed_from < 0) {
    std::copy_n(found_slots, count, slots);
    if (cells.first_rows != nullptr) return gather(cells.first_rows, found, count, inputs);
    std::copy_n(found, count, inputs);
    return;
  }
  const auto first = static_cast<std::uint32_t>(piece.reversed_from * kTileRows);
  for (std::int64_t i = 0; i < count; ++i) {
    inputs[i] = first + found_slots[i];
    slots[i] = static_cast<std::uint8_t>(found[i]);
  }
  if (cells.rows != nullptr) gather(cells.rows, inputs, count, inputs);
}

// At the central tap, each row reads itself.
void write_centre(std::int64_t tile, const Table& table) {
  const std::uint32_t start = table.starts[tile * table.taps() + table.taps() / 2];
  std::copy_n(table.rows + tile * kTileRows, table.rows_in(tile), table.input_rows + start);
  std::iota(table.slots + start, table.slots + start + table.rows_in(tile), std::uint8_t{0});
}

// This memory comes from the pool, and what it holds never moves.
template <class T>
class Arena {
 public:
  // Returns room for `count` items in a row. take() then keeps the first few of them.
  T* reserve(std::int64_t count) {
    if (room_ < count) {
      room_ = std::max<std::int64_t>(count, (256 << 10) / sizeof(T));
      next_ = static_cast<T*>(blocks_.emplace_back(allocate(room_ * sizeof(T))).get());
    }
    return next_;
  }
  T* take(std::int64_t count) {
    room_ -= count;
    return std::exchange(next_, next_ + count);
  }

 private:
  T* next_ = nullptr;
  std::int64_t room_ = 0;
  std::vector<std::shared_ptr<void>> blocks_;
};

// A thread keeps what it has found here, until the table's size is known.
struct alignas(kCacheLine) Store {
  Arena<std::uint32_t> inputs;
  Arena<std::uint8_t> slots;
  Arena<Piece> pieces;
};

Table identity_map(const char* op, TableHeader header) {
  header.pairs = header.outputs;
  header.symmetric = 1;
  const Table table(op, header);
  for (std::int64_t tile = 0; tile < header.tiles(); ++tile) {
    table.starts[tile] = tile * kTileRows;
    write_centre(tile, table);
  }
  return table;
}

}  // namespace

Table cpu::submanifold_map(const MapRequest& request, const Context& context) {
  TableHeader header = request.header;
  header.outputs = header.inputs;
  const std::int64_t taps = header.taps();
  const std::int64_t tiles = header.tiles();
  const int threads = plan_threads(request.op, context, header.outputs * taps * 16);
  if (taps == 1) return identity_map(request.op, header);

  const KeyGrid grid = bordered_grid(request);
  const SortedCells cells(request, grid, threads);
  const bool symmetric = cells.distinct_count == cells.count;
  const std::vector<Search> planned =
      plan_searches(request, grid, cells, symmetric ? taps / 2 : taps);
  const auto search_tile = map_kernels(resolve_isa(request.op, context)).search;
  const std::int64_t tasks = ceil_div(tiles, kTilesInTask);
  std::vector<Store> stores(threads);
  std::vector<std::span<Piece>> found(tasks);
  std::atomic<std::int64_t> pairs{cells.count};
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    Store& store = stores[worker];
    const std::int64_t first = task * kTilesInTask;
    std::vector<Search> searches = planned;
    for (Search& search : searches) {
      search.first = std::lower_bound(cells.distinct, cells.distinct + cells.distinct_count,
                                      cells.keys[first * kTileRows] + search.shift) -
                     cells.distinct;
    }
    std::vector<Piece> pieces;
    std::int64_t total = 0;
    for (std::int64_t tile = first; tile < std::min(tiles, first + kTilesInTask); ++tile) {
      for (std::int64_t tap = 0; Search & search : searches) {
        std::array<std::uint32_t, kWidestSearch> counts;
        search.outputs = cells.keys + tile * kTileRows;
        search.count = header.rows_in(tile);
        const std::int64_t room = search.taps * kTileRows;
        search.first = search_tile(search, store.inputs.reserve(room), store.slots.reserve(room),
                                   counts.data());
        if (tap == taps / 2) ++tap;
        for (std::int64_t i = 0; i < search.taps; ++i, ++tap) {
          const PairList list{store.inputs.take(counts[i]), store.slots.take(counts[i]), counts[i]};
          if (list.count > 0) pieces.push_back({list, tile * taps + tap});
          if (symmetric) add_reversed(list, tile, tap, taps, pieces);
          total += list.count;
        }
      }
    }
    std::uninitialized_copy(pieces.begin(), pieces.end(), store.pieces.reserve(std::ssize(pieces)));
    found[task] = {store.pieces.take(std::ssize(pieces)), pieces.size()};
    check_pair_count(request.op, pairs += symmetric ? 2 * total : total);
  });

  header.pairs = pairs;
  header.symmetric = symmetric ? 1 : 0;
  const Table table(request.op, header);
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    table.starts[tile * taps + taps / 2] = header.rows_in(tile);
  }
  for (const std::span<Piece> pieces : found) {
    for (Piece& piece : pieces) {
      piece.offset = table.starts[piece.list];
      table.starts[piece.list] += piece.pairs.count;
    }
  }
  std::exclusive_scan(table.starts, table.starts + tiles * taps, table.starts, 0U);
  if (cells.rows != nullptr) std::copy_n(cells.rows, cells.count, table.rows);
  for_each_range(threads, tiles, kTilesInTask, [&](std::int64_t begin, std::int64_t end) {
    for (const Piece& piece : found[begin / kTilesInTask]) write_piece(piece, cells, table);
    for (std::int64_t tile = begin; tile < end; ++tile) write_centre(tile, table);
  });
  return table;
}

}  // namespace lanewise::detail
