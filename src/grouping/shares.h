#pragma once

// One contiguous share of a pass for each thread.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/check.h"
#include "core/parallel.h"
#include "grouping/groups.h"

namespace lanewise::detail {

// Whole vectors, so that no share's last store reaches into the next.
inline std::int64_t share_size(int threads, std::int64_t count) {
  return round_up(count / threads + 1, kSpareLanes);
}

inline void for_each_share(int threads, std::int64_t count,
                           FunctionRef<void(std::int64_t, std::int64_t)> body) {
  const std::int64_t size = share_size(threads, count);
  parallel_for(threads, ceil_div(count, size), [&](std::int64_t share, int /*worker*/) {
    body(share * size, std::min(count, (share + 1) * size));
  });
}

// `filter(begin, end)` leaves some entries from `begin` on in each array, and returns how many.
// This closes the gaps and returns the total.
template <class... Ts>
std::int64_t filter_in_shares(int threads, std::int64_t count,
                              FunctionRef<std::int64_t(std::int64_t, std::int64_t)> filter,
                              Ts*... arrays) {
  const std::int64_t size = share_size(threads, count);
  std::vector<std::int64_t> kept(threads);
  for_each_share(threads, count, [&](std::int64_t begin, std::int64_t end) {
    kept[begin / size] = filter(begin, end);
  });
  std::int64_t total = 0;
  for (std::int64_t share = 0; share * size < count; total += kept[share++]) {
    const std::int64_t begin = share * size;
    if (total < begin) (std::copy_n(arrays + begin, kept[share], arrays + total), ...);
  }
  return total;
}

}  // namespace lanewise::detail
