#include "streams.h"

#include <pthread.h>

#include <algorithm>
#include <thread>

#include "runtime.h"

namespace lanewise::ascend {
namespace {

using Clock = std::chrono::steady_clock;

void serve(Runtime& runtime, Stream& stream) {
  pthread_setname_np(pthread_self(), "lanewise-stream");
  const std::lock_guard lock(runtime.mutex);
  for (;;) {
    runtime.changed.wait(runtime.mutex, [&] {
      if (stream.queue.empty()) return stream.closed;
      return stream.queue.front().after.reached() && (!runtime.exiting || runtime.waiters > 0);
    });
    if (stream.queue.empty()) return;
    const Task& task = stream.queue.front();
    ++runtime.running_tasks;
    try {
      runtime.run(task.work);
    } catch (const std::exception&) {
      if (stream.failure.status == ACL_SUCCESS) {
        stream.failure = report_exception(task.function);
        stream.failed_task = stream.finished;
      }
    }
    --runtime.running_tasks;
    stream.queue.pop_front();
    ++stream.finished;
    runtime.changed.notify_all();
  }
}

const std::shared_ptr<Stream>& find_stream(Runtime& runtime, aclrtStream handle) {
  runtime.check_initialised();
  if (handle == nullptr) handle = runtime.contexts.at("context", runtime.current_context());
  return runtime.streams.at("stream", handle);
}

Mark end_of(const std::shared_ptr<Stream>& stream) { return {stream, stream->submitted}; }

Clock::time_point time_of(Runtime& runtime, Name name, aclrtEvent handle) {
  const Event& event = runtime.events.at(name, handle);
  if (!event.time) fail(ACL_ERROR_INVALID_PARAM, name, " was never recorded");
  if (!event.mark.reached()) {
    fail(ACL_ERROR_INVALID_PARAM, name, " has not happened yet; synchronise first");
  }
  return *event.time;
}

}  // namespace

bool Mark::reached() const { return !stream || stream->finished >= tasks; }

aclrtStream create_stream(Runtime& runtime, aclrtContext context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  return runtime.streams.add(std::move(stream));
}

Mark submit(Runtime& runtime, aclrtStream handle, Task task) {
  const std::shared_ptr<Stream>& stream = find_stream(runtime, handle);
  if (!stream->has_thread) {
    std::thread([&runtime, stream] { serve(runtime, *stream); }).detach();
    stream->has_thread = true;
  }
  stream->queue.push_back(std::move(task));
  ++stream->submitted;
  runtime.changed.notify_all();
  return end_of(stream);
}

std::vector<Mark> stream_ends(Runtime& runtime) {
  std::vector<Mark> ends;
  for (const auto& [handle, stream] : runtime.streams.all()) ends.push_back(end_of(stream));
  return ends;
}

std::vector<Mark> close_streams(Runtime& runtime, aclrtContext context) {
  std::vector<Mark> ends = stream_ends(runtime);
  std::erase_if(
      ends, [&](const Mark& end) { return context != nullptr && end.stream->context != context; });
  for (const Mark& end : ends) end.stream->closed = true;
  std::erase_if(runtime.streams.all(), [](const auto& entry) { return entry.second->closed; });
  runtime.changed.notify_all();
  return ends;
}

void synchronise(Runtime& runtime, const std::vector<Mark>& marks) {
  ++runtime.waiters;
  if (runtime.exiting) runtime.changed.notify_all();
  runtime.changed.wait(runtime.mutex, [&] {
    return std::all_of(marks.begin(), marks.end(), std::mem_fn(&Mark::reached));
  });
  --runtime.waiters;
  for (const auto& [stream, tasks] : marks) {
    if (stream && stream->failure.status != ACL_SUCCESS && stream->failed_task < tasks) {
      const Report failure = std::exchange(stream->failure, {});
      fail(failure.status, "queued work failed: ", failure.message.data());
    }
  }
}

}  // namespace lanewise::ascend

using namespace lanewise::ascend;

aclError aclrtCreateStream(aclrtStream* stream) {
  return enter(__func__, [&](Runtime& runtime) {
    check_not_null("stream", stream);
    *stream = create_stream(runtime, runtime.current_context());
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return enter(__func__, [&](Runtime& runtime) {
    synchronise(runtime, {end_of(find_stream(runtime, stream))});
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return enter(__func__, [&](Runtime& runtime) {
    const Mark end = end_of(runtime.streams.take("stream", stream));
    end.stream->closed = true;
    runtime.changed.notify_all();
    synchronise(runtime, {end});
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
    recorded = {submit(runtime, stream, {function, {{}, [time] { *time = Clock::now(); }}}), time};
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return enter(__func__, [&](Runtime& runtime) {
    synchronise(runtime, {runtime.events.at("event", event).mark});
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  const char* const function = __func__;
  return enter(function, [&](Runtime& runtime) {
    submit(runtime, stream, {function, {{}, [] {}}, runtime.events.at("event", event).mark});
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
