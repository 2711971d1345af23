#pragma once

// A log records one block's current call, its findings and its traffic.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "callers.h"
#include "lanewise/ascendc.h"

namespace lanewise::ascendc::detail {

// A step is a call that a block made.
struct Step {
  const char* name = "";
  Site site{"", 0};
  std::int32_t core = -1;
  std::int32_t signals = 0;  // The block had called IBSet this many times.
};

// Returns whether two steps are the same call on the same source line, on any core.
inline bool same_place(const Step& a, const Step& b) {
  return a.site.line == b.site.line && a.site.file == b.site.file && a.name == b.name;
}

// A piece of a message is text, a number, or a step as "DataCopy at file:line".
struct Words {
  Words(const char* characters) : text(characters) {}
  Words(const std::string& characters) : text(characters.c_str()) {}
  Words(std::int64_t value) : number(value) {}
  Words(const Step& call) : step(&call) {}

  const char* text = nullptr;
  const Step* step = nullptr;
  std::int64_t number = 0;
};

std::string join(std::initializer_list<Words> message);

// This is thrown to unwind a block that cannot continue. It does not derive from std::exception, so
// that a kernel does not catch it.
struct Stop {};

class Log {
 public:
  explicit Log(std::int64_t core) { step_.core = static_cast<std::int32_t>(core); }

  void begin(const char* name, Site site) {
    step_.name = name;
    step_.site = site;
  }
  const Step& step() const { return step_; }

  // IBSet and IBWait order one block after another. A signal holds, for each block, how many of its
  // calls of IBSet come before it.
  using Signal = std::vector<std::int32_t>;
  Signal send_signal();
  void receive_signal(const Signal& signal);
  // Returns whether the step is this block's own, or comes before a signal that it has received.
  bool follows(const Step& step) const {
    return step.core == step_.core ||
           (step.core < std::ssize(received_) && step.signals < received_[step.core]);
  }

  // These record a finding for the current step. An error also stops the block.
  template <class... Parts>
  [[noreturn]] void fail(Check check, const Parts&... parts) {
    record(check, true, {Words(parts)...});
    throw Stop{};
  }
  template <class... Parts>
  void warn(Check check, const Parts&... parts) {
    record(check, false, {Words(parts)...});
  }
  void record(Check check, bool is_error, std::initializer_list<Words> message);
  // Fails unless low <= value <= high.
  void check_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high);

  // Returns the traffic counters of the current step.
  Traffic& traffic();

  // Adds the findings and the traffic to those of other blocks. `stacks` has one for each finding.
  void add_to(Report& report, std::vector<Stack>& stacks) const;

 private:
  struct Entry {
    Step step;
    Check check;
    bool is_error;
    std::string message;
    Stack stack;
  };
  struct Counters {
    Step step;
    Traffic traffic;
  };

  Step step_;
  Signal received_;
  std::vector<Entry> entries_;
  std::vector<Counters> counters_;
};

}  // namespace lanewise::ascendc::detail
