// This file runs scatter_reduce on the CPU.

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <vector>

#include "core/isa.h"
#include "core/ranges.h"
#include "grouping/segments.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/kernels.h"

namespace lanewise::detail {
namespace {

// A cell is a row of coordinates. With three columns, the fourth is 0.
using Cell = std::array<std::int32_t, 4>;

Largest find_largest(const char* op, const RowView& coors, Isa isa, int threads) {
  const CoordinateKernels kernels = coordinate_kernels(isa, coors.dtype);
  Largest largest{};
  std::mutex mutex;
  for_each_range(threads, coors.count, chunk_size(), [&](std::int64_t begin, std::int64_t end) {
    const Largest own = kernels.find_largest(coors, begin, end);
    const std::lock_guard lock(mutex);
    for (int axis = 0; axis < 4; ++axis) largest[axis] = std::max(largest[axis], own[axis]);
  });
  if (std::ranges::max(largest) <= kMostRows) return largest;
  std::int64_t row = 0;
  std::int64_t value = 0;
  for (; row < coors.count && value <= kMostRows; ++row) {
    value = std::ranges::max(kernels.find_largest(coors, row, row + 1));
  }
  fail_value(op, Name("coors", row - 1), " holds ", value, ", which does not fit int32");
}

KeyLayout key_for(Largest extents, std::int64_t axes) {
  for (std::int64_t& extent : extents) ++extent;
  return KeyLayout(std::span(extents).first(axes));
}

// Replaces coordinates that are too large to share a key by each row's rank among the distinct
// rows.
struct Ranks {
  explicit Ranks(const RowView& coors) : rows(coors.count) {
    const auto is_valid = [](const Cell& c) { return (c[0] | c[1] | c[2] | c[3]) >= 0; };
    for (std::int64_t row = 0; row < coors.count; ++row) {
      for (int axis = 0; axis < coors.columns; ++axis) {
        const std::int64_t value = load_index(coors[row], coors.dtype, axis);
        rows[row][axis] = static_cast<std::int32_t>(std::max<std::int64_t>(value, -1));
      }
    }
    std::copy_if(rows.begin(), rows.end(), std::back_inserter(distinct), is_valid);
    std::sort(distinct.begin(), distinct.end());
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    for (Cell& cell : rows) {
      const auto rank = std::lower_bound(distinct.begin(), distinct.end(), cell) - distinct.begin();
      cell = {is_valid(cell) ? static_cast<std::int32_t>(rank) : -1, 0, 0, 0};
    }
  }

  RowView view() const {
    return {reinterpret_cast<const std::byte*>(rows.data()), sizeof(Cell), std::ssize(rows), 4,
            DType::int32};
  }

  std::vector<Cell> rows;
  std::vector<Cell> distinct;
};

}  // namespace

void cpu::scatter_reduce(const char* op, const TensorView& features, const TensorView& coors,
                         Reduce reduce, FunctionRef<const Scattered&(std::int64_t)> reserve,
                         const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const DType dtype = features.dtype();
  const std::int64_t axes = coors.shape()[1];
  const std::int64_t row_bytes = features.shape()[1] * size_of(wide_dtype(dtype));
  const int threads = plan_threads(op, context, coors.shape()[0] * (16 + row_bytes));
  const int key_threads = plan_threads(op, context, coors.shape()[0] * 2);
  const Rows given(coors, coors.dtype(), isa, key_threads);
  RowView cells = given;
  Largest largest = find_largest(op, cells, isa, key_threads);
  std::optional<Ranks> ranks;
  if (key_for(largest, axes).bits > 64) {
    cells = ranks.emplace(given).view();
    largest = {std::ssize(ranks->distinct)};
  }

  OwnedGroups groups({key_for(largest, axes), cells.count, threads, Lookup::automatic, true}, isa);
  const CoordinateKernels kernels = coordinate_kernels(isa, cells.dtype);
  const std::int64_t voxels = groups->find(
      [&](std::int64_t first, std::int64_t count, CellBlock& block) {
        kernels.read_cells(cells, largest, first, count, block);
      },
      threads);
  groups->number(voxels, row_bytes + (axes + 1) * 4, row_bytes, threads);

  const Scattered& out = reserve(voxels);
  auto* const out_coors = out.coors.data_as<std::int32_t>();
  groups->write_ids(0, out.voxel_ids.data_as<std::int64_t>(), threads);
  groups->for_each_tile(threads, [&](const GroupTile& tile) {
    tile.write_coordinates({}, out_coors);
    for (std::int64_t voxel = tile.first; ranks && voxel < tile.end; ++voxel) {
      std::copy_n(ranks->distinct[voxel].begin(), axes, out_coors + voxel * axes);
    }
  });
  reduce_groups(*groups, features, reduce,
                {out.features.data(), out.num_points.data_as<std::int32_t>()}, isa, threads);
}

}  // namespace lanewise::detail
