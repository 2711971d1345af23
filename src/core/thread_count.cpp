#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "core/fail.h"
#include "core/machine.h"
#include "core/once.h"
#include "core/parallel.h"
#include "core/thread_watch.h"

namespace lanewise {
namespace {

using detail::kMaxThreads;

// Each thread gets this much work while a test watches them, whatever the machine's caches are.
constexpr std::int64_t kWatchedBytes = 1 << 10;

constinit std::atomic<int> set_by_caller{0};
constinit detail::Once<int> set_by_environment;

// The variable may list a count for each level of nesting. Like the OpenMP runtimes, this ignores a
// value that is no count, because the variable is not Lanewise's own.
int read_openmp_threads() {
  const char* value = std::getenv("OMP_NUM_THREADS");
  if (value == nullptr) return 0;
  return static_cast<int>(std::clamp<long>(std::strtol(value, nullptr, 10), 0, kMaxThreads));
}

int read_environment() {
  const char* value = std::getenv("LANEWISE_NUM_THREADS");
  if (value == nullptr || *value == '\0') return read_openmp_threads();
  const std::string_view text = value;
  int threads = 0;
  const char* end = std::from_chars(text.begin(), text.end(), threads).ptr;
  if (end != text.end() || threads < 1 || threads > kMaxThreads) {
    detail::fail_value("LANEWISE_NUM_THREADS", "'", text, "' is not a whole number from 1 to ",
                       kMaxThreads);
  }
  return threads;
}

// This is 0 until the program sets a count.
int chosen_threads() {
  const int threads = set_by_caller.load(std::memory_order_relaxed);
  return threads > 0 ? threads : set_by_environment.get(read_environment);
}

void check_threads(const char* op, int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    detail::fail_value(op, "the thread count is ", threads, ", expected 1 to ", kMaxThreads,
                       ", or 0 for the default");
  }
}

}  // namespace

void set_num_threads(int threads) {
  check_threads("set_num_threads", threads);
  set_by_caller.store(threads, std::memory_order_relaxed);
}

int get_num_threads() {
  const int threads = chosen_threads();
  return threads > 0 ? threads : std::min(detail::usable_cores(), kMaxThreads);
}

std::int64_t detail::bytes_per_thread() {
  return threads_are_watched() ? kWatchedBytes : cache_sizes().l2;
}

int detail::plan_threads(const char* op, const Context& context, std::int64_t bytes) {
  check_threads(op, context.threads);
  const int chosen = context.threads > 0 ? context.threads : chosen_threads();
  const std::int64_t useful = bytes / bytes_per_thread();
  if (useful < 2) return 1;  // Small calls skip the system call that reads the affinity.
  return static_cast<int>(std::min<std::int64_t>(useful, chosen > 0 ? chosen : get_num_threads()));
}

}  // namespace lanewise
