#pragma once

#include <algorithm>
#include <cstdint>

#include "core/check.h"
#include "core/parallel.h"

namespace lanewise::detail {

// Covers [0, count) with ranges of `length`, and calls `body(begin, end)` for each in parallel.
inline void for_each_range(int threads, std::int64_t count, std::int64_t length,
                           FunctionRef<void(std::int64_t, std::int64_t)> body) {
  parallel_for(threads, ceil_div(count, length), [&](std::int64_t task, int /*worker*/) {
    body(task * length, std::min(count, (task + 1) * length));
  });
}

}  // namespace lanewise::detail
