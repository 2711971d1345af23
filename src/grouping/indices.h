#pragma once

// CPU grouping works on these arrays of 32-bit words, and indexes them with these loops.

#include <array>
#include <cstdint>

#include "core/check.h"
#include "core/memory.h"

namespace lanewise::detail {

// Kernels take this many entries at a time, and may load and store up to the next multiple.
inline constexpr std::int64_t kStride = 64;

inline std::uint32_t* take_words(ScratchLayout& layout, std::int64_t count) {
  // The second stride also keeps arrays of a round length from sharing their cache sets.
  return layout.take<std::uint32_t>(count + 2 * kStride);
}

// Holds an array of keys, split into their 32-bit halves so that the same vector code serves every
// width.
struct Keys {
  Keys() = default;
  Keys(std::uint32_t* low, std::uint32_t* high) : low(low), high(high) {}
  Keys(ScratchLayout& layout, std::int64_t count, bool wide)
      : low(take_words(layout, count)), high(wide ? take_words(layout, count) : nullptr) {}

  Keys operator+(std::int64_t i) const { return {low + i, high != nullptr ? high + i : nullptr}; }
  std::uint64_t operator[](std::int64_t i) const {
    return low[i] | (high != nullptr ? std::uint64_t{high[i]} << 32 : 0);
  }
  void set(std::int64_t i, std::uint64_t key) const {
    low[i] = static_cast<std::uint32_t>(key);
    if (high != nullptr) high[i] = static_cast<std::uint32_t>(key >> 32);
  }

  // Calls `body(from, to)` for each half that these keys have.
  template <class Body>
  void for_each_half(Keys to, const Body& body) const {
    body(low, to.low);
    if (high != nullptr) body(high, to.high);
  }

  std::uint32_t* low = nullptr;
  std::uint32_t* high = nullptr;  // This is null for keys of at most 32 bits.
};

// Calls `body(i, indices[i])` in order, for a body that stores through the index. Many servers run
// with speculative store bypass disabled, where a load waits until the address of every earlier
// store is known. Loading eight indices at once lets their stores overlap there too.
template <class Index, class Body>
[[gnu::always_inline]] inline void for_each_index(const Index* indices, std::int64_t count,
                                                  const Body& body) {
  std::int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    std::array<std::int64_t, 8> batch;
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) batch[j] = indices[i + j];
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) body(i + j, batch[j]);
  }
  for (; i < count; ++i) body(i, static_cast<std::int64_t>(indices[i]));
}

// Sets to[i] = from[indices[i]]. `to` may be `indices`.
void gather(const std::uint32_t* from, const std::uint32_t* indices, std::int64_t count,
            std::uint32_t* to);

// Works like gather(), for a source that is not in this core's caches.
void gather_far(const std::uint32_t* from, const std::uint32_t* indices, std::int64_t count,
                std::uint32_t* to);

// Sets to[places[i]] = from[i].
void scatter(const std::uint32_t* from, const std::uint32_t* places, std::int64_t count,
             std::uint32_t* to);

// Sets to[places[i]] = first + i.
void scatter_count(std::int64_t first, const std::uint32_t* places, std::int64_t count,
                   std::uint32_t* to);

}  // namespace lanewise::detail
