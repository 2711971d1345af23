#include "point_ops/quantize/cells.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>

#include "core/float_environment.h"
#include "core/isa.h"
#include "core/ranges.h"
#include "point_ops/quantize/backend.h"

namespace lanewise::detail {
namespace {

// Returns the columns that must lie side by side. A fourth lets the kernels load whole vectors.
TensorView first_columns(const TensorView& points) {
  return points.reinterpreted(points.dtype(),
                              {points.shape()[0], std::min<std::int64_t>(points.shape()[1], 4)},
                              points.byte_strides());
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
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};
  for (int axis = 0; axis < 3; ++axis) {
    lowest_[axis] = static_cast<std::int32_t>(cell_of(bounds_.low)[axis]);
    extents[axis] = static_cast<std::int64_t>(cell_of(bounds_.high)[axis]) - lowest_[axis] + 1;
  }
  // Where x takes all 2^32 values, only a fourth axis can mark the points that have no cell.
  const int axes = extents[0] >> 32 == 0 ? 3 : 4;
  const auto find_cells = [&](std::int64_t first, std::int64_t count, CellBlock& block) {
    if (axes == 4) block.axis[3].fill(0);
    kernels_.find_cells(grid_, bounds_, lowest_, xyz_, first, count, block);
  };
  found_ =
      group_cells(std::span(extents).first(axes), xyz_.count, sorted, find_cells, isa_, threads_);
  found_.groups->number(found_.count, cell_bytes, row_bytes, threads_);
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

void OccupiedCells::write_cells(const GroupTile& tile, const std::int64_t* index,
                                std::int32_t* cells) const {
  if (found_.keys_are_cells) {
    tile.write_coordinates({}, cells);
    const std::array low = lowest_;
    for (std::int64_t i = tile.first, end = tile.end; i < end; ++i) {
      for (int axis = 0; axis < 3; ++axis) cells[3 * i + axis] += low[axis];
    }
    return;
  }
  // The kernel finds the cells again, from copies of their first points.
  constexpr std::int64_t kPitch = 4 * sizeof(double);
  std::array<std::byte, CellBlock::kSize * kPitch> copies{};
  CellBlock block;
  for (std::int64_t first = tile.first; first < tile.end; first += CellBlock::kSize) {
    const std::int64_t count = std::min(CellBlock::kSize, tile.end - first);
    for (std::int64_t i = 0; i < count; ++i) prefetch(xyz_[index[first + i]]);
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(&copies[i * kPitch], xyz_[index[first + i]], xyz_.row_bytes());
    }
    kernels_.find_cells(grid_, bounds_, {}, {copies.data(), kPitch, count, 4, xyz_.dtype}, 0, count,
                        block);
    for (std::int64_t i = 0; i < count; ++i) {
      for (int axis = 0; axis < 3; ++axis) cells[3 * (first + i) + axis] = block.axis[axis][i];
    }
  }
}

}  // namespace lanewise::detail
