#include "order.h"

#include <algorithm>
#include <cstring>

namespace lanewise::ascendc::detail {
namespace {

constexpr const char* kPipeNames[] = {"S", "V", "MTE2", "MTE3"};

const char* verb(Use use) { return use == Use::read ? "reads" : "writes"; }

template <class Records>
auto first_reaching(Records& records, std::int64_t byte) {
  // Accesses mostly move upwards.
  if (records.empty() || records.rbegin()->second.end <= byte) return records.end();
  auto next = records.upper_bound(byte);
  return next != records.begin() && std::prev(next)->second.end > byte ? std::prev(next) : next;
}

}  // namespace

// The scalar unit issues every call, so what it has waited for has ended for all pipes. Its own
// loads and stores are in order only among themselves.
std::int64_t Order::known(int pipe, int other) const {
  if (other == PIPE_S) return pipe == PIPE_S || auto_sync_ ? now_ : clocks_[pipe][PIPE_S];
  if (auto_sync_ && pipe == PIPE_V && other == PIPE_V) return now_;
  return std::max(clocks_[pipe][other], clocks_[PIPE_S][other]);
}

Clock Order::signal(pipe_t from) const {
  Clock clock;
  for (int other = 0; other < kPipes; ++other)
    clock[other] = other == from ? now_ : known(from, other);
  return clock;
}

void Order::wait(pipe_t pipe, const Clock& signal) {
  for (int other = 0; other < kPipes; ++other)
    clocks_[pipe][other] = std::max(clocks_[pipe][other], signal[other]);
}

void Order::barrier(pipe_t pipe) {
  if (pipe != PIPE_ALL) return wait(pipe, signal(pipe));
  for (Clock& clock : clocks_) clock.fill(now_);
}

void Order::check(Space space, Use use, const char* name, std::int64_t begin, std::int64_t end,
                  const std::uint8_t* before, const std::uint8_t* after) {
  if (pipe_ == PIPE_ALL || begin == end) return;
  auto& records = records_[static_cast<int>(space)];
  Span quiet{0, INT64_MAX};
  const Record* clash = nullptr;
  int clash_pipe = 0;
  for (int other = 0; other < kPipes; ++other) {
    if (latest_[other] <= known(pipe_, other)) continue;
    for (int writes = use == Use::read ? 1 : 0; writes < 2; ++writes) {
      const Records& theirs = records[other][writes];
      auto it = first_reaching(theirs, begin);
      if (pipe_ == PIPE_S && it != theirs.begin())
        quiet.begin = std::max(quiet.begin, std::prev(it)->second.end);
      for (; it != theirs.end() && it->first < end; ++it) {
        const Record& record = it->second;
        if (record.tick == now_ || record.tick <= known(pipe_, other)) continue;
        if (use == Use::atomic && record.use == Use::atomic) continue;
        const std::int64_t from = std::max(begin, it->first) - begin;
        const std::int64_t to = std::min(end, record.end) - begin;
        if (after != nullptr && use == Use::write && record.use == Use::write &&
            std::memcmp(before + from, after + from, to - from) == 0) {
          continue;
        }
        if (clash != nullptr && clash->tick > record.tick) continue;
        clash = &record;
        clash_pipe = other;
      }
      if (it != theirs.end()) quiet.end = std::min(quiet.end, it->first);
    }
  }
  // The flag for the latest clash mostly covers the earlier ones too, so it is the one to name.
  if (clash != nullptr) {
    order_after(clash_pipe, *clash, use, name);
    return check(space, use, name, begin, end, before, after);
  }
  if (auto_sync_ && pipe_ == PIPE_S) {
    if (space == Space::unified) quiet_[use == Use::read ? 0 : 1] = quiet;
    return;
  }
  quiet_[0] = quiet_[1] = {};
  latest_[pipe_] = now_;
  remember(records[pipe_][use == Use::read ? 0 : 1], begin,
           {end, now_, use, log_.step().name, log_.step().site});
}

// Adds the flag that the compiler would, or that the kernel should have. One missing flag then
// gives one finding.
void Order::order_after(int other, const Record& record, Use use, const char* name) {
  if (!auto_sync_ || pipe_ != PIPE_S) {
    const Step earlier{record.call, record.site};
    const std::string remedy = other == pipe_
                                   ? join({"PipeBarrier<PIPE_", kPipeNames[other], ">"})
                                   : join({"SetFlag and WaitFlag<HardEvent::", kPipeNames[other],
                                           "_", kPipeNames[pipe_], ">"});
    log_.record(Check::order, true,
                {"it ", verb(use), " bytes of ", name, " that ", earlier, " ", verb(record.use),
                 ", and nothing orders the two; put ", remedy, " between them"});
  }
  Clock clock = signal(static_cast<pipe_t>(other));
  clock[other] = record.tick;
  wait(pipe_, clock);
}

// A later access of a pipe replaces an earlier one, since whatever waits for it waits for both.
void Order::remember(Records& records, std::int64_t begin, const Record& record) {
  auto it = first_reaching(records, begin);
  if (it != records.end() && it->first == begin && it->second.end == record.end) {
    it->second = record;
    return;
  }
  while (it != records.end() && it->first < record.end) {
    if (it->second.end > record.end) records.emplace(record.end, it->second);
    if (it->first < begin) {
      (it++)->second.end = begin;
    } else {
      it = records.erase(it);
    }
  }
  records.emplace_hint(it, begin, record);
  if (--until_forgetting_ < 0) forget_settled();
}

// Drops the accesses that every pipe has waited for, so that memory follows the calls in flight.
void Order::forget_settled() {
  until_forgetting_ = 64;
  for (int other = 0; other < kPipes; ++other) {
    std::int64_t settled = now_ - 1;
    for (int pipe = auto_sync_ ? PIPE_V : PIPE_S; pipe < kPipes; ++pipe)
      settled = std::min(settled, known(pipe, other));
    for (auto& space : records_) {
      for (Records& records : space[other]) {
        std::erase_if(records, [&](const auto& entry) { return entry.second.tick <= settled; });
        until_forgetting_ += std::ssize(records);
      }
    }
  }
}

}  // namespace lanewise::ascendc::detail
