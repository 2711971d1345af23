#pragma once

#include <cstdint>

// A tile holds at most this many complex numbers, with each row padded to a block of four.
constexpr int64_t SWAP_TILE = 4096;

struct SwapTiling {
  int64_t matrices;
  int64_t rows;  // These two describe the input.
  int64_t columns;
  int32_t tileRows;  // These two are multiples of 4.
  int32_t tileColumns;
};
