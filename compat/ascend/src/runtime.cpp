#include "runtime.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

namespace lanewise::ascend {
namespace {

constinit std::atomic<Runtime*> the_runtime{nullptr};
constinit thread_local aclrtContext thread_context = nullptr;

// A forked child has none of the streams' threads, and the mutex may be locked, so it starts a new
// runtime. The parent's runtime stays reachable so that leak checkers do not report it.
[[gnu::used]] Runtime* volatile abandoned_runtime = nullptr;

[[gnu::constructor]] void start_afresh_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { abandoned_runtime = the_runtime.exchange(nullptr); });
}

void pause_streams() {
  enter("exit", [](Runtime& runtime) { runtime.streams.pause_for_exit(); });
}

void check_device(const Runtime& runtime, std::int32_t device) {
  runtime.check_initialised();
  if (device != 0) fail(ACL_ERROR_INVALID_DEVICE, "deviceId is ", device, ", but only 0 exists");
}

aclrtContext create_context(Runtime& runtime) {
  aclrtContext context = runtime.contexts.add(nullptr);
  runtime.contexts.at("context", context) = runtime.streams.create(context);
  return context;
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

using namespace lanewise::ascend;

aclError aclInit(const char* /*configPath*/) {
  return enter(__func__, [](Runtime& runtime) {
    if (runtime.initialised) fail(ACL_ERROR_REPEAT_INITIALIZE, "it was already called");
    // The handler is registered here, so that it runs before the program's globals are destroyed.
    static constinit bool registered = false;
    if (!registered) registered = std::atexit(pause_streams) == 0;
    runtime.initialised = true;
  });
}

aclError aclFinalize() {
  return enter(__func__, [](Runtime& runtime) {
    runtime.check_initialised();
    const std::vector<Mark> ends = runtime.streams.close_all(nullptr);
    runtime.contexts.all().clear();
    runtime.default_context = nullptr;
    runtime.device_users = 0;
    runtime.initialised = false;
    runtime.streams.synchronise(ends);
  });
}

aclError aclrtSetDevice(int32_t deviceId) {
  return enter(__func__, [&](Runtime& runtime) {
    check_device(runtime, deviceId);
    if (runtime.default_context == nullptr) runtime.default_context = create_context(runtime);
    ++runtime.device_users;
    thread_context = runtime.default_context;
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return enter(__func__, [&](Runtime& runtime) {
    check_device(runtime, deviceId);
    const std::vector<Mark> ends = runtime.streams.ends();
    if (runtime.device_users > 0 && --runtime.device_users == 0) {
      runtime.streams.close_all(runtime.default_context);
      runtime.contexts.take("context", std::exchange(runtime.default_context, nullptr));
    }
    runtime.streams.synchronise(ends);
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.check_device_open();
    check_not_null("deviceId", deviceId);
    *deviceId = 0;
  });
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return enter(__func__, [&](Runtime& /*runtime*/) {
    check_not_null("count", count);
    *count = 1;
  });
}

aclError aclrtGetRunMode(aclrtRunMode* runMode) {
  return enter(__func__, [&](Runtime& /*runtime*/) {
    check_not_null("runMode", runMode);
    *runMode = ACL_HOST;
  });
}

aclError aclrtSynchronizeDevice() {
  return enter(__func__, [](Runtime& runtime) {
    runtime.check_device_open();
    runtime.streams.synchronise(runtime.streams.ends());
  });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return enter(__func__, [&](Runtime& runtime) {
    check_device(runtime, deviceId);
    check_not_null("context", context);
    *context = thread_context = create_context(runtime);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return enter(__func__, [&](Runtime& runtime) {
    if (context != nullptr && context == runtime.default_context) {
      fail(ACL_ERROR_INVALID_PARAM, "context is the default one, which aclrtResetDevice destroys");
    }
    runtime.contexts.take("context", context);
    runtime.streams.synchronise(runtime.streams.close_all(context));
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.contexts.at("context", context);
    thread_context = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return enter(__func__, [&](Runtime& runtime) {
    check_not_null("context", context);
    *context = runtime.current_context();
  });
}
