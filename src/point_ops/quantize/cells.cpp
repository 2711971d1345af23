#include "point_ops/quantize/cells.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "core/float_environment.h"
#include "core/isa.h"
#include "core/ranges.h"
#include "point_ops/quantize/backend.h"

namespace lanewise::detail {
namespace {

// Returns the columns that must lie side by side. A fourth lets the kernels load whole vectors.
TensorView first_columns(const TensorView& points) {
  return TensorView::from_byte_strides(
      points.data(), points.dtype(),
      {points.shape()[0], std::min<std::int64_t>(points.shape()[1], 4)}, points.byte_strides());
}

bool fits_int32(const std::array<double, 3>& cell) {
  return std::ranges::all_of(cell, [](double c) { return c >= -0x1p31 && c < 0x1p31; });
}

}  // namespace

OccupiedCells::OccupiedCells(const char* op, const TensorView& points, const UnboundedGrid& grid,
                             bool sorted, std::int64_t cell_bytes, std::int64_t row_bytes,
                             const Context& context)
    : grid_(grid),
      isa_(resolve_isa(op, context)),
      threads_(plan_threads(op, context, points.shape()[0] * (32 + row_bytes))),
      xyz_(first_columns(points), points.dtype(), isa_, threads_),
      kernels_(quantize_kernels(isa_, points.dtype())) {
  const DefaultFloatEnvironment environment;
  find_bounds(op);
  std::array<std::int64_t, 3> extents{};
  for (int axis = 0; axis < 3; ++axis) {
    lowest_[axis] = static_cast<std::int32_t>(cell_of(bounds_.low)[axis]);
    extents[axis] = static_cast<std::int64_t>(cell_of(bounds_.high)[axis]) - lowest_[axis] + 1;
  }
  const KeyLayout key(extents);
  keys_are_cells_ = key.bits <= 64 && std::ranges::max(extents) <= kMostRows;
  const auto find_cells = [&](std::int64_t first, std::int64_t count, CellBlock& block) {
    kernels_.find_cells(grid_, bounds_, lowest_, xyz_, first, count, block);
  };
  const std::int64_t count =
      keys_are_cells_ ? group(key, sorted, find_cells) : group_in_two_steps(sorted);
  groups_->number(count, cell_bytes, row_bytes, threads_);
}

std::array<double, 3> OccupiedCells::cell_of(std::array<double, 3> point) const {
  for (int axis = 0; axis < 3; ++axis) {
    point[axis] = std::floor((point[axis] - grid_.origin[axis]) / grid_.voxel_size[axis]);
  }
  return point;
}

// The cell never falls as a coordinate grows, so the points' bounds give those of the cells.
void OccupiedCells::find_bounds(const char* op) {
  std::mutex mutex;
  for_each_range(threads_, xyz_.count, chunk_size() / 4, [&](std::int64_t begin, std::int64_t end) {
    const Bounds own = kernels_.find_bounds(xyz_, begin, end);
    const std::lock_guard lock(mutex);
    for (int axis = 0; axis < 3; ++axis) {
      bounds_.low[axis] = std::min(bounds_.low[axis], own.low[axis]);
      bounds_.high[axis] = std::max(bounds_.high[axis], own.high[axis]);
    }
  });
  if (fits_int32(cell_of(bounds_.low)) && fits_int32(cell_of(bounds_.high))) return;
  for (std::int64_t row = 0; row < xyz_.count; ++row) {
    const std::array point = kernels_.read_point(xyz_, row);
    const bool finite = std::ranges::all_of(point, [](double c) { return std::isfinite(c); });
    if (finite && !fits_int32(cell_of(point))) refuse_far_point(op, row, point, grid_);
  }
  // No point is finite, so any grid will do.
  grid_ = UnboundedGrid(1);
  bounds_ = {{}, {}};
}

std::int64_t OccupiedCells::group(const KeyLayout& key, bool sorted, CellWriter write_cells) {
  groups_ = {};  // The memory of an earlier step is freed first.
  groups_ = OwnedGroups({key, xyz_.count, threads_, Lookup::automatic, sorted}, isa_);
  return groups_->find(write_cells, threads_);
}

// Three full int32 coordinates do not fit a key. The first step numbers the distinct (x, y), and
// the second groups by that number and z. Each coordinate goes into a key as two 16-bit halves.
std::int64_t OccupiedCells::group_in_two_steps(bool sorted) {
  constexpr std::int64_t kHalf = 1 << 16;
  const auto write_halves = [&](int axis, std::int64_t first, std::int64_t count, auto* halves) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::array cell = cell_of(kernels_.read_point(xyz_, first + i));
      const auto offset = fits_int32(cell) ? static_cast<std::int64_t>(cell[axis] + 0x1p31) : -1;
      halves[0][i] = static_cast<std::int32_t>(offset >> 16);
      halves[1][i] = static_cast<std::int32_t>(offset & (kHalf - 1));
    }
  };
  const std::int64_t columns = group(KeyLayout(std::array{kHalf, kHalf, kHalf, kHalf}), sorted,
                                     [&](std::int64_t first, std::int64_t count, CellBlock& block) {
                                       write_halves(0, first, count, &block.axis[0]);
                                       write_halves(1, first, count, &block.axis[2]);
                                     });
  groups_->number(columns, 0, 0, threads_);
  const Tensor column_of(DType::int64, {xyz_.count});
  auto* const column = column_of.data_as<std::int64_t>();
  groups_->write_ids(0, column, threads_);
  return group(KeyLayout(std::array{std::max<std::int64_t>(columns, 1), kHalf, kHalf}), sorted,
               [&](std::int64_t first, std::int64_t count, CellBlock& block) {
                 std::copy_n(column + first, count, block.axis[0].begin());
                 write_halves(2, first, count, &block.axis[1]);
               });
}

void OccupiedCells::write_cells(const GroupTile& tile, const std::int64_t* index,
                                std::int32_t* cells) const {
  if (keys_are_cells_) {
    tile.write_coordinates({}, cells);
    const std::array low = lowest_;
    for (std::int64_t i = tile.first, end = tile.end; i < end; ++i) {
      for (int axis = 0; axis < 3; ++axis) cells[3 * i + axis] += low[axis];
    }
    return;
  }
  for (std::int64_t i = tile.first; i < tile.end; ++i) {
    const std::array cell = cell_of(kernels_.read_point(xyz_, index[i]));
    for (int axis = 0; axis < 3; ++axis) {
      cells[3 * i + axis] = fits_int32(cell) ? static_cast<std::int32_t>(cell[axis]) : 0;
    }
  }
}

}  // namespace lanewise::detail
