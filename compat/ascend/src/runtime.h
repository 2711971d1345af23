#pragma once

#include <condition_variable>
#include <mutex>
#include <string_view>

#include "descriptors.h"
#include "handles.h"
#include "heap.h"
#include "streams.h"

namespace lanewise::ascend {

// What the first call of an aclnn pair leaves for the second.
struct Executor {
  std::string_view function;
  Work work;
};

// All state of the library. One mutex guards it, which is released to wait and to do work.
struct Runtime {
  // Never destroyed, so that destructors may call in during exit. A forked child gets a new one.
  static Runtime& instance();

  void check_initialised() const;
  void check_device_open();
  // This thread's context, or else the default one.
  aclrtContext current_context();
  // Does the work on this thread, without the lock.
  void run(const Work& work);

  std::mutex mutex;
  std::condition_variable_any changed;
  bool initialised = false;
  // Queued work may refer to objects that exit destroys, so it then runs only if someone waits.
  bool exiting = false;
  int waiters = 0;
  int running_tasks = 0;
  std::int64_t device_users = 0;
  aclrtContext default_context = nullptr;

  Heap heap;
  Handles<aclrtStream> contexts{"context"};  // Each has its default stream.
  Handles<std::shared_ptr<Stream>> streams{"stream"};
  Handles<Event> events{"event"};
  Handles<Descriptor> tensors{"tensor"};
  Handles<Number> scalars{"scalar"};
  Handles<std::vector<const aclTensor*>> lists{"tensor list"};
  Handles<Executor> executors{"executor (each runs once)"};
};

// The boundary of every entry point: runs `body(runtime)` under the lock, and returns a status.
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

// An entry point that queues the Work that `prepare(runtime)` returns.
template <Codes kCodes = Codes::acl, class Prepare>
int enqueue(const char* function, aclrtStream stream, const Prepare& prepare) noexcept {
  return enter<kCodes>(function, [&](Runtime& runtime) {
    submit(runtime, stream, {function, prepare(runtime)});
  });
}

}  // namespace lanewise::ascend
