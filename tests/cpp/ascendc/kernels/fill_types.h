#pragma once

#include <cstdint>

enum class Sign : std::uint8_t { plus, minus };

// NOLINTNEXTLINE(modernize-use-using): kernels often share a C header with their host.
typedef struct {
  int value;
} Filling;
