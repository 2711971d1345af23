#include "core.h"

#include <exception>
#include <stdexcept>

#include "device.h"

namespace lanewise::ascendc::detail {
namespace {

constinit thread_local Core* this_core = nullptr;

}  // namespace

Core::Core(Device& shared, std::int64_t index)
    : device(shared),
      log(index),
      order(log, shared.options.auto_sync),
      ub(log, order, shared.options.ub_bytes) {
  this_core = this;
}

Core::~Core() { this_core = nullptr; }

Core* Core::current() { return this_core; }

Core& Core::enter(const char* call, Site site, pipe_t pipe) {
  if (this_core == nullptr) {
    throw std::logic_error(
        join({Step{call, site},
              " was called outside a launch; use ICPU_RUN_KF or ACLRT_LAUNCH_KERNEL"}));
  }
  this_core->log.begin(call, site);
  this_core->order.begin(pipe);
  return *this_core;
}

GlobalMemory& Core::global_memory() {
  if (device.stopped()) throw Stop{};
  return device.memory;
}

void Core::check_retired_queues() {
  if (std::uncaught_exceptions() > 0) return;  // An error has cut the block short.
  for (QueueState& queue : queues) {
    if (queue.queued.empty() || ub.buffer(queue.first_buffer).state != Buffer::State::retired)
      continue;
    log.begin(queue.queued[0].step.name, queue.queued[0].step.site);
    log.warn(Check::hang, "no DeQue takes the tensor, so its flag can hang the next kernel");
    queue.queued.clear();
  }
}

void Core::check_at_end() {
  ub.retire_buffers();
  check_retired_queues();
  if (atomic.kind != Atomic::none) {
    log.begin(atomic.set_by.name, atomic.set_by.site);
    log.warn(Check::usage, "the kernel ends without SetAtomicNone");
  }
  for (const auto& kind : flags) {
    for (const Flag& flag : kind) {
      log.begin(flag.last.name, flag.last.site);
      if (flag.sets < 0)
        log.fail(Check::hang, "it would wait for ever, because no SetFlag matches it");
      if (flag.sets > 0)
        log.warn(Check::hang, "no WaitFlag matches it, which can hang the next kernel");
    }
  }
}

}  // namespace lanewise::ascendc::detail
