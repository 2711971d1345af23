#include "device.h"

#include <algorithm>

namespace lanewise::ascendc::detail {

void Device::synchronise(Log& log, std::int64_t parties) {
  if (blocks > options.cores) {
    log.fail(Check::hang, "it would wait for ever, because ", blocks,
             " blocks cannot run at once on ", options.cores, " cores");
  }
  std::unique_lock lock(mutex_);
  const std::int64_t passed = barriers_passed_;
  if (++waiting_ == parties) {
    waiting_ = 0;
    ++barriers_passed_;
    memory.pass_barrier();
    changed_.notify_all();
  }
  changed_.wait(lock,
                [&] { return barriers_passed_ != passed || stopped_ || lowest_ended_ < parties; });
  if (barriers_passed_ != passed) return;
  if (stopped_) throw Stop{};
  log.fail(Check::hang, "it would wait for ever, because core ", lowest_ended_,
           " ended without coming here");
}

void Device::end_block(std::int64_t index) {
  const std::lock_guard lock(mutex_);
  lowest_ended_ = std::min(lowest_ended_, index);
  changed_.notify_all();
}

void Device::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace lanewise::ascendc::detail
