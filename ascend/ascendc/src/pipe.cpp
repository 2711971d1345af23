// This file implements the pipe, its queues, and the flags between a core's units.

#include "core.h"

namespace lanewise::ascendc::detail {
namespace {

using AscendC::HardEvent;
using AscendC::TPosition;
using State = Buffer::State;

// Each queue buffer in use takes one of the position's event ids.
constexpr int kMostBuffersInUse = Core::kEventIds;

bool is_live(Core& core, const QueueState& queue) {
  return core.ub.buffer(queue.first_buffer).state != State::retired;
}

QueueState& find_queue(Core& core, int id) {
  if (id < 0 || id >= std::ssize(core.queues))
    core.log.fail(Check::usage, "InitBuffer was not called for this queue or TBuf");
  if (!is_live(core, core.queues[id]))
    core.log.fail(Check::usage, "its pipe was reset or destroyed after InitBuffer");
  return core.queues[id];
}

Local whole(Core& core, int number) {
  const Buffer& buffer = core.ub.buffer(number);
  return {.buffer = number, .offset = buffer.begin, .bytes = buffer.end - buffer.begin};
}

Buffer& held_buffer(Core& core, const QueueState& queue, const Local& tensor) {
  if (tensor.buffer < queue.first_buffer || tensor.buffer >= queue.first_buffer + queue.buffers) {
    core.log.fail(Check::usage, "the tensor did not come from this queue");
  }
  Buffer& buffer = core.ub.buffer(tensor.buffer);
  if (buffer.state == State::free) core.log.fail(Check::usage, "the tensor was already freed");
  if (buffer.state == State::queued)
    core.log.fail(Check::usage, "the tensor is still in the queue");
  return buffer;
}

int buffers_in_use(Core& core, TPosition position) {
  int count = 0;
  for (const QueueState& queue : core.queues) {
    for (int i = 0; i < queue.buffers && queue.position == position; ++i) {
      const State state = core.ub.buffer(queue.first_buffer + i).state;
      if (state == State::held || state == State::queued) ++count;
    }
  }
  return count;
}

Region& find_pool(Core& core, int id) {
  if (id < 0 || id >= std::ssize(core.pools))
    core.log.fail(Check::usage, "InitBufPool was not called for this pool");
  return core.pools[id];
}

// Returns the whole Unified Buffer for the pipe itself.
Region& find_region(Core& core, const Pool* pool) {
  if (core.pipe == nullptr) core.log.fail(Check::usage, "the pipe was destroyed");
  return pool == nullptr ? core.ub.whole() : find_pool(core, pool->id);
}

pipe_t setter(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) / 4); }
pipe_t waiter(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) % 4); }

Flag& find_flag(Core& core, HardEvent event, int id) {
  core.log.check_range("the event id", id, 0, Core::kEventIds - 1);
  return core.flags[static_cast<int>(event)][id];
}

}  // namespace

void open_pipe(AscendC::TPipe* pipe, Site site) {
  Core& core = Core::enter("TPipe", site);
  if (core.pipe != nullptr)
    core.log.fail(Check::usage, "another TPipe is alive; call its Destroy first");
  core.pipe = pipe;
}

void close_pipe(AscendC::TPipe* pipe) noexcept {
  Core* core = Core::current();
  if (core == nullptr || core->pipe != pipe) return;
  core->pipe = nullptr;
  core->pools.clear();
  core->ub.retire_buffers();
  core->check_retired_queues();
  core->order.barrier(PIPE_ALL);
  for (auto& kind : core->flags) {
    for (Flag& flag : kind) flag.reserved = false;
  }
}

AscendC::TPipe* current_pipe(Site site) {
  Core& core = Core::enter("GetTPipePtr", site);
  if (core.pipe == nullptr) core.log.fail(Check::usage, "no TPipe is alive");
  return core.pipe;
}

void init_pool(Pool& pool, const Pool* parent, std::int64_t bytes, const Pool* shared, Site site) {
  Core& core = Core::enter("InitBufPool", site);
  Region rest = shared != nullptr
                    ? Region{find_pool(core, shared->id).begin, find_pool(core, shared->id).end}
                    : Region{};
  const std::int64_t begin =
      core.ub.take(shared != nullptr ? rest : find_region(core, parent), bytes);
  pool.id = static_cast<int>(core.pools.size());
  core.pools.push_back({begin, begin + round_up(bytes, kBlockBytes)});
}

void reset_pool(const Pool& pool, Site site) {
  Core& core = Core::enter("Reset", site);
  core.ub.retire_buffers(find_pool(core, pool.id));
  core.check_retired_queues();
  core.order.barrier(PIPE_ALL);
}

void Queue::init(const Pool* pool, std::int64_t buffers, std::int64_t bytes, bool is_tbuf,
                 Site site) {
  Core& core = Core::enter("InitBuffer", site);
  Region& region = find_region(core, pool);
  if (position_ == TPosition::GM || position_ > TPosition::VECCALC) {
    core.log.fail(Check::unsupported,
                  "there is no cube unit, so the position must be VECIN, VECOUT or VECCALC");
  }
  core.log.check_range("the number of buffers", buffers, 1, UINT8_MAX);
  const State state = is_tbuf ? State::tbuf : State::free;
  const int first = core.ub.add_buffer(region, bytes, state);
  for (int i = 1; i < buffers; ++i) core.ub.add_buffer(region, bytes, state);
  id_ = static_cast<int>(core.queues.size());
  core.queues.push_back({position_, is_tbuf, first, static_cast<int>(buffers)});
  core.queues.back().freed.resize(buffers);
}

Local Queue::allocate(Site site) {
  Core& core = Core::enter("AllocTensor", site);
  QueueState& queue = find_queue(core, id_);
  if (queue.is_tbuf) {
    core.log.warn(Check::usage, "this is a TBuf; use Get");
    return whole(core, queue.first_buffer);
  }
  if (position_ != TPosition::VECCALC && buffers_in_use(core, position_) == kMostBuffersInUse) {
    core.log.fail(Check::capacity, "at most ", kMostBuffersInUse,
                  " queue buffers can be in use at one position");
  }
  for (int tried = 0; tried < queue.buffers; ++tried) {
    const int number = queue.first_buffer + queue.next;
    queue.next = (queue.next + 1) % queue.buffers;
    Buffer& buffer = core.ub.buffer(number);
    if (buffer.state != State::free) continue;
    buffer.state = State::held;
    core.ub.mark_unwritten(buffer.begin, buffer.end);
    core.order.wait(route_.from, queue.freed[number - queue.first_buffer]);
    return whole(core, number);
  }
  core.log.fail(Check::hang, "it would wait for ever, because the queue's ", queue.buffers,
                " buffers are all in use; is a FreeTensor missing?");
}

bool Queue::push(const Local& tensor, Route route, Site site) {
  Core& core = Core::enter("EnQue", site);
  QueueState& queue = find_queue(core, id_);
  Buffer& buffer = held_buffer(core, queue, tensor);
  if (depth_ > 0 && std::ssize(queue.queued) == depth_) {
    core.log.warn(Check::hang, "the queue is full at its depth of ", depth_,
                  ", so the tensor is not queued");
    return false;
  }
  if (!queue.is_tbuf) buffer.state = State::queued;
  queue.queued.push_back(
      {whole(core, tensor.buffer), route.to, core.order.signal(route.from), core.log.step()});
  return true;
}

Local Queue::pop(Site site) {
  Core& core = Core::enter("DeQue", site);
  QueueState& queue = find_queue(core, id_);
  if (queue.queued.empty())
    core.log.fail(Check::hang,
                  "it would wait for ever, because the queue is empty; is an EnQue missing?");
  const Local tensor = queue.queued.front().tensor;
  core.order.wait(queue.queued.front().waiter, queue.queued.front().signal);
  queue.queued.erase(queue.queued.begin());
  if (!queue.is_tbuf) core.ub.buffer(tensor.buffer).state = State::held;
  return tensor;
}

void Queue::release(const Local& tensor, Site site) {
  Core& core = Core::enter("FreeTensor", site);
  QueueState& queue = find_queue(core, id_);
  Buffer& buffer = held_buffer(core, queue, tensor);
  queue.freed[tensor.buffer - queue.first_buffer] = core.order.signal(route_.to);
  if (!queue.is_tbuf) buffer.state = State::free;
}

std::int32_t Queue::GetTensorCountInQue(Site site) const {
  return static_cast<std::int32_t>(
      find_queue(Core::enter("GetTensorCountInQue", site), id_).queued.size());
}

Local Queue::part(std::int64_t offset, std::int64_t bytes, Site site) const {
  Core& core = Core::enter("Get", site);
  Local tensor = whole(core, find_queue(core, id_).first_buffer);
  if (bytes < 0) return tensor;
  if (offset % kBlockBytes != 0)
    core.log.fail(Check::alignment, "the offset is ", offset, " bytes, which is no multiple of 32");
  if (offset + bytes > tensor.bytes)
    core.log.warn(Check::bounds, "it asks for bytes ", offset, " to ", offset + bytes,
                  " of a buffer of ", tensor.bytes);
  tensor.offset += offset;
  tensor.bytes = bytes;
  return tensor;
}

void set_flag(HardEvent event, int id, Site site) {
  Core& core = Core::enter("SetFlag", site);
  Flag& flag = find_flag(core, event, id);
  const Clock signal = core.order.signal(setter(event));
  if (++flag.sets <= 0) return core.order.wait(waiter(event), signal);
  flag.last = core.log.step();
  flag.signals.push_back(signal);
}

// The scalar unit issues every instruction, so it hangs if it waits for a flag that is not yet set.
// If another pipe waits, a later SetFlag can still release it.
void wait_flag(HardEvent event, int id, Site site) {
  Core& core = Core::enter("WaitFlag", site);
  Flag& flag = find_flag(core, event, id);
  if (--flag.sets >= 0) {
    core.order.wait(waiter(event), flag.signals.front());
    flag.signals.erase(flag.signals.begin());
    return;
  }
  flag.last = core.log.step();
  if (waiter(event) == PIPE_S)
    core.log.fail(Check::hang, "it would wait for ever, because no SetFlag comes before it");
}

HardEvent event_between(pipe_t from, pipe_t to, Site site) {
  if (from == PIPE_ALL || to == PIPE_ALL)
    Core::enter("set_flag or wait_flag", site)
        .log.fail(Check::usage, "a flag joins two single pipes");
  return static_cast<HardEvent>(4 * from + to);
}

void pipe_barrier(pipe_t pipe, Site site) {
  Core& core = Core::enter("PipeBarrier", site);
  if (pipe == PIPE_S) core.log.fail(Check::unsupported, "a barrier on PIPE_S is a hardware error");
  core.order.barrier(pipe);
}

AscendC::TEventID find_event_id(HardEvent event, bool reserve, Site site) {
  Core& core = Core::enter(reserve ? "AllocEventID" : "FetchEventID", site);
  for (AscendC::TEventID id = 0; id < Core::kEventIds; ++id) {
    Flag& flag = find_flag(core, event, id);
    if (flag.reserved) continue;
    flag.reserved = reserve;
    return id;
  }
  core.log.fail(Check::capacity, "all ", Core::kEventIds, " ids of this event are in use");
}

void release_event_id(HardEvent event, int id, Site site) {
  find_flag(Core::enter("ReleaseEventID", site), event, id).reserved = false;
}

}  // namespace lanewise::ascendc::detail
