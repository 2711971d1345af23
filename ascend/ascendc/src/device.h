#pragma once

// A Device holds the state that the blocks of one launch share.

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "global_memory.h"

namespace lanewise::ascendc::detail {

class Device {
 public:
  Device(const Options& settings, std::int64_t block_count, std::uint64_t key)
      : options(settings), blocks(block_count), tiling_key(key), lowest_ended_(block_count) {}

  // Waits until the first `parties` blocks have all come to the same kind of barrier.
  void synchronise(Log& log, std::int64_t parties, bool in_software);
  // These are IBSet and IBWait. Each wait takes one signal.
  void send(Log& log, std::int64_t block, std::int64_t event);
  void receive(Log& log, std::int64_t block, std::int64_t event);
  void end_block(std::int64_t index);
  // This is called when a block fails. The others then stop at their next barrier or access to
  // global memory.
  void stop();
  bool stopped() const { return stopped_; }

  const Options options;
  const std::int64_t blocks;
  const std::uint64_t tiling_key;
  GlobalMemory memory;

 private:
  struct Barrier {
    std::int64_t waiting = 0;
    std::int64_t passed = 0;
  };

  void check_all_run(Log& log) const;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> stopped_{false};
  // The key is the number of parties, and whether the barrier is in software.
  std::map<std::pair<std::int64_t, bool>, Barrier> barriers_;
  struct Mailbox {
    std::deque<Log::Signal> signals;
    std::int64_t sent = 0;
    std::int64_t waiting = 0;
  };
  std::map<std::pair<std::int64_t, std::int64_t>, Mailbox> mailboxes_;  // By block and event.
  std::int64_t idle_ = 0;  // This counts the blocks that wait or have ended.
  std::int64_t lowest_ended_;
};

}  // namespace lanewise::ascendc::detail
