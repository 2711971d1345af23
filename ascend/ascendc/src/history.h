#pragma once

// A history records which cores have accessed which bytes of one allocation since the last SyncAll.
// Only IBSet and IBWait order cores otherwise, so two conflicting accesses in one history are a
// race, whichever happened first on this machine.

#include <cstdint>
#include <map>

#include "log.h"

namespace lanewise::ascendc::detail {

enum class Write : std::uint8_t { copy, scalar, atomic };

class History {
 public:
  // These check the current step's access to [begin, end), and remember it.
  void read(Log& log, std::int64_t begin, std::int64_t end);
  // `before` holds those bytes as they are, and `after` as they will be.
  void write(Log& log, Write kind, std::int64_t begin, std::int64_t end, const std::uint8_t* before,
             const std::uint8_t* after);

  // The core writes back the lines of its scalar cache that touch [begin, end).
  void clean(std::int64_t core, std::int64_t begin, std::int64_t end);
  void pass_barrier();

 private:
  // Remembers accesses by up to two different cores. That is enough to answer whether any core
  // other than a given one has made an access.
  struct User : Step {
    std::int64_t needs = 0;  // A read needs its bytes up to here. The rest may be rounding.
  };
  struct Users {
    User first;
    User second;

    void add(const User& user);
    // Returns a user that is not ordered before the log's block.
    const User* racing(const Log& log) const;
  };
  // The bytes of a run all have the same users.
  struct Run {
    std::int64_t end;
    Users readers{};
    Users writers{};
    Users atomic_writers{};
  };
  // Describes a line of a scalar cache that SetValue has changed.
  struct Line {
    Step writer;
    bool is_dirty = true;
    bool before_barrier = false;
  };
  using Runs = std::map<std::int64_t, Run>;

  // Splits and adds runs until a sequence of them covers exactly [begin, end), and returns the
  // first of them.
  Runs::iterator cover(std::int64_t begin, std::int64_t end);
  void check_lines(Log& log, Write kind, std::int64_t begin, std::int64_t end);

  Runs runs_;                           // The key is the first byte.
  std::map<std::int64_t, Line> lines_;  // The key is the first byte.
};

}  // namespace lanewise::ascendc::detail
