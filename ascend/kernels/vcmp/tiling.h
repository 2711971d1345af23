#pragma once

#include <cstdint>

// The cores share the elements in units of this many, whose bits fill a block.
constexpr int64_t VCMP_UNIT = 256;

// The tiling key is the dtype.
#define VCMP_FLOAT 1
#define VCMP_HALF 2

struct VcmpTiling {
  int64_t elements;
  float scalar;
  uint8_t operation;  // It counts lt, gt, eq, le, ge, ne.
  uint8_t hasTensor;  // Otherwise the right side is the scalar.
  uint8_t packsBits;
};
