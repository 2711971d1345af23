// This file finds the pairs of a submanifold layer. The cells are sorted by their keys in a box
// with a border, so a tap's neighbour is a fixed distance away, and no hash table is needed.

#include <atomic>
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
      if (i == 0 || keys[i] != keys[i - 1]) kept_rows_.push_back(row_at(i));
    }
    first_rows = kept_rows_.data();
  }

  std::uint32_t row_at(std::int64_t position) const {
    return rows != nullptr ? rows[position] : static_cast<std::uint32_t>(position);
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

// Returns the searches that cover the taps in their order. The central tap is one without taps.
std::vector<Search> plan_searches(const MapRequest& request, const KeyGrid& grid,
                                  const SortedCells& cells) {
  const Axes& size = request.header.kernel;
  const std::int64_t taps = request.header.taps();
  std::vector<Search> searches;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const Axes place{tap / size[2] / size[1], tap / size[2] % size[1], tap % size[2]};
    std::int64_t shift = 0;
    for (int axis = 0; axis < 3; ++axis) {
      shift += (place[axis] - size[axis] / 2) * request.dilation[axis] * grid.steps[axis + 1];
    }
    // Only where cells repeat does a row differ from the first row of its cell.
    const bool own_row = shift == 0 && cells.distinct_count < cells.count;
    Search* const last = searches.empty() ? nullptr : &searches.back();
    if (!own_row && last != nullptr && last->taps > 0 && last->taps < kWidestSearch &&
        last->shift + last->taps == shift) {
      ++last->taps;
    } else {
      searches.push_back({cells.distinct, cells.first_rows, 0, nullptr, 0, shift, own_row ? 0 : 1});
    }
  }
  return searches;
}

// A thread keeps its tiles' pairs here until their number is known.
class alignas(kCacheLine) PairStore {
 public:
  // Makes room for this many pairs in a row.
  void reserve(std::int64_t pairs) {
    if (room_ >= pairs) return;
    room_ = std::max<std::int64_t>(4 * pairs, 48 << 10);
    blocks_.push_back(lay_out([&](ScratchLayout& layout) {
      inputs = layout.take<std::uint32_t>(room_);
      slots = layout.take<std::uint8_t>(room_);
    }));
  }
  void advance(std::int64_t pairs) {
    inputs += pairs;
    slots += pairs;
    room_ -= pairs;
  }

  std::uint32_t* inputs = nullptr;
  std::uint8_t* slots = nullptr;

 private:
  std::int64_t room_ = 0;
  std::vector<std::shared_ptr<void>> blocks_;
};

Table identity_map(const char* op, TableHeader header) {
  header.pairs = header.outputs;
  header.symmetric = 1;
  const Table table(op, header);
  std::iota(table.input_rows, table.input_rows + header.pairs, 0U);
  std::iota(table.slots, table.slots + header.pairs, std::uint8_t{0});
  for (std::int64_t tile = 0; tile < header.tiles(); ++tile) table.starts[tile] = tile * kTileRows;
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
  const std::vector<Search> planned = plan_searches(request, grid, cells);
  const auto search_tile = map_kernels(resolve_isa(request.op, context)).search;
  std::vector<PairStore> stores(threads);
  std::vector<PairList> found(tiles);
  std::vector<std::uint32_t> counts(tiles * taps);
  std::atomic<std::int64_t> pairs{0};
  parallel_for(threads, ceil_div(tiles, kTilesInTask), [&](std::int64_t task, int worker) {
    PairStore& store = stores[worker];
    const std::int64_t first = task * kTilesInTask;
    std::vector<Search> searches = planned;
    for (Search& search : searches) {
      search.first = std::lower_bound(cells.distinct, cells.distinct + cells.distinct_count,
                                      cells.keys[first * kTileRows] + search.shift) -
                     cells.distinct;
    }
    for (std::int64_t tile = first; tile < std::min(tiles, first + kTilesInTask); ++tile) {
      const std::int64_t begin = tile * kTileRows;
      const std::int64_t rows = std::min(kTileRows, cells.count - begin);
      store.reserve(taps * kTileRows);
      const PairList start{store.inputs, store.slots, 0};
      std::uint32_t* count = &counts[tile * taps];
      for (Search& search : searches) {
        if (search.taps == 0) {
          for (std::int64_t i = 0; i < rows; ++i) store.inputs[i] = cells.row_at(begin + i);
          std::iota(store.slots, store.slots + rows, std::uint8_t{0});
          store.advance(*count++ = rows);
          continue;
        }
        search.outputs = cells.keys + begin;
        search.count = rows;
        search.first = search_tile(search, store.inputs, store.slots, count);
        for (std::int64_t tap = 0; tap < search.taps; ++tap) store.advance(*count++);
      }
      found[tile] = {start.inputs, start.slots, store.inputs - start.inputs};
      check_pair_count(request.op, pairs += found[tile].count);
    }
  });

  header.pairs = pairs;
  header.symmetric = cells.distinct_count == cells.count ? 1 : 0;
  const Table table(request.op, header);
  std::exclusive_scan(counts.begin(), counts.end(), table.starts, 0U);
  if (cells.rows != nullptr) std::copy_n(cells.rows, cells.count, table.rows);
  for_each_range(threads, tiles, 4 * kTilesInTask, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t tile = begin; tile < end; ++tile) {
      const std::uint32_t start = table.starts[tile * taps];
      std::copy_n(found[tile].inputs, found[tile].count, table.input_rows + start);
      std::copy_n(found[tile].slots, found[tile].count, table.slots + start);
    }
  });
  return table;
}

}  // namespace lanewise::detail
