#include "log.h"

#include <algorithm>

namespace lanewise::ascendc::detail {
namespace {

bool same_place(const Call& call, const Step& step) {
  return call.line == step.site.line && call.file == step.site.file && call.name == step.name;
}

Call to_call(const Step& step) { return {step.name, step.site.file, step.site.line}; }

void add(Traffic& total, const Traffic& more) {
  total.bytes_read += more.bytes_read;
  total.bytes_written += more.bytes_written;
  total.transfers += more.transfers;
  total.scalar_accesses += more.scalar_accesses;
  total.atomics += more.atomics;
}

}  // namespace

std::string join(std::initializer_list<Words> message) {
  std::string text;
  for (const Words& words : message) {
    if (const Step* step = words.step) {
      text += join({step->name, " at ", step->site.file, ":", step->site.line});
    } else {
      text += words.text != nullptr ? words.text : std::to_string(words.number);
    }
  }
  return text;
}

void Log::record(Check check, bool is_error, std::initializer_list<Words> message) {
  for (const Entry& entry : entries_) {
    if (entry.check == check && entry.is_error == is_error && same_place(entry.step, step_)) return;
  }
  entries_.push_back(
      {step_, check, is_error, join(message), step_.core < 0 ? Stack() : capture_stack()});
}

Log::Signal Log::send_signal() {
  Signal signal = received_;
  signal.resize(std::max<std::size_t>(signal.size(), step_.core + 1));
  signal[step_.core] = ++step_.signals;
  return signal;
}

void Log::receive_signal(const Signal& signal) {
  received_.resize(std::max(received_.size(), signal.size()));
  for (std::size_t i = 0; i < signal.size(); ++i) received_[i] = std::max(received_[i], signal[i]);
}

void Log::check_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high) {
    fail(Check::usage, name, " is ", value, ", expected ", low, " to ", high);
  }
}

Traffic& Log::traffic() {
  for (Counters& counters : counters_) {
    if (same_place(counters.step, step_)) return counters.traffic;
  }
  return counters_.emplace_back(Counters{step_, {}}).traffic;
}

void Log::add_to(Report& report, std::vector<Stack>& stacks) const {
  for (const Entry& entry : entries_) {
    const Finding finding{entry.check, entry.is_error, to_call(entry.step), entry.step.core,
                          entry.message};
    const auto known =
        std::find_if(report.findings.begin(), report.findings.end(), [&](const Finding& other) {
          return other.check == entry.check && other.is_error == entry.is_error &&
                 same_place(other.call, entry.step);
        });
    if (known == report.findings.end()) {
      report.findings.push_back(finding);
      stacks.push_back(entry.stack);
    } else if (finding.core < known->core) {
      *known = finding;
      stacks[known - report.findings.begin()] = entry.stack;
    }
  }
  std::vector<CallTraffic>& calls = report.traffic_by_call;
  for (const Counters& counters : counters_) {
    auto known = std::find_if(calls.begin(), calls.end(), [&](const CallTraffic& other) {
      return same_place(other.call, counters.step);
    });
    if (known == calls.end()) known = calls.insert(known, {to_call(counters.step), {}});
    add(known->traffic, counters.traffic);
    add(report.traffic, counters.traffic);
  }
}

}  // namespace lanewise::ascendc::detail
