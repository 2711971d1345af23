#include "runtime.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

namespace lanewise::ascend {
namespace {

// Far above any address, so that a stray pointer is never a handle.
constexpr std::uintptr_t kHandleBase = std::uintptr_t{0xAC} << 56;
constinit std::atomic<std::uintptr_t> last_handle{kHandleBase};

constinit std::atomic<Runtime*> the_runtime{nullptr};
constinit thread_local aclrtContext thread_context = nullptr;

// A forked child has none of the streams' threads, and the mutex may be held. The parent's runtime
// stays reachable so that leak checkers do not report it.
[[gnu::used]] Runtime* volatile abandoned_runtime = nullptr;

[[gnu::constructor]] void start_afresh_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { abandoned_runtime = the_runtime.exchange(nullptr); });
}

void pause_streams() {
  enter("exit", [](Runtime& runtime) {
    runtime.exiting = true;
    runtime.changed.wait(runtime.mutex,
                         [&] { return runtime.running_tasks == 0 || runtime.waiters > 0; });
  });
}

void check_device(const Runtime& runtime, std::int32_t device) {
  runtime.check_initialised();
  if (device != 0) fail(ACL_ERROR_INVALID_DEVICE, "deviceId is ", device, ", but only 0 exists");
}

aclrtContext create_context(Runtime& runtime) {
  aclrtContext context = runtime.contexts.add(nullptr);
  runtime.contexts.at("context", context) = create_stream(runtime, context);
  return context;
}

}  // namespace

void* new_handle() {
  return reinterpret_cast<void*>(last_handle += 16);  // NOLINT(performance-no-int-to-ptr)
}

bool is_handle(const void* pointer) {
  const auto value = reinterpret_cast<std::uintptr_t>(pointer);
  return value > kHandleBase && value <= last_handle;
}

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

void Runtime::run(const Work& work) {
  const auto pinned = work.uses.pin();
  mutex.unlock();
  try {
    work.body();
  } catch (...) {
    mutex.lock();
    throw;
  }
  mutex.lock();
}

}  // namespace lanewise::ascend

using namespace lanewise::ascend;

aclError aclInit(const char* /*configPath*/) {
  return enter(__func__, [](Runtime& runtime) {
    if (runtime.initialised) fail(ACL_ERROR_REPEAT_INITIALIZE, "it was already called");
    // Registered this late, the handler runs before the program's globals are destroyed.
    static constinit bool registered = false;
    if (!registered) registered = std::atexit(pause_streams) == 0;
    runtime.initialised = true;
  });
}

aclError aclFinalize() {
  return enter(__func__, [](Runtime& runtime) {
    runtime.check_initialised();
    const std::vector<Mark> ends = close_streams(runtime, nullptr);
    runtime.contexts.all().clear();
    runtime.default_context = nullptr;
    runtime.device_users = 0;
    runtime.initialised = false;
    synchronise(runtime, ends);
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
    const std::vector<Mark> ends = stream_ends(runtime);
    if (runtime.device_users > 0 && --runtime.device_users == 0) {
      close_streams(runtime, runtime.default_context);
      runtime.contexts.take("context", std::exchange(runtime.default_context, nullptr));
    }
    synchronise(runtime, ends);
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

aclError aclrtSynchronizeDevice() {
  return enter(__func__, [](Runtime& runtime) {
    runtime.check_device_open();
    synchronise(runtime, stream_ends(runtime));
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
    synchronise(runtime, close_streams(runtime, context));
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
