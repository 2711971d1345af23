#pragma once

#include <cstdint>

// Each row of a tile is padded to units of this many elements, whose bits fill a block.
constexpr int64_t VCMP_UNIT = 256;
constexpr int64_t VCMP_TILE_UNITS = 16;

// The tiling key is the dtype.
#define VCMP_FLOAT 1
#define VCMP_HALF 2

struct VcmpTiling {
  int64_t rows;  // The tensor counts as one row, unless its rows end in a partly used byte.
  int64_t length;
  int32_t tileRows;  // A tile has several rows only if it holds them whole.
  int32_t tileLength;
  float scalar;
  uint8_t operation;  // It counts lt, gt, eq, le, ge, ne.
  uint8_t hasTensor;  // Otherwise the right side is the scalar.
  uint8_t packsBits;
};
