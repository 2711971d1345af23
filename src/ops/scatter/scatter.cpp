#include "lanewise/scatter.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/reduce.h"
#include "ops/scatter/checks.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "scatter_reduce";

// A row of coordinates. With three columns, the fourth is 0.
using Cell = std::array<std::int32_t, 4>;

struct Cells {
  std::span<const Cell> rows() const {
    return {static_cast<const Cell*>(memory.data()), static_cast<std::size_t>(memory.shape()[0])};
  }

  Tensor memory;
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};
};

bool is_valid(const Cell& cell) { return (cell[0] | cell[1] | cell[2] | cell[3]) >= 0; }

// A copy, so that a caller's thread that writes `coors` meanwhile cannot lead a key out of bounds.
template <class Index, int kAxes>
Cells read_cells(RowView coors) {
  Cells cells{Tensor(DType::int32, {coors.count, 4})};
  auto* const rows = static_cast<Cell*>(cells.memory.data());
  std::array<Index, kAxes> largest{};
  for (std::int64_t row = 0; row < coors.count; ++row) {
    rows[row][3] = 0;
    for (int axis = 0; axis < kAxes; ++axis) {
      const auto value = load_unaligned<Index>(coors[row], axis);
      largest[axis] = std::max(largest[axis], value);
      rows[row][axis] = static_cast<std::int32_t>(std::max<Index>(value, -1));
    }
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    const std::int64_t value = largest[axis];
    if (value > kMostRows) fail_value(kOp, "coors holds ", value, ", which does not fit int32");
    cells.extents[axis] = value + 1;
  }
  return cells;
}

Cells read_cells(const TensorView& coors) {
  const Rows rows = rows_of(coors);
  if (rows.dtype == DType::int32) {
    return rows.columns == 3 ? read_cells<std::int32_t, 3>(rows)
                             : read_cells<std::int32_t, 4>(rows);
  }
  return rows.columns == 3 ? read_cells<std::int64_t, 3>(rows) : read_cells<std::int64_t, 4>(rows);
}

// For coordinates too large to share a key: replaces each by its rank among the distinct ones, and
// returns those.
std::vector<Cell> replace_by_rank(Cells& cells) {
  std::vector<Cell> distinct;
  std::ranges::copy_if(cells.rows(), std::back_inserter(distinct), is_valid);
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (Cell& cell : std::span(static_cast<Cell*>(cells.memory.data()), cells.rows().size())) {
    if (!is_valid(cell)) continue;
    const auto rank = std::lower_bound(distinct.begin(), distinct.end(), cell) - distinct.begin();
    cell = {static_cast<std::int32_t>(rank), 0, 0, 0};
  }
  cells.extents = {std::ssize(distinct) + 1, 1, 1, 1};
  return distinct;
}

template <class Key>
std::int64_t write_keys(std::span<const Cell> cells, KeyLayout layout, std::int64_t begin,
                        std::int64_t end, void* keys, std::uint32_t* rows) {
  std::int64_t count = 0;
  for (std::int64_t row = begin; row < end; ++row) {
    const Cell cell = cells[row];
    Key key = 0;
    for (int axis = 0; axis < 4; ++axis) key |= static_cast<Key>(cell[axis]) << layout.shift[axis];
    static_cast<Key*>(keys)[count] = key;
    rows[count] = static_cast<std::uint32_t>(row);
    count += is_valid(cell);
  }
  return count;
}

Groups group_cells(const Cells& cells, std::int64_t axes, int threads) {
  const KeyLayout layout(std::span(cells.extents).first(axes));
  const auto write = layout.wide() ? write_keys<std::uint64_t> : write_keys<std::uint32_t>;
  return {{.key = layout, .rows = std::ssize(cells.rows()), .order = VoxelOrder::sorted},
          threads,
          [&](std::int64_t begin, std::int64_t end, void* keys, std::uint32_t* rows) {
            return write(cells.rows(), layout, begin, end, keys, rows);
          }};
}

}  // namespace

Scattered scatter_reduce(const TensorView& features, const TensorView& coors, Reduce reduce,
                         const Context& context) {
  check_reduction(kOp, features, reduce);
  check_coors(kOp, coors);
  check_same_rows(kOp, "coors", coors, features);
  const Isa isa = resolve_isa(kOp, context);
  const DType dtype = features.dtype();
  const std::int64_t axes = coors.shape()[1];

  Cells cells = read_cells(coors);
  const bool ranked = KeyLayout(cells.extents).bits > 64;
  const std::vector<Cell> distinct = ranked ? replace_by_rank(cells) : std::vector<Cell>();
  Groups groups = group_cells(cells, axes, plan_threads(kOp, context, coors.size()));

  const Rows rows = wide_rows_of(features, isa);
  const std::int64_t voxels = groups.count();
  Scattered result{Tensor(dtype, {voxels, rows.columns}), Tensor(DType::int32, {voxels, axes}),
                   Tensor(DType::int32, {voxels}), Tensor(DType::int64, {rows.count})};
  groups.write_ids(0, result.voxel_ids.data_as<std::int64_t>());
  auto* const voxel_coors = result.coors.data_as<std::int32_t>();
  const std::int64_t row_bytes = rows.columns * size_of(dtype);
  const int threads = plan_threads(kOp, context, rows.count * row_bytes);
  groups.for_each_tile(row_bytes, threads, [&](const GroupTile& tile) {
    groups.write_coordinates(tile, voxel_coors, axes);
    void* const out = static_cast<std::byte*>(result.features.data()) + tile.first * row_bytes;
    write_narrowed(out, tile.count * rows.columns, dtype, isa, [&](void* wide) {
      reduce_rows(rows, tile, kMostRows, reduce, wide,
                  result.num_points.data_as<std::int32_t>() + tile.first);
    });
  });
  for (std::int64_t voxel = 0; voxel < std::ssize(distinct); ++voxel) {
    std::copy_n(distinct[voxel].begin(), axes, voxel_coors + voxel * axes);
  }
  return result;
}

}  // namespace lanewise
