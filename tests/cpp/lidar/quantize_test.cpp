// Inputs end or start at a guard page. The points are eighths, so every sum is exact in any order.

#include "lanewise/quantize.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "core/isa.h"
#include "grouping/cells.h"
#include "lanewise/segment.h"
#include "support.h"

namespace lanewise::test {
namespace {

using Rows = std::vector<std::int64_t>;

template <class T>
Rows draw(T* to, std::int64_t count, int low, int high, double scale = 1) {
  std::mt19937 random(count);
  std::uniform_int_distribution<int> uniform(low, high);
  Rows drawn(count);
  std::ranges::generate(drawn, [&] { return uniform(random); });
  std::ranges::transform(drawn, to, [=](std::int64_t n) { return static_cast<T>(n * scale); });
  return drawn;
}

template <class T>
void check_grid(std::int64_t count, std::int64_t columns, Edge edge, T outlier) {
  const GuardedBuffer buffer(count * columns * std::int64_t{sizeof(T)}, edge);
  T* const data = buffer.data<T>();
  draw(data, count * columns, -24, 24, 0.125);
  std::fill_n(data + columns, 3, outlier);
  data[2 * columns + 1] = NAN;
  const TensorView points(data, {count, columns});

  std::map<std::array<std::int32_t, 3>, Rows> members;
  for (std::int64_t row = 0; row < count; ++row) {
    if (row == 2) continue;
    const auto cell = [&](int axis) {
      return static_cast<std::int32_t>(std::floor((double{data[row * columns + axis]} - 1) / 0.75));
    };
    members[{cell(0), cell(1), cell(2)}].push_back(row);
  }
  std::vector<std::int32_t> cells;
  Rows index, counts, last, inverse(count, -1);
  std::map<std::int64_t, std::vector<T>> means;
  for (const auto& [cell, rows] : members) {
    for (const std::int64_t row : rows) inverse[row] = std::ssize(index);
    cells.insert(cells.end(), cell.begin(), cell.end());
    index.push_back(rows.front());
    last.push_back(rows.back());
    counts.push_back(std::ssize(rows));
    for (std::int64_t c = 0; c < columns; ++c) {
      double sum = 0;
      for (const std::int64_t row : rows) sum += data[row * columns + c];
      means[rows.front()].push_back(static_cast<T>(sum / static_cast<double>(rows.size())));
    }
  }
  std::vector<T> thinned;
  for (const auto& [row, mean] : means) thinned.insert(thinned.end(), mean.begin(), mean.end());

  const UnboundedGrid grid(0.75, {1, 1, 1});
  for_each_context([&](const Context& context) {
    const Quantized result = quantize(points, grid, VoxelOrder::sorted, context);
    EXPECT_EQ(values_of<std::int32_t>(result.cells), cells);
    EXPECT_EQ(values_of<std::int64_t>(result.index), index);
    EXPECT_EQ(values_of<std::int64_t>(result.inverse), inverse);
    EXPECT_EQ(values_of<std::int64_t>(result.counts), counts);
    EXPECT_EQ(values_of<std::int64_t>(result.pick(-1, context)), last);
    EXPECT_EQ(values_of<T>(downsample(points, grid, Downsample::mean, 1, context)), thinned);
    EXPECT_EQ(downsample(points, grid, Downsample::first, 9, context).shape()[0],
              std::ranges::count_if(counts, [](std::int64_t n) { return n >= 9; }));
  });
}

TEST(Quantize, MatchesAMapOfCells) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  check_grid<float>(15'001, 3, Edge::end, 0);
  check_grid<float>(515, 4, Edge::start, 1e5F);
  check_grid<double>(5003, 3, Edge::end, -1.5e9);
  check_grid<double>(17, 9, Edge::end, 0);
}

// Groups the cells that `coordinate(row, axis)` gives, and returns how often a row was read on
// average: once to find the strays, if there are dense ranges, and once for each grouping.
double reads_for_each_row(std::int64_t axes,
                          const std::function<std::uint32_t(int, int)>& coordinate) {
  constexpr int kRows = 5000;
  std::vector<std::array<std::uint32_t, 4>> cells(kRows);
  for (int i = 0; i < kRows * axes; ++i) cells[i / axes][i % axes] = coordinate(i / axes, i % axes);
  const std::vector<std::int64_t> extents(axes, std::int64_t{1} << 32);
  std::int64_t reads = 0;
  const auto write = [&](std::int64_t first, std::int64_t count, detail::CellBlock& block) {
    reads += count;
    for (int i = 0; i < count * axes; ++i) {
      block.axis[i % axes][i / axes] = static_cast<std::int32_t>(cells[first + i / axes][i % axes]);
    }
  };
  detail::CellGroups found =
      detail::group_cells(extents, kRows, true, write, detail::resolve_isa("test", {}), 1);
  Rows ids(kRows);
  found.groups->number(found.count, 0, 0, 1);
  found.groups->write_ids(0, ids.data(), 1);

  std::map<std::array<std::uint32_t, 4>, Rows> members;
  for (int row = 0; row < kRows; ++row) members[cells[row]].push_back(row);
  Rows expected(kRows);
  for (std::int64_t id = 0; const auto& [cell, rows] : members) {
    for (const std::int64_t row : rows) expected[row] = id;
    ++id;
  }
  EXPECT_EQ(ids, expected);
  return static_cast<double>(reads) / kRows;
}

TEST(Cells, OutliersAndFarClustersAreGroupedOnce) {
  std::mt19937 random(0);
  const auto near = [&] { return 0x7FFFFFFA + random() % 12; };
  for (const int axes : {3, 4}) {
    const auto reads = [=](const auto& coordinate) { return reads_for_each_row(axes, coordinate); };
    EXPECT_LT(reads([&](int row, int) { return row == 5 ? ~0U : row == 9 ? 0 : near(); }), 2.1);
    EXPECT_LT(reads([&](int row, int) { return row % 50 == 0 ? random() : near(); }), 2.1);
    EXPECT_LT(reads([&](int row, int) { return near() + row % 3 * 0x30000000; }), 2.1);
    // These have no dense ranges, and take a grouping for x and y and one for each further axis.
    EXPECT_LT(reads([&](int, int) { return random() % 40 * 0x6000000 + random() % 2; }), 4.1);
    EXPECT_LT(reads([&](int, int) { return random(); }), axes - 0.9);
  }
}

// Returns the result of one segment's column, and the place in it of the first value that holds the
// result.
template <class T>
std::pair<T, std::ptrdiff_t> reduce_plainly(const std::vector<T>& column, Reduce reduce) {
  const double sum = std::accumulate(column.begin(), column.end(), 0.0);
  const double mean = sum / static_cast<double>(column.size());
  std::map<T, int> tally;
  for (const T value : column) ++tally[value];
  const auto rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
  const std::array results{
      static_cast<T>(sum), static_cast<T>(std::is_integral_v<T> ? std::floor(mean) : mean),
      tally.rbegin()->first, tally.begin()->first, std::ranges::max_element(tally, rarer)->first};
  const T result = results[static_cast<int>(reduce)];
  return {result, std::ranges::find(column, result) - column.begin()};
}

template <class T>
void check_segments(std::int64_t rows, std::int64_t columns, int count) {
  const GuardedBuffer value_buffer(rows * columns * std::int64_t{sizeof(T)}, Edge::end);
  const GuardedBuffer id_buffer(rows * 4, Edge::end);
  T* const data = value_buffer.data<T>();
  draw(data, rows * columns, -9, 9);
  const Rows drawn = draw(id_buffer.data<std::int32_t>(), rows, -2, count - 3);
  const TensorView values(data, {rows, columns});
  const TensorView ids(id_buffer.data<std::int32_t>(), {rows});
  std::map<std::int64_t, Rows> members;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (drawn[row] >= 0) members[drawn[row]].push_back(row);
  }
  using enum Reduce;
  for (const Reduce reduce : {sum, mean, max, min, mode}) {
    std::vector<T> expected(count * columns), gradient(rows * columns);
    for (const auto& [id, own] : members) {
      for (std::int64_t c = 0; c < columns; ++c) {
        std::vector<T> column;
        for (const std::int64_t row : own) column.push_back(data[row * columns + c]);
        const auto [result, place] = reduce_plainly(column, reduce);
        expected[id * columns + c] = result;
        if (reduce >= max) gradient[own[place] * columns + c] = result;
      }
    }
    for_each_context([&](const Context& context) {
      const Tensor result = segment_reduce(values, ids, count, reduce, context);
      EXPECT_EQ(values_of<T>(result), expected);
      if (std::is_integral_v<T> || reduce < max) return;
      EXPECT_EQ(values_of<T>(segment_reduce_backward(result, values, ids, reduce, context)),
                gradient);
    });
  }
}

TEST(Segment, MatchesAPlainLoop) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  check_segments<float>(5000, 1, 2100);
  check_segments<float>(700, 19, 9);
  check_segments<double>(900, 3, 10);
  check_segments<std::int16_t>(3000, 2, 300);
  check_segments<std::int64_t>(300, 1, 40);
}

}  // namespace
}  // namespace lanewise::test
