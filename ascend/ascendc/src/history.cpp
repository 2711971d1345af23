#include "history.h"

#include <algorithm>
#include <cstring>

#include "unified_buffer.h"

namespace lanewise::ascendc::detail {
namespace {

constexpr std::int64_t kLineBytes = 64;

std::int64_t line_of(std::int64_t byte) { return byte - byte % kLineBytes; }

void report(Log& log, bool is_error, const char* what, std::int64_t byte, const Step& other,
            const char* how) {
  log.record(Check::race, is_error,
             {"it ", what, " byte ", byte, " of an allocation, and core ", other.core, how, " (",
              other, ")"});
  if (is_error) throw Stop{};
}

}  // namespace

void History::Users::add(const User& user) {
  (first.core < 0 || first.core == user.core ? first : second) = user;
}

const History::User* History::Users::racing(const Log& log) const {
  if (first.core >= 0 && !log.follows(first)) return &first;
  return second.core >= 0 && !log.follows(second) ? &second : nullptr;
}

History::Runs::iterator History::cover(std::int64_t begin, std::int64_t end) {
  // Most accesses meet no earlier one, or repeat one.
  const auto after = runs_.lower_bound(begin);
  if (after != runs_.end() && after->first == begin && after->second.end == end) return after;
  if (begin < end && (after == runs_.end() || after->first >= end) &&
      (after == runs_.begin() || std::prev(after)->second.end <= begin)) {
    return runs_.emplace_hint(after, begin, Run{end});
  }
  for (const std::int64_t at : {begin, end}) {
    auto run = runs_.lower_bound(at);
    if (run == runs_.begin() || (--run)->second.end <= at) continue;
    runs_.emplace(at, run->second);
    run->second.end = at;
  }
  auto run = runs_.lower_bound(begin);
  for (std::int64_t at = begin; at < end; at = (run++)->second.end) {
    const std::int64_t next = run == runs_.end() ? end : std::min(end, run->first);
    if (next > at) run = runs_.emplace_hint(run, at, Run{next});
  }
  return runs_.find(begin);
}

// A race in the last 32 bytes of a read is only a warning, because a copy that is rounded up to
// whole blocks often reads bytes that belong to the next core, and a short read may poll a flag.
void History::read(Log& log, std::int64_t begin, std::int64_t end) {
  const std::int64_t core = log.step().core;
  for (auto it = cover(begin, end); it != runs_.end() && it->first < end; ++it) {
    Run& run = it->second;
    for (const Users* users : {&run.writers, &run.atomic_writers}) {
      if (const Step* other = users->racing(log))
        report(log, it->first < end - kBlockBytes, "reads", it->first, *other,
               " writes it with no SyncAll between");
    }
    run.readers.add({log.step(), end - kBlockBytes});
  }
  for (auto it = lines_.lower_bound(line_of(begin)); it != lines_.end() && it->first < end; ++it) {
    const Line& line = it->second;
    if (line.before_barrier && line.writer.core != core) {
      report(log, false, "reads", std::max(begin, it->first), line.writer,
             " has not written that cache line back with DataCacheCleanAndInvalid");
    }
  }
}

void History::write(Log& log, Write kind, std::int64_t begin, std::int64_t end,
                    const std::uint8_t* before, const std::uint8_t* after) {
  bool only_repeats = true;
  for (auto it = cover(begin, end); it != runs_.end() && it->first < end; ++it) {
    const std::int64_t byte = it->first;
    Run& run = it->second;
    const Step* atomic_writer = run.atomic_writers.racing(log);
    if (atomic_writer != nullptr && kind != Write::atomic)
      report(log, true, "writes", byte, *atomic_writer,
             " updates it atomically with no SyncAll between");
    if (const Step* writer = run.writers.racing(log)) {
      const bool differs =
          kind == Write::atomic ||
          std::memcmp(before + (byte - begin), after + (byte - begin), run.end - byte) != 0;
      report(log, differs, "writes", byte, *writer,
             differs ? " writes it too, without atomics and with no SyncAll between"
                     : " writes the same value to it");
    } else {
      only_repeats = false;
    }
    if (const User* reader = run.readers.racing(log))
      report(log, byte < reader->needs, "writes", byte, *reader,
             " reads it with no SyncAll between");
    (kind == Write::atomic ? run.atomic_writers : run.writers).add({log.step()});
  }
  if (!only_repeats) check_lines(log, kind, begin, end);
}

// A scalar cache writes back a whole line, which undoes what other cores wrote elsewhere in that
// line.
void History::check_lines(Log& log, Write kind, std::int64_t begin, std::int64_t end) {
  const std::int64_t core = log.step().core;
  const auto fail = [&](std::int64_t byte, const Step& other) {
    report(log, true, "writes", byte, other,
           " writes the same 64-byte line, which a scalar cache writes back whole");
  };
  for (auto it = lines_.lower_bound(line_of(begin)); it != lines_.end() && it->first < end; ++it) {
    if (it->second.writer.core != core && (it->second.is_dirty || !log.follows(it->second.writer)))
      fail(std::max(begin, it->first), it->second.writer);
  }
  if (kind != Write::scalar) return;
  for (std::int64_t line = line_of(begin); line < end; line += kLineBytes) {
    for (auto it = cover(line, line + kLineBytes);
         it != runs_.end() && it->first < line + kLineBytes; ++it) {
      for (const Users* users : {&it->second.writers, &it->second.atomic_writers}) {
        if (const Step* other = users->racing(log)) fail(begin, *other);
      }
    }
    lines_[line] = {log.step()};
  }
}

void History::clean(std::int64_t core, std::int64_t begin, std::int64_t end) {
  for (auto it = lines_.lower_bound(line_of(begin)); it != lines_.end() && it->first < end; ++it) {
    if (it->second.writer.core == core) it->second.is_dirty = false;
  }
}

void History::pass_barrier() {
  runs_.clear();
  std::erase_if(lines_, [](const auto& entry) { return !entry.second.is_dirty; });
  for (auto& [byte, line] : lines_) line.before_barrier = true;
}

}  // namespace lanewise::ascendc::detail
