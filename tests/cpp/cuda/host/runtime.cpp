// This file emulates a GPU with host threads and host memory.

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <stdexcept>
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

// These host threads are kept between launches, as starting them is slow under the sanitizers.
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

// Holds the threads of a grid that one host thread has yet to run.
class Backlog {
 public:
  Backlog(std::span<const std::int64_t> blocks, std::span<const std::int64_t> indices, int first,
          int step, FunctionRef<void(Thread)> body)
      : blocks_(blocks), indices_(indices), next_(first), step_(step), body_(body) {}

  bool run_next() {
    const std::int64_t i = std::exchange(next_, next_ + step_);
    if (i >= std::ssize(blocks_) * kThreads) return false;
    body_({blocks_[i / kThreads], static_cast<int>(indices_[i % kThreads])});
    return true;
  }

  void give_way() {
    if (depth_ == kDeepest || random_() % 4 != 0) return;
    ++depth_;
    // A race needs two threads at one address, which is likely only if many overtake.
    for (auto left = 1 + random_() % 64; left > 0 && run_next();) --left;
    --depth_;
  }

 private:
  static constexpr int kDeepest = 8;

  std::span<const std::int64_t> blocks_;
  std::span<const std::int64_t> indices_;
  std::int64_t next_;
  int step_;
  FunctionRef<void(Thread)> body_;
  int depth_ = 0;
  std::minstd_rand random_{static_cast<unsigned>(indices_[0] + 1)};
};

thread_local Backlog* backlog = nullptr;

// Returns the numbers below `count`, in another order on each call.
std::vector<std::int64_t> shuffled(std::int64_t count) {
  static std::mt19937 engine(19);
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), engine);
  return order;
}

// Holds what a capture has recorded. Like a CUDA graph, it owns the memory that was allocated
// meanwhile.
struct Recording {
  std::vector<std::function<void()>> steps;
  std::vector<std::shared_ptr<void>> allocations;
};

Recording* recording = nullptr;

std::atomic<const char*> failed_assertion = nullptr;

// As CUB does, this refuses a workspace that is too small and leaves nothing intact in it.
void use_workspace(std::span<std::byte> workspace, std::int64_t needed) {
  if (std::ssize(workspace) < needed) throw std::logic_error("the workspace is too small");
  enqueue([=] { std::fill(workspace.begin(), workspace.end(), std::byte{0xA5}); });
}

}  // namespace

void barrier() { block_barrier->wait(); }

void fail_on_device(const char* message) { failed_assertion = message; }

void require_alignment(const void* address, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(address) % alignment == 0) return;
  std::fprintf(stderr, "misaligned access of %zu bytes at %p\n", alignment, address);
  std::abort();
}

void give_way() {
  if (backlog != nullptr) backlog->give_way();
}

// Each launch shuffles the blocks and their threads, so a kernel that relies on an order fails.
void run_grid(std::int64_t blocks, bool cooperative, FunctionRef<void(Thread)> body) {
  const std::vector<std::int64_t> order = shuffled(blocks);
  if (cooperative) {
    static Team team(kThreads);
    Barrier meeting(kThreads);
    team.run([&](int member) {
      block_barrier = &meeting;
      for (const std::int64_t block : order) body({block, member});
    });
    return;
  }
  constexpr int kMembers = 3;
  static Team team(kMembers);
  const std::vector<std::int64_t> indices = shuffled(kThreads);
  team.run([&](int member) {
    Backlog own(order, indices, member, kMembers, body);
    backlog = &own;
    while (own.run_next()) {
    }
    backlog = nullptr;
  });
}

void enqueue(std::function<void()> step) {
  if (recording == nullptr) return step();
  recording->steps.push_back(std::move(step));
}

std::shared_ptr<void> allocate(const Queue& /*queue*/, std::int64_t bytes) {
  std::shared_ptr<void> memory = test::device_memory(round_up(bytes, 16), false);
  if (recording != nullptr && bytes > 0) recording->allocations.push_back(memory);
  return memory;
}

std::int64_t sort_workspace_bytes(const Queue& /*queue*/, int count, int /*key_bits*/) {
  return count;
}

std::int64_t sum_workspace_bytes(const Queue& /*queue*/, std::int64_t count) { return count / 8; }

// Like CUB's, it looks at no other bits of the keys, and leaves only its result intact. That lies
// in `spare` after an odd number of 8-bit passes, and otherwise in `pairs`.
Pairs sort_pairs(const Queue& queue, std::span<std::byte> workspace, Pairs pairs, Pairs spare,
                 int count, int key_bits) {
  const Pairs result = ceil_div(key_bits, 8) % 2 == 1 ? spare : pairs;
  use_workspace(workspace, sort_workspace_bytes(queue, count, key_bits));
  enqueue([=] {
    std::vector<std::pair<std::uint64_t, std::uint32_t>> all(count);
    for (int i = 0; i < count; ++i) {
      all[i] = {std::exchange(pairs.keys[i], 0), std::exchange(pairs.values[i], 0)};
      spare.keys[i] = spare.values[i] = 0;
    }
    std::stable_sort(all.begin(), all.end(), [&](const auto& a, const auto& b) {
      return a.first << (64 - key_bits) < b.first << (64 - key_bits);
    });
    for (int i = 0; i < count; ++i) std::tie(result.keys[i], result.values[i]) = all[i];
  });
  return result;
}

void running_sum(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* values,
                 std::int64_t count) {
  use_workspace(workspace, sum_workspace_bytes(queue, count));
  enqueue([=] { std::partial_sum(values, values + count, values); });
}

void fill_bytes(const Queue& /*queue*/, void* to, int value, std::int64_t bytes) {
  if (bytes > 0) enqueue([=] { std::memset(to, value, bytes); });
}

bool is_capturing(const Queue& /*queue*/) { return recording != nullptr; }

void copy_to_host(const Queue& /*queue*/, void* to, const void* from, std::int64_t bytes) {
  test::copy_bytes(to, from, bytes);
}

}  // namespace lanewise::detail::gpu

namespace lanewise::test {

std::shared_ptr<void> device_memory(std::int64_t bytes, bool guard_start) {
  const auto buffer = std::make_shared<GuardedBuffer>(bytes, guard_start ? Edge::start : Edge::end);
  std::memset(buffer->data(), 0xA5, bytes);
  return {buffer, buffer->data()};
}

void copy_bytes(void* to, const void* from, std::int64_t bytes) {
  if (detail::gpu::recording != nullptr) throw std::logic_error("waited during a capture");
  if (const char* const message = detail::gpu::failed_assertion.exchange(nullptr)) {
    throw std::runtime_error(std::string("device-side assert triggered: ") + message);
  }
  if (bytes > 0) std::memcpy(to, from, bytes);
}

bool survives_assertions() { return true; }

Context device_context() { return {}; }

Graph capture(const std::function<void()>& calls) {
  const auto recorded = std::make_shared<detail::gpu::Recording>();
  detail::gpu::recording = recorded.get();
  {
    const std::shared_ptr<void> end(nullptr, [](void*) { detail::gpu::recording = nullptr; });
    calls();
  }
  return {std::ssize(recorded->steps), std::ssize(recorded->allocations), [recorded] {
            for (const auto& step : recorded->steps) step();
          }};
}

}  // namespace lanewise::test
