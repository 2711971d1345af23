#include "runtime.h"

#include <pthread.h>

#include <atomic>

namespace lanewise::ascend {
namespace {

constinit std::atomic<Runtime*> the_runtime{nullptr};

// A forked child has none of the streams' threads, and the mutex may be locked, so it starts a new
// runtime. The parent's runtime stays reachable so that leak checkers do not report it.
[[gnu::used]] Runtime* volatile abandoned_runtime = nullptr;

[[gnu::constructor]] void start_afresh_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { abandoned_runtime = the_runtime.exchange(nullptr); });
}

}  // namespace

Runtime& Runtime::instance() {
  if (the_runtime == nullptr) {
    Runtime* none = nullptr;
    auto* made = new Runtime;
    if (!the_runtime.compare_exchange_strong(none, made)) delete made;
  }
  return *the_runtime;
}

void Runtime::check_initialised() const {
  if (!initialised) fail(ACL_ERROR_UNINITIALIZE, "call aclInit first, in this process");
}

void Runtime::check_device_open() {
  check_initialised();
  if (contexts.all().empty()) fail(ACL_ERROR_UNINITIALIZE, "call aclrtSetDevice first");
}

aclrtContext Runtime::current_context() {
  check_device_open();
  if (contexts.all().contains(thread_context)) return thread_context;
  if (default_context == nullptr) {
    fail(ACL_ERROR_UNINITIALIZE,
         "this thread has no context; call aclrtSetDevice or aclrtSetCurrentContext");
  }
  return default_context;
}

aclrtStream Runtime::resolve(aclrtStream stream) {
  check_initialised();
  return stream != nullptr ? stream : contexts.at("context", current_context());
}

Mark Runtime::submit(aclrtStream stream, Task task) {
  return streams.submit(resolve(stream), std::move(task));
}

}  // namespace lanewise::ascend
