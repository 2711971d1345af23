#include "lanewise/scatter.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/reduce.h"
#include "ops/scatter/checks.h"
#include "ops/scatter/kernels.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "scatter_reduce";

// A row of coordinates. With three columns, the fourth is 0.
using Cell = std::array<std::int32_t, 4>;

// Copies the rows into cells, in which every negative coordinate is -1.
std::vector<Cell> read_cells(const RowView& coors) {
  std::vector<Cell> cells(coors.count);
  for (std::int64_t row = 0; row < coors.count; ++row) {
    for (int axis = 0; axis < coors.columns; ++axis) {
      const std::int64_t value = load_index(coors[row], coors.dtype, axis);
      if (value > kMostRows) {
        fail_value(kOp, Name("coors", row), " holds ", value, ", which does not fit int32");
      }
      cells[row][axis] = static_cast<std::int32_t>(std::max<std::int64_t>(value, -1));
    }
  }
  return cells;
}

RowView view_of(const std::vector<Cell>& cells) {
  return {reinterpret_cast<const std::byte*>(cells.data()), sizeof(Cell), std::ssize(cells), 4,
          DType::int32};
}

// For coordinates too large to share a key: replaces each by its rank among the distinct ones, and
// returns those.
std::vector<Cell> replace_by_rank(std::vector<Cell>& cells) {
  const auto is_valid = [](const Cell& cell) {
    return (cell[0] | cell[1] | cell[2] | cell[3]) >= 0;
  };
  std::vector<Cell> distinct;
  std::copy_if(cells.begin(), cells.end(), std::back_inserter(distinct), is_valid);
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  for (Cell& cell : cells) {
    const auto rank = std::lower_bound(distinct.begin(), distinct.end(), cell) - distinct.begin();
    cell = {is_valid(cell) ? static_cast<std::int32_t>(rank) : -1, 0, 0, 0};
  }
  return distinct;
}

struct GroupedCells {
  Groups groups;
  std::vector<Cell> ranked;  // If not empty, the groups' coordinates, which their keys do not hold.
};

GroupedCells group_cells(const TensorView& coors, Isa isa, int threads) {
  const CoordinateKernels kernels = coordinate_kernels(isa);
  const Rows given = rows_of(coors);
  RowView rows = given;
  const auto find_layout = [&] {
    const std::array extents = kernels.find_extents(rows);
    return KeyLayout(std::span(extents).first(given.columns));
  };
  std::vector<Cell> cells;
  if (given.dtype == DType::int64) rows = view_of(cells = read_cells(given));
  KeyLayout layout = find_layout();
  std::vector<Cell> ranked;
  if (layout.bits > 64) {
    ranked = replace_by_rank(cells = read_cells(given));
    rows = view_of(cells);
    layout = find_layout();
  }
  return {Groups({.key = layout, .rows = rows.count, .order = VoxelOrder::sorted}, isa, threads,
                 [&](std::int64_t begin, std::int64_t end, void* keys, std::uint32_t* indices) {
                   return kernels.write_keys(layout, rows, begin, end, keys, indices);
                 }),
          std::move(ranked)};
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
  const GroupedCells cells =
      group_cells(coors, isa, plan_threads(kOp, context, coors.shape()[0] * 4));

  const Rows rows = wide_rows_of(features, isa);
  const std::int64_t voxels = cells.groups.count();
  Scattered result{Tensor(dtype, {voxels, rows.columns}), Tensor(DType::int32, {voxels, axes}),
                   Tensor(DType::int32, {voxels}), Tensor(DType::int64, {rows.count})};
  cells.groups.write_ids(0, result.voxel_ids.data_as<std::int64_t>());
  auto* const voxel_coors = result.coors.data_as<std::int32_t>();
  const std::int64_t row_bytes = rows.columns * size_of(dtype);
  const int threads = plan_threads(kOp, context, rows.count * row_bytes / 4);
  cells.groups.for_each_tile(row_bytes, threads, [&](const GroupTile& tile) {
    tile.write_coordinates({}, voxel_coors + tile.first * axes);
    void* const out = static_cast<std::byte*>(result.features.data()) + tile.first * row_bytes;
    write_narrowed(out, tile.count * rows.columns, dtype, isa, [&](void* wide) {
      reduce_rows(rows, tile, kMostRows, reduce, wide,
                  result.num_points.data_as<std::int32_t>() + tile.first);
    });
  });
  for (std::int64_t voxel = 0; voxel < std::ssize(cells.ranked); ++voxel) {
    std::copy_n(cells.ranked[voxel].begin(), axes, voxel_coors + voxel * axes);
  }
  return result;
}

}  // namespace lanewise
