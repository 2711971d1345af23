#include "device.h"

#include <algorithm>

namespace lanewise::ascendc::detail {

void Device::check_all_run(Log& log) const {
  if (blocks > options.cores) {
    log.fail(Check::hang, "it would wait for ever, because ", blocks,
             " blocks cannot run at once on ", options.cores, " cores");
  }
}

void Device::synchronise(Log& log, std::int64_t parties, bool in_software) {
  check_all_run(log);
  std::unique_lock lock(mutex_);
  Barrier& barrier = barriers_[{parties, in_software}];
  const std::int64_t passed = barrier.passed;
  ++idle_;
  if (++barrier.waiting == parties) {
    barrier = {.passed = passed + 1};
    idle_ -= parties;
    memory.pass_barrier();
    changed_.notify_all();
  }
  changed_.wait(lock, [&] {
    return barrier.passed != passed || stopped_ || lowest_ended_ < parties || idle_ == blocks;
  });
  if (barrier.passed != passed) return;
  if (stopped_) throw Stop{};
  if (lowest_ended_ < parties) {
    log.fail(Check::hang, "it would wait for ever, because core ", lowest_ended_,
             " ended without coming here");
  }
  log.fail(Check::hang,
           "it would wait for ever, because other cores wait at another form of SyncAll, or at one "
           "for another number of cores");
}

void Device::send(Log& log, std::int64_t block, std::int64_t event) {
  const std::lock_guard lock(mutex_);
  Mailbox& mailbox = mailboxes_[{block, event}];
  mailbox.signals.push_back(log.send_signal());
  ++mailbox.sent;
  idle_ -= std::exchange(mailbox.waiting, 0);
  changed_.notify_all();
}

void Device::receive(Log& log, std::int64_t block, std::int64_t event) {
  check_all_run(log);
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = mailboxes_[{block, event}];
  while (mailbox.signals.empty()) {
    if (stopped_) throw Stop{};
    const std::int64_t sent = mailbox.sent;
    ++mailbox.waiting;
    ++idle_;
    changed_.wait(lock, [&] { return mailbox.sent != sent || stopped_ || idle_ == blocks; });
    if (mailbox.sent == sent && !stopped_)
      log.fail(Check::hang, "it would wait for ever, because no IBSet of core ", block,
               " matches it");
  }
  log.receive_signal(mailbox.signals.front());
  mailbox.signals.pop_front();
}

void Device::end_block(std::int64_t index) {
  const std::lock_guard lock(mutex_);
  lowest_ended_ = std::min(lowest_ended_, index);
  ++idle_;
  changed_.notify_all();
}

void Device::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace lanewise::ascendc::detail
