#include "grouping/indices.h"

#include <algorithm>

#include "core/prefetch.h"

namespace lanewise::detail {
namespace {

// Works like for_each_index(), and prefetches the entries of `array`. In a sort's buckets many
// entries share a cache line, so the distance must be long to keep enough lines in flight.
template <class Body>
void for_each_far_index(const std::uint32_t* array, const std::uint32_t* indices,
                        std::int64_t count, const Body& body) {
  constexpr std::int64_t kAhead = 256;
  const std::int64_t most = std::max<std::int64_t>(count - kAhead, 0);
  for_each_index(indices, most, [=](std::int64_t i, std::int64_t index) {
    prefetch(array + indices[i + kAhead]);
    body(i, index);
  });
  for (std::int64_t i = most; i < count; ++i) body(i, indices[i]);
}

}  // namespace

void gather(const std::uint32_t* from, const std::uint32_t* indices, std::int64_t count,
            std::uint32_t* to) {
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i) to[i] = from[indices[i]];
}

void gather_far(const std::uint32_t* from, const std::uint32_t* indices, std::int64_t count,
                std::uint32_t* to) {
  for_each_far_index(from, indices, count,
                     [=](std::int64_t i, std::int64_t at) { to[i] = from[at]; });
}

void scatter(const std::uint32_t* from, const std::uint32_t* places, std::int64_t count,
             std::uint32_t* to) {
  for_each_far_index(to, places, count, [=](std::int64_t i, std::int64_t at) { to[at] = from[i]; });
}

void scatter_count(std::int64_t first, const std::uint32_t* places, std::int64_t count,
                   std::uint32_t* to) {
  for_each_far_index(to, places, count, [=](std::int64_t i, std::int64_t at) {
    to[at] = static_cast<std::uint32_t>(first + i);
  });
}

}  // namespace lanewise::detail
