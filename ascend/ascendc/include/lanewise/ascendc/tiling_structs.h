#pragma once

// The host's tiling functions and the kernel share these structs.

#include <cstdint>

struct UnPadTiling {
  std::uint32_t srcHeight = 0;
  std::uint32_t srcWidth = 0;
};

struct SoftMaxTiling {
  std::uint32_t srcM = 0;
  std::uint32_t srcK = 0;
};
