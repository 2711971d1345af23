#pragma once

#include <cstdint>

#include "grouping/rows.h"
#include "ops/voxelize/grid.h"

namespace lanewise::detail {

// A KeyWriter for the points that lie in the grid.
using CellKernel = std::int64_t (*)(const VoxelGrid& grid, const RowView& points,
                                    std::int64_t begin, std::int64_t end, void* keys,
                                    std::uint32_t* rows);

CellKernel cell_kernel(Isa isa, DType dtype);

// The points whose x, y or z is NaN or infinite.
std::int64_t count_not_finite(const RowView& points);

}  // namespace lanewise::detail
