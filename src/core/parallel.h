#pragma once

#include <cstdint>

#include "core/function_ref.h"
#include "core/machine.h"
#include "lanewise/context.h"

namespace lanewise::detail {

inline constexpr int kMaxThreads = 1024;

// Returns the least work that is worth waking a thread for. One core is fastest on data that fits
// its L2.
std::int64_t bytes_per_thread();

// Returns how many threads to use on work that takes as long as moving `bytes`. Small inputs get
// one.
int plan_threads(const char* op, const Context& context, std::int64_t bytes);

// Calls `body(task, worker)` for each task in [0, tasks) and returns when all are done. The caller
// takes part as worker 0. No two threads have the same `worker`, which is below `threads`, so it
// can index scratch memory. Tasks may all run on the caller, so none may wait for another. The
// first exception is rethrown, and skips the tasks that have not begun. Calls may nest.
void parallel_for(int threads, std::int64_t tasks, FunctionRef<void(std::int64_t, int)> body);

}  // namespace lanewise::detail
