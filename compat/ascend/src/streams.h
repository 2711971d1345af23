#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "heap.h"

namespace lanewise::ascend {

struct Runtime;
struct Stream;

struct Work {
  Uses uses;
  std::function<void()> body;  // Runs without the runtime's lock.
};

// The point in a stream after its first `tasks` tasks. Without a stream, it is always reached.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t tasks = 0;

  bool reached() const;
};

struct Task {
  const char* function;
  Work work;
  Mark after{};  // The task starts once this is reached.
};

struct Stream {
  aclrtContext context = nullptr;
  std::deque<Task> queue;
  std::uint64_t submitted = 0;
  std::uint64_t finished = 0;
  bool has_thread = false;
  bool closed = false;
  Report failure;  // The first that no call has returned yet.
  std::uint64_t failed_task = 0;
};

struct Event {
  Mark mark;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;  // Valid once the mark is reached.
};

// The caller of each of these holds the runtime's lock.

aclrtStream create_stream(Runtime& runtime, aclrtContext context);

// Returns the point after the task.
Mark submit(Runtime& runtime, aclrtStream handle, Task task);

// The present end of every stream.
std::vector<Mark> stream_ends(Runtime& runtime);

// Destroys the streams of a context, or all if it is null, and returns their ends. Their queued
// work still runs.
std::vector<Mark> close_streams(Runtime& runtime, aclrtContext context);

// Waits for all marks without the lock, then throws the first failure that came before one.
void synchronise(Runtime& runtime, const std::vector<Mark>& marks);

}  // namespace lanewise::ascend
