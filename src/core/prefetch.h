#pragma once

#include <cstdint>

namespace lanewise::detail {

// A prefetch never faults, so `base + offset` may lie outside the buffer.
[[gnu::always_inline]] inline void prefetch(const void* base, std::int64_t offset = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the buffer.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(base) + offset));
}

}  // namespace lanewise::detail
