#pragma once

// The parameters that the host passes to the kernel.

#include <cstdint>

enum class VoxelizationMethod : uint32_t { ATOMIC, PRESORTED, HASH };

// These limits make each stage fit the Unified Buffer.
constexpr int32_t MAX_TILE_POINTS = 1024;
constexpr int32_t MAX_TILE_FLOATS = 5120;
constexpr int32_t MAX_BATCH_FLOATS = 8192;  // With each point padded to 32 bytes.

struct VoxelizationTiling {
  VoxelizationMethod method;
  int32_t pointCount;
  int32_t columns;
  int32_t maxPoints;
  int32_t maxVoxels;  // The rows of the outputs.
  float minimum[3];   // These three are x, y, z.
  float voxelSize[3];
  int32_t grid[3];

  int32_t tilePoints;  // A multiple of 64. Each core takes consecutive tiles.
  int32_t tileCount;
  int32_t batchVoxels;  // The number of voxels that are written in one burst.

  // Byte offsets into the workspace. A "place" is a position for one point, and there are tileCount
  // * tilePoints of them.
  uint64_t coreCounts;  // A word for each core.
  uint64_t heads;       // A word for each place, which is not 0 where a voxel begins.
  uint64_t lengths[2];  // A word for each tile.
  uint64_t records[2];  // Two words for each place.
  uint64_t staged;      // HASH: a point for each place.
  uint64_t counters;    // ATOMIC: two words for each cell of the grid.
};
