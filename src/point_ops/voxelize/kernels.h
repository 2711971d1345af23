#pragma once

#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "point_ops/voxelize/grid.h"

namespace lanewise::detail {

// Writes the z, y and x of `count` points' cells. An index is -1 where it lies outside the grid.
using CellKernel = void (*)(const VoxelGrid& grid, const RowView& points, std::int64_t first,
                            std::int64_t count, CellBlock& cells);

CellKernel cell_kernel(Isa isa, DType dtype, DType arithmetic);

// Writes the first `columns` of the points in [begin, end) as float64, without gaps. The points
// have a narrower dtype.
void widen_points(const RowView& points, std::int64_t begin, std::int64_t end, std::int64_t columns,
                  double* to);

// Counts the points in [begin, end) whose x, y or z is NaN or infinite.
std::int64_t count_not_finite(const RowView& points, std::int64_t begin, std::int64_t end);

}  // namespace lanewise::detail
