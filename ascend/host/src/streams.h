#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "handles.h"
#include "heap.h"

namespace lanewise::ascend {

struct Stream;

struct Work {
  Uses uses;
  std::function<void()> body;  // It runs without the runtime's lock.
};

// A mark is the position in a stream after its first `tasks` tasks. A mark without a stream is
// always reached.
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
  Report failure;  // This is the first failure that no call has returned yet.
  std::uint64_t failed_task = 0;
};

struct Event {
  Mark mark;
  // The time is valid once the mark is reached.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

// Owns the streams and their threads. Every caller holds `mutex`, which is released while a thread
// waits or runs work.
class Streams {
 public:
  explicit Streams(std::mutex& mutex) : mutex_(mutex) {}

  aclrtStream create(aclrtContext context);
  // Queues the task, and returns the position just after it.
  Mark submit(aclrtStream handle, Task task);
  // Does the work on this thread.
  void run(const Work& work);

  // These return the current end of the queue, for one stream and for every stream.
  Mark end(aclrtStream handle);
  std::vector<Mark> ends();
  // Destroys a stream and returns its end. Its queued work still runs.
  Mark close(aclrtStream handle);
  // Closes the streams of a context, or all streams if `context` is null.
  std::vector<Mark> close_all(aclrtContext context);

  // Waits for all marks, then throws the first failure in the work before them.
  void synchronise(const std::vector<Mark>& marks);

  // Waits for running work to finish. Queued work may refer to objects that are destroyed at exit,
  // so from now on it runs only while a thread is waiting for a stream.
  void pause_for_exit();
  bool exiting() const { return exiting_; }

 private:
  void serve(Stream& stream);

  std::mutex& mutex_;
  std::condition_variable_any changed_;
  bool exiting_ = false;
  int waiters_ = 0;
  int running_tasks_ = 0;
  Handles<std::shared_ptr<Stream>> streams_{"stream"};
};

}  // namespace lanewise::ascend
