#pragma once

// Order checks that a core's four pipes are synchronised. Calls run here one after another, but on
// an NPU the pipes run at once, so two accesses to the same bytes need something between them.
//
// Each call gets the next tick of a counter. A pipe's clock holds, for each pipe, the tick up to
// which that pipe's calls have ended before its own next call starts. A flag carries the clock of
// the pipe that sets it to the pipe that waits.

#include <array>
#include <cstdint>
#include <map>

#include "lanewise/ascendc/events.h"
#include "log.h"

namespace lanewise::ascendc::detail {

constexpr int kPipes = PIPE_ALL;
using Clock = std::array<std::int64_t, kPipes>;

enum class Space : std::uint8_t { unified, global };
enum class Use : std::uint8_t { read, write, atomic };

class Order {
 public:
  Order(Log& log, bool auto_sync) : log_(log), auto_sync_(auto_sync) {}

  // Starts a call on this pipe. The accesses of a call on PIPE_ALL are not checked.
  void begin(pipe_t pipe) {
    pipe_ = pipe;
    ++now_;
  }
  bool only_copies_clash() const { return auto_sync_ && pipe_ == PIPE_V; }
  Clock signal(pipe_t from) const;
  void wait(pipe_t pipe, const Clock& signal);
  void barrier(pipe_t pipe);

  // Checks the current call's access to [begin, end), and remembers it. A mistake is an error, but
  // does not stop the block, so one launch shows every missing flag. For a write to global memory,
  // `before` and `after` are the bytes, since writes of the same value need no order.
  void access(Space space, Use use, const char* name, std::int64_t begin, std::int64_t end,
              const std::uint8_t* before = nullptr, const std::uint8_t* after = nullptr) {
    const Span& quiet = quiet_[use == Use::read ? 0 : 1];
    if (pipe_ != PIPE_S || space != Space::unified || begin < quiet.begin || end > quiet.end)
      check(space, use, name, begin, end, before, after);
  }

 private:
  struct Record {
    std::int64_t end;
    std::int64_t tick;
    Use use;
    const char* call;
    Site site;
  };
  struct Span {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };
  using Records = std::map<std::int64_t, Record>;  // The ranges are disjoint.

  // Returns the tick up to which the calls of `other` end before the next call of `pipe`.
  std::int64_t known(int pipe, int other) const;
  void check(Space space, Use use, const char* name, std::int64_t begin, std::int64_t end,
             const std::uint8_t* before, const std::uint8_t* after);
  void order_after(int other, const Record& record, Use use, const char* name);
  void remember(Records& records, std::int64_t begin, const Record& record);
  void forget_settled();

  Log& log_;
  const bool auto_sync_;
  pipe_t pipe_ = PIPE_S;
  std::int64_t now_ = 0;
  Clock clocks_[kPipes] = {};
  Clock latest_ = {};              // This is the tick of each pipe's last access.
  Records records_[2][kPipes][2];  // They are indexed by space, by pipe, and by whether they write.
  std::int64_t until_forgetting_ = 0;
  // A scalar loop mostly stays within bytes that no call in flight uses. These are the last such
  // range of the Unified Buffer that it has read, and the last that it has written.
  Span quiet_[2];
};

}  // namespace lanewise::ascendc::detail
