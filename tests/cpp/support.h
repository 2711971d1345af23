#pragma once

// The C++ tests share these helpers.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/isa.h"
#include "core/machine.h"
#include "core/thread_watch.h"
#include "lanewise/context.h"
#include "lanewise/error.h"

namespace lanewise::test {

// Every test of threads starts with one of these. While it lives, even small calls use the threads
// that they are given. The test fails unless 1, 2 and 7 threads each really shared some call.
class EveryThreadRuns {
 public:
  EveryThreadRuns() {
    reached_.clear();
    detail::watch_threads(true);
  }
  ~EveryThreadRuns() {
    detail::watch_threads(false);
    if (testing::Test::HasFailure() || testing::Test::IsSkipped()) return;
    EXPECT_EQ(reached_, (std::set{1, 2, 7})) << "Some thread counts were asked for but never ran.";
  }
  EveryThreadRuns(const EveryThreadRuns&) = delete;
  EveryThreadRuns& operator=(const EveryThreadRuns&) = delete;

  static void record(int asked) {
    const int ran = detail::take_threads_that_ran();
    EXPECT_LE(ran, asked);
    if (ran == asked) reached_.insert(ran);
  }

 private:
  static inline std::set<int> reached_;
};

// Runs `body(threads)` with 1, 2 and 7 threads, and tells EveryThreadRuns how many ran.
template <class Body>
void for_each_thread_count(const Body& body) {
  for (const int threads : {1, 2, 7}) {
    SCOPED_TRACE("on " + std::to_string(threads) + " threads");
    detail::take_threads_that_ran();
    body(threads);
    EveryThreadRuns::record(threads);
    if (testing::Test::HasFailure()) return;
  }
}

// Runs `body(context)` on every instruction set of this machine with 1, 2 and 7 threads, and
// asserts that the instruction set's own kernel ran.
template <class Body>
void for_each_context(const Body& body) {
  for (const Isa isa : runtime_info().available_isas) {
    SCOPED_TRACE(name_of(isa));
    for_each_thread_count([&](int threads) {
      detail::last_kernel_isa() = Isa::automatic;
      body(Context{.threads = threads, .isa = isa});
      ASSERT_EQ(detail::last_kernel_isa(), isa);
    });
    if (testing::Test::HasFailure()) return;
  }
}

template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.data_as<T>(), tensor.data_as<T>() + tensor.size()};
}

// Passes if `call` throws an Error whose message contains `words`.
template <class Call>
testing::AssertionResult refuses(const std::string& words, const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

// While this lives, small inputs take the paths of large ones: threads, tiles and streaming.
class TinyCaches {
 public:
  TinyCaches() { detail::set_cache_sizes({4 << 10, 16 << 10, 8 << 10}); }
  ~TinyCaches() { detail::set_cache_sizes(saved_); }
  TinyCaches(const TinyCaches&) = delete;
  TinyCaches& operator=(const TinyCaches&) = delete;

 private:
  detail::CacheSizes saved_ = detail::cache_sizes();
};

enum class Edge : std::uint8_t { start, end };

// Holds zeroed memory between two inaccessible pages. Its start or its end touches one of them.
class GuardedBuffer {
 public:
  GuardedBuffer(std::int64_t bytes, Edge edge) {
    const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::int64_t usable = detail::round_up(bytes, page);
    mapped_ = usable + 2 * page;
    void* mapping = mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    mapping_ = static_cast<std::byte*>(mapping);
    mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
    data_ = mapping_ + page + (edge == Edge::end ? usable - bytes : 0);
  }
  ~GuardedBuffer() { munmap(mapping_, mapped_); }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  template <class T = void>
  T* data() const {
    return static_cast<T*>(static_cast<void*>(data_));
  }

 private:
  std::byte* mapping_;
  std::int64_t mapped_;
  std::byte* data_;
};

}  // namespace lanewise::test
