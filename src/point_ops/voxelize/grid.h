#pragma once

// These functions check the settings and compute the grid that they define, for every back end.

#include <array>
#include <cstdint>

#include "grouping/keys.h"
#include "lanewise/voxelize.h"

namespace lanewise::detail {

// Arrays are in the order x, y, z. A point lies in the grid if 0 <= (p - min) / size < cells on
// each axis. `min`, `size` and `cells` are exact in the dtype of the arithmetic.
struct VoxelGrid {
  std::array<double, 3> min;
  std::array<double, 3> size;
  std::array<std::int64_t, 3> cells;
  KeyLayout key;     // Packs (z, y, x) into at most 64 bits.
  DType arithmetic;  // Cells, means and pillar features are computed in float32 or float64.
};

// Refuses settings that are invalid whatever the dtype of the points.
void check_settings(const char* op, const VoxelSettings& settings);

// Returns whether float32 arithmetic cannot resolve the grid, so that all points use float64.
bool needs_float64(const VoxelSettings& settings);

// Refuses a dtype whose values are further apart than the cells throughout such a grid. Points of
// that dtype lost their cells when they were stored.
void check_resolution(const char* op, const VoxelSettings& settings, DType points);

// Returns the grid for points of this dtype.
VoxelGrid make_grid(const char* op, const VoxelSettings& settings, DType points);

}  // namespace lanewise::detail
