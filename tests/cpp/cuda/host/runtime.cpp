// A GPU made of host threads and host memory.

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#include "cuda/layer.h"
#include "cuda/primitives.h"
#include "device.h"
#include "support.h"

namespace lanewise::detail::gpu {
namespace {

class Barrier {
 public:
  explicit Barrier(int count) { pthread_barrier_init(&barrier_, nullptr, count); }
  ~Barrier() { pthread_barrier_destroy(&barrier_); }
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;

  void wait() { pthread_barrier_wait(&barrier_); }

 private:
  pthread_barrier_t barrier_{};
};

// Host threads that are kept between launches, as starting them is slow under the sanitizers.
class Team {
 public:
  explicit Team(int size) : gate_(size + 1) {
    for (int member = 0; member < size; ++member) {
      threads_.emplace_back([this, member] {
        for (gate_.wait(); job_ != nullptr; gate_.wait()) {
          (*job_)(member);
          gate_.wait();
        }
      });
    }
  }
  ~Team() {
    job_ = nullptr;
    gate_.wait();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  void run(FunctionRef<void(int)> job) {
    job_ = &job;
    gate_.wait();
    gate_.wait();
  }

 private:
  Barrier gate_;
  const FunctionRef<void(int)>* job_ = nullptr;
  std::vector<std::jthread> threads_;
};

thread_local Barrier* block_barrier = nullptr;

}  // namespace

void barrier() { block_barrier->wait(); }

void require_alignment(const void* address, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(address) % alignment == 0) return;
  std::fprintf(stderr, "misaligned access of %zu bytes at %p\n", alignment, address);
  std::abort();
}

// Blocks run last to first, so that a kernel that relies on their order fails.
void run_grid(std::int64_t blocks, bool cooperative, FunctionRef<void(Thread)> body) {
  if (cooperative) {
    static Team team(kThreads);
    Barrier meeting(kThreads);
    team.run([&](int member) {
      block_barrier = &meeting;
      for (std::int64_t block = blocks; block-- > 0;) body({block, member});
    });
    return;
  }
  // An odd count puts threads that are a power of two apart on different host threads.
  constexpr int kMembers = 3;
  static Team team(kMembers);
  team.run([&](int member) {
    for (std::int64_t i = blocks * kThreads - 1 - member; i >= 0; i -= kMembers) {
      body({i / kThreads, static_cast<int>(i % kThreads)});
    }
  });
}

std::shared_ptr<void> allocate(const Queue& /*queue*/, std::int64_t bytes) {
  return test::device_memory(round_up(bytes, 16), false);
}

std::int64_t workspace_bytes(const Queue& /*queue*/, int count, int /*key_bits*/) { return count; }

// Like CUB's, it looks at no other bits of the keys, and leaves only its result intact.
Pairs sort_pairs(const Queue& /*queue*/, std::span<std::byte> workspace, Pairs pairs, Pairs spare,
                 int count, int key_bits) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return pairs.keys[a] << (64 - key_bits) < pairs.keys[b] << (64 - key_bits);
  });
  for (int i = 0; i < count; ++i) {
    spare.keys[i] = std::exchange(pairs.keys[order[i]], 0);
    spare.values[i] = std::exchange(pairs.values[order[i]], 0);
  }
  std::fill(workspace.begin(), workspace.end(), std::byte{0xA5});
  return spare;
}

void running_sum(const Queue& /*queue*/, std::span<std::byte> /*workspace*/, std::uint32_t* values,
                 int count) {
  std::partial_sum(values, values + count, values);
}

void fill_bytes(const Queue& /*queue*/, void* to, int value, std::int64_t bytes) {
  std::memset(to, value, bytes);
}

void read_back(const Queue& /*queue*/, const std::uint32_t* values, std::span<std::uint32_t> host) {
  std::copy_n(values, host.size(), host.begin());
}

}  // namespace lanewise::detail::gpu

namespace lanewise::test {

std::shared_ptr<void> device_memory(std::int64_t bytes, bool guard_start) {
  const auto buffer = std::make_shared<GuardedBuffer>(bytes, guard_start ? Edge::start : Edge::end);
  std::memset(buffer->data(), 0xA5, bytes);
  return {buffer, buffer->data()};
}

void copy_bytes(void* to, const void* from, std::int64_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

Context device_context() { return {}; }

}  // namespace lanewise::test
