#include "core/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <new>

#include "core/check.h"
#include "core/machine.h"
#include "core/once.h"
#include "lanewise/tensor.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace lanewise {
namespace detail {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;
constexpr std::int64_t kLargestPage = 64 << 10;      // AArch64 has ordinary pages up to this size.
constexpr std::int64_t kSmallestPooled = 128 << 10;  // From here on, malloc maps fresh pages.
constexpr std::int64_t kSmallestTight = 1'000'000;
constexpr std::int64_t kMostIdle = std::int64_t{1} << 30;

class AllocationError : public std::bad_alloc {
 public:
  explicit AllocationError(std::int64_t bytes) {
    std::snprintf(message_.data(), message_.size(), "lanewise: cannot allocate %lld bytes",
                  static_cast<long long>(bytes));
  }
  const char* what() const noexcept override { return message_.data(); }

 private:
  std::array<char, 64> message_{};
};

struct Block {
  std::byte* data;
  std::int64_t bytes;
};

// There are four size classes in each doubling, so that results of similar sizes can reuse a block.
// What is left over after a block's whole huge pages lies on ordinary ones.
std::int64_t size_class(std::int64_t bytes) {
  if (bytes > kMostIdle) return round_up(bytes, kHugePage);
  const auto step =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)) / 4);
  return round_up(bytes, std::max(step, kLargestPage));
}

std::byte* map_pages(std::int64_t bytes) {
  const std::int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* mapping =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* data = static_cast<std::byte*>(mapping);
  if (slack == 0) return data;
  const std::int64_t head = -reinterpret_cast<std::intptr_t>(data) & (kHugePage - 1);
  if (head > 0) munmap(data, head);
  munmap(data + head + bytes, slack - head);
  madvise(data + head, bytes, MADV_HUGEPAGE);
  return data + head;
}

// Idle blocks never exceed 1 GiB or an eighth of memory, and idle and live blocks together never
// exceed twice the most that was live at once.
class BlockPool {
 public:
  std::mutex mutex;

  // Each block owns its list node, so that returning it to the pool needs no allocation.
  std::list<Block> take(std::int64_t wanted) {
    const std::int64_t bytes = size_class(wanted);
    // A caller may keep a result for long, so a large one gets at most a quarter more than it
    // needs.
    const std::int64_t most = wanted < kSmallestTight ? bytes + bytes / 2 : wanted + wanted / 4;
    std::list<Block> taken;
    const std::lock_guard lock(mutex);
    auto best = idle_.end();
    for (auto block = idle_.begin(); block != idle_.end(); ++block) {
      if (block->bytes < bytes || block->bytes > most) continue;
      if (best == idle_.end() || block->bytes < best->bytes) best = block;
      if (block->bytes == bytes) break;
    }
    if (best != idle_.end()) {
      idle_bytes_ -= best->bytes;
      taken.splice(taken.end(), idle_, best);
    } else {
      Block& block = taken.emplace_back(Block{nullptr, bytes});
      trim(2 * std::max(most_live_bytes_, live_bytes_ + bytes) - live_bytes_ - bytes);
      block.data = map_pages(bytes);
      if (block.data == nullptr && trim(0) > 0) block.data = map_pages(bytes);
      if (block.data == nullptr) throw AllocationError(wanted);
    }
    live_bytes_ += taken.front().bytes;
    most_live_bytes_ = std::max(most_live_bytes_, live_bytes_);
    return taken;
  }

  void give_back(std::list<Block>& taken) noexcept {
    const std::int64_t bytes = taken.front().bytes;
    const std::lock_guard lock(mutex);
    live_bytes_ -= bytes;
    idle_bytes_ += bytes;
    // The oldest idle blocks are freed first. A block that is too large to keep evicts no other.
    idle_.splice(bytes > most_idle_bytes_ ? idle_.end() : idle_.begin(), taken);
    trim(most_idle_bytes_);
  }

  std::int64_t release() {
    const std::lock_guard lock(mutex);
    most_live_bytes_ = live_bytes_;
    return trim(0);
  }

 private:
  std::int64_t trim(std::int64_t limit) noexcept {
    const std::int64_t before = idle_bytes_;
    while (idle_bytes_ > limit) {
      const Block block = idle_.back();
      idle_.pop_back();
      idle_bytes_ -= block.bytes;
      ASAN_UNPOISON_MEMORY_REGION(block.data, block.bytes);
      munmap(block.data, block.bytes);
    }
    return before - idle_bytes_;
  }

  std::list<Block> idle_;  // Most recently used first.
  std::int64_t idle_bytes_ = 0;
  std::int64_t live_bytes_ = 0;
  std::int64_t most_live_bytes_ = 0;
  std::int64_t most_idle_bytes_ = std::min(kMostIdle, usable_memory() / 8);
};

constinit Once<BlockPool> block_pool;

BlockPool& pool() {
  return block_pool.get([] { return BlockPool(); });
}

[[gnu::constructor]] void hold_pool_across_fork() {
  const auto unlock = [] { pool().mutex.unlock(); };
  pthread_atfork([] { pool().mutex.lock(); }, unlock, unlock);
}

class Lease {
 public:
  explicit Lease(std::int64_t bytes) : block_(pool().take(bytes)) {
    ASAN_POISON_MEMORY_REGION(data(), block_.front().bytes);
    ASAN_UNPOISON_MEMORY_REGION(data(), bytes);
  }
  ~Lease() {
    ASAN_POISON_MEMORY_REGION(data(), block_.front().bytes);
    pool().give_back(block_);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  void* data() const { return block_.front().data; }

 private:
  std::list<Block> block_;
};

}  // namespace

std::shared_ptr<void> allocate(std::int64_t bytes) {
  if (bytes < 0 || bytes > kMaxBytes) throw AllocationError(bytes);
  if (bytes >= kSmallestPooled) {
    const auto lease = std::make_shared<Lease>(bytes);
    return {lease, lease->data()};
  }
  // Aligning by hand is several times faster than aligned_alloc.
  auto* start = static_cast<std::byte*>(std::malloc(bytes + kCacheLine - 1));
  if (start == nullptr) throw AllocationError(bytes);
  return {start + bytes_to_line_start(start), [start](void* /*aligned*/) { std::free(start); }};
}

}  // namespace detail

std::size_t release_memory() { return detail::pool().release(); }

}  // namespace lanewise
