#pragma once

#include <mutex>
#include <string_view>

#include "descriptors.h"
#include "handles.h"
#include "heap.h"
#include "streams.h"

namespace lanewise::ascend {

// Holds the work that an aclnn GetWorkspaceSize call prepares, and the function that may launch it.
struct Executor {
  std::string_view function;
  Work work;
};

// Holds all of the library's state. One mutex guards it, and is released while a thread waits or
// runs work.
struct Runtime {
  // The instance is never destroyed, so that destructors may use it during exit. A forked child
  // gets a new one.
  static Runtime& instance();

  void check_initialised() const;
  void check_device_open();
  // Returns this thread's context, or the default context if it has none.
  aclrtContext current_context();
  // Returns `stream`, or the current context's default stream if it is null.
  aclrtStream resolve(aclrtStream stream);
  // Queues the task, and returns the position just after it.
  Mark submit(aclrtStream stream, Task task);

  // This is the context that the thread chose last. It may since have been destroyed.
  static inline constinit thread_local aclrtContext thread_context = nullptr;

  std::mutex mutex;
  bool initialised = false;
  std::int64_t device_users = 0;
  aclrtContext default_context = nullptr;

  Heap heap;
  Handles<aclrtStream> contexts{"context"};  // Maps a context to its default stream.
  Streams streams{mutex};
  Handles<Event> events{"event"};
  Handles<Descriptor> tensors{"tensor"};
  Handles<Number> scalars{"scalar"};
  Handles<std::vector<const aclTensor*>> lists{"tensor list"};
  Handles<Executor> executors{"executor (each runs once)"};
};

// Every public function goes through this one. It runs `body(runtime)` under the lock, and converts
// an exception to a status.
template <Codes kCodes = Codes::acl, class Body>
int enter(const char* function, const Body& body) noexcept {
  try {
    Runtime& runtime = Runtime::instance();
    const std::lock_guard lock(runtime.mutex);
    body(runtime);
    return ACL_SUCCESS;
  } catch (const std::exception&) {
    return publish(report_exception(function), kCodes);
  }
}

// Implements a public function that queues work. `prepare(runtime)` returns that Work.
template <Codes kCodes = Codes::acl, class Prepare>
int enqueue(const char* function, aclrtStream stream, const Prepare& prepare) noexcept {
  return enter<kCodes>(function, [&](Runtime& runtime) {
    runtime.submit(stream, {function, prepare(runtime)});
  });
}

}  // namespace lanewise::ascend
