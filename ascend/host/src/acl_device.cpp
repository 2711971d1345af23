// These are the entry points for initialisation, the device and its contexts.

#include <cstdlib>

#include "runtime.h"

using namespace lanewise::ascend;

namespace {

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
    Runtime::thread_context = runtime.default_context;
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
    *context = Runtime::thread_context = create_context(runtime);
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
    Runtime::thread_context = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return enter(__func__, [&](Runtime& runtime) {
    check_not_null("context", context);
    *context = runtime.current_context();
  });
}
