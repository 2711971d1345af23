#pragma once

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
  // The stream itself, or for null the default stream of the current context.
  aclrtStream resolve(aclrtStream stream);
  // Returns the point after the task.
  Mark submit(aclrtStream stream, Task task);

  std::mutex mutex;
  bool initialised = false;
  std::int64_t device_users = 0;
  aclrtContext default_context = nullptr;

  Heap heap;
  Handles<aclrtStream> contexts{"context"};  // Each has its default stream.
  Streams streams{mutex};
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
    runtime.submit(stream, {function, prepare(runtime)});
  });
}

}  // namespace lanewise::ascend
