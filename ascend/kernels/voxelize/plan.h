#pragma once

// Plans a launch of the voxelization kernel, for the tiling function and for a direct launch.

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "../common/rounding.h"
#include "tiling.h"

struct VoxelizationSettings {
  std::array<float, 3> voxelSize;   // x, y, z.
  std::array<float, 6> pointRange;  // The three minima, then the three maxima.
  int64_t maxPoints;
  int64_t maxVoxels;
  VoxelizationMethod method;
  int32_t cores;  // At most the chip's vector cores.
};

struct VoxelizationPlan {
  VoxelizationTiling tiling;
  uint64_t workspaceBytes;
};

namespace planning {

// Cell numbers are reinterpreted as floats for sorting, so they must be less than the bit pattern
// of infinity.
constexpr double MAX_CELLS = 0x7F800000;
// This many cells from the origin, rounding to float moves a cell's face by up to 1/256 of a cell.
constexpr float MAX_REACH = 1 << 16;

inline void Require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

// Returns the number of cells.
inline int64_t PlanGrid(const VoxelizationSettings& settings, VoxelizationTiling& tiling) {
  double cells = 1;
  for (int axis = 0; axis < 3; ++axis) {
    tiling.minimum[axis] = settings.pointRange[axis];
    tiling.voxelSize[axis] = settings.voxelSize[axis];
    Require(tiling.voxelSize[axis] > 0, "voxelSize must be positive");
    const float reach = std::max(-tiling.minimum[axis], settings.pointRange[axis + 3]);
    Require(reach <= MAX_REACH * tiling.voxelSize[axis],
            "float cannot resolve a range beyond 65536 cells from the origin; subtract an origin");
    const float length =
        std::round((settings.pointRange[axis + 3] - tiling.minimum[axis]) / tiling.voxelSize[axis]);
    Require(length >= 1, "each axis must have a cell");
    tiling.grid[axis] = static_cast<int32_t>(length);
    cells *= length;
  }
  Require(cells <= MAX_CELLS, "the grid must have at most 2139095040 cells");
  return static_cast<int64_t>(cells);
}

// Lays out the workspace, and returns its size in bytes.
inline uint64_t PlanWorkspace(VoxelizationTiling& tiling, int64_t cells, int32_t cores) {
  uint64_t bytes = 0;
  const auto take = [&](int64_t words) {
    const uint64_t offset = bytes;
    bytes += RoundUp(4 * words, 512);
    return offset;
  };
  const int64_t places = int64_t{tiling.tileCount} * tiling.tilePoints;
  tiling.coreCounts = take(cores);
  tiling.heads = take(places);
  for (int side = 0; side < 2; ++side) {
    tiling.lengths[side] = take(tiling.tileCount);
    tiling.records[side] = take(2 * places);
  }
  if (tiling.method == VoxelizationMethod::HASH) tiling.staged = take(places * tiling.columns);
  if (tiling.method == VoxelizationMethod::ATOMIC) tiling.counters = take(2 * cells);
  return bytes;
}

}  // namespace planning

// Throws std::invalid_argument if the settings or the input exceed the kernel's limits.
inline VoxelizationPlan PlanVoxelization(const VoxelizationSettings& settings, int64_t pointCount,
                                         int64_t columns) {
  using namespace planning;
  Require(settings.cores >= 1, "cores must be at least 1");
  Require(settings.maxVoxels >= 0, "maxVoxels must not be negative");
  Require(columns >= 3 && columns <= MAX_TILE_FLOATS / 64, "a point must have 3 to 80 columns");
  const int64_t mostPoints = MAX_BATCH_FLOATS / RoundUp(columns, 8);
  Require(settings.maxPoints >= 1 && settings.maxPoints <= mostPoints,
          "maxPoints must be at least 1, and a voxel at most 8192 floats with each point padded to "
          "a multiple of 8");
  // An id of the hash method encodes both a position and a point count, and must fit an int32.
  const int64_t idsPerPlace = settings.method == VoxelizationMethod::HASH ? settings.maxPoints : 1;
  Require(pointCount >= 0 && pointCount <= (int64_t{1} << 30) / idsPerPlace,
          "there must be at most 2^30 points, or 2^30 / maxPoints for the hash method");

  VoxelizationTiling tiling{};
  tiling.method = settings.method;
  tiling.pointCount = pointCount;
  tiling.columns = columns;
  tiling.maxPoints = settings.maxPoints;
  const int64_t cells = PlanGrid(settings, tiling);
  tiling.maxVoxels = std::min({settings.maxVoxels, pointCount, cells});

  // Small clouds get small tiles, so that every core has work.
  const int64_t largestTile =
      std::min<int64_t>(MAX_TILE_POINTS, MAX_TILE_FLOATS / columns / 64 * 64);
  tiling.tilePoints =
      std::clamp<int64_t>(RoundUp(CeilDivide(pointCount, settings.cores), 64), 64, largestTile);
  tiling.tileCount = CeilDivide(pointCount, tiling.tilePoints);
  tiling.batchVoxels = std::clamp<int64_t>(CeilDivide(tiling.maxVoxels, settings.cores), 1,
                                           mostPoints / settings.maxPoints);
  const uint64_t workspaceBytes = PlanWorkspace(tiling, cells, settings.cores);
  return {tiling, workspaceBytes};
}
