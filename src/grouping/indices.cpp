#include "grouping/indices.h"

namespace lanewise::detail {

void gather(const std::uint32_t* from, const std::uint32_t* indices, std::int64_t count,
            std::uint32_t* to) {
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i) to[i] = from[indices[i]];
}

void scatter(const std::uint32_t* from, const std::uint32_t* places, std::int64_t count,
             std::uint32_t* to) {
  for_each_index(places, count, [=](std::int64_t i, std::int64_t place) { to[place] = from[i]; });
}

}  // namespace lanewise::detail
