// These are the entry points for streams and events.

#include "runtime.h"

using namespace lanewise::ascend;

namespace {

using Clock = std::chrono::steady_clock;

Clock::time_point time_of(Runtime& runtime, Name name, aclrtEvent handle) {
  const Event& event = runtime.events.at(name, handle);
  if (!event.time) fail(ACL_ERROR_INVALID_PARAM, name, " was never recorded");
  if (!event.mark.reached()) {
    fail(ACL_ERROR_INVALID_PARAM, name, " has not happened yet; synchronise first");
  }
  return *event.time;
}

aclError create_stream(const char* function, aclrtStream* stream) {
  return enter(function, [&](Runtime& runtime) {
    check_not_null("stream", stream);
    *stream = runtime.streams.create(runtime.current_context());
  });
}

}  // namespace

aclError aclrtCreateStream(aclrtStream* stream) { return create_stream(__func__, stream); }

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/,
                                     uint32_t /*flag*/) {
  return create_stream(__func__, stream);
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.streams.synchronise({runtime.streams.end(runtime.resolve(stream))});
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.streams.synchronise({runtime.streams.close(stream)});
  });
}

aclError aclrtCreateEvent(aclrtEvent* event) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.check_device_open();
    check_not_null("event", event);
    *event = runtime.events.add({});
  });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return enter(__func__, [&](Runtime& runtime) { runtime.events.take("event", event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  const char* const function = __func__;
  return enter(function, [&](Runtime& runtime) {
    Event& recorded = runtime.events.at("event", event);
    const auto time = std::make_shared<Clock::time_point>();
    recorded = {runtime.submit(stream, {function, {{}, [time] { *time = Clock::now(); }}}), time};
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.streams.synchronise({runtime.events.at("event", event).mark});
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return enter(__func__, [&](Runtime& runtime) {
    check_not_null("status", status);
    *status = runtime.events.at("event", event).mark.reached()
                  ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                  : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  const char* const function = __func__;
  return enter(function, [&](Runtime& runtime) {
    runtime.submit(stream, {function, {{}, [] {}}, runtime.events.at("event", event).mark});
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return enter(__func__, [&](Runtime& runtime) {
    check_not_null("ms", ms);
    const Clock::time_point start = time_of(runtime, "startEvent", startEvent);
    const Clock::time_point end = time_of(runtime, "endEvent", endEvent);
    *ms = std::chrono::duration<float, std::milli>(end - start).count();
  });
}
