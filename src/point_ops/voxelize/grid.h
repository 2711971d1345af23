#pragma once

// These functions check the settings and compute the grid that they define, for every back end.

#include <array>
#include <cstdint>

#include "grouping/keys.h"
#include "lanewise/voxelize.h"

namespace lanewise::detail {

// Arrays are in the order x, y, z. A point lies in the grid if 0 <= (p - min) / size < cells on
// each axis. `min`, `size` and `cells` are exact in the type that the points are computed in.
struct VoxelGrid {
  std::array<double, 3> min;
  std::array<double, 3> size;
  std::array<std::int64_t, 3> cells;
  KeyLayout key;  // Packs (z, y, x) into at most 64 bits.
};

// Refuses settings that are invalid whatever the dtype of the points.
void check_settings(const char* op, const VoxelSettings& settings);

// Returns the grid for points of this dtype. Refuses one that float32 cannot resolve.
VoxelGrid make_grid(const char* op, const VoxelSettings& settings, DType points);

}  // namespace lanewise::detail
