#pragma once

#include <cstdint>

// The cores share the elements of the whole list in units of this many.
constexpr int64_t FOREACH_UNIT = 128;

// The tiling key is the dtype.
#define FOREACH_FLOAT 1
#define FOREACH_HALF 2
#define FOREACH_BFLOAT16 3

// The kernel reads each tensor's shape from its list, so the list may have any length.
struct ForeachTiling {
  int64_t elements;
};
