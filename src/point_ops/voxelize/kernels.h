#pragma once

#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "point_ops/voxelize/grid.h"

namespace lanewise::detail {

// Writes the z, y and x of `count` points' cells. An index is -1 where it lies outside the grid.
using CellKernel = void (*)(const VoxelGrid& grid, const RowView& points, std::int64_t first,
                            std::int64_t count, CellBlock& cells);

CellKernel cell_kernel(Isa isa, DType dtype);

// Counts the points in [begin, end) whose x, y or z is NaN or infinite.
std::int64_t count_not_finite(const RowView& points, std::int64_t begin, std::int64_t end);

}  // namespace lanewise::detail
