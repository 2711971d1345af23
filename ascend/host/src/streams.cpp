#include "streams.h"

#include <pthread.h>

#include <algorithm>
#include <thread>

namespace lanewise::ascend {
namespace {

Mark end_of(const std::shared_ptr<Stream>& stream) { return {stream, stream->submitted}; }

}  // namespace

bool Mark::reached() const { return !stream || stream->finished >= tasks; }

aclrtStream Streams::create(aclrtContext context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  return streams_.add(std::move(stream));
}

Mark Streams::submit(aclrtStream handle, Task task) {
  const std::shared_ptr<Stream>& stream = streams_.at("stream", handle);
  if (!stream->has_thread) {
    std::thread([this, stream] { serve(*stream); }).detach();
    stream->has_thread = true;
  }
  stream->queue.push_back(std::move(task));
  ++stream->submitted;
  changed_.notify_all();
  return end_of(stream);
}

void Streams::run(const Work& work) {
  const auto pinned = work.uses.pin();
  mutex_.unlock();
  try {
    work.body();
  } catch (...) {
    mutex_.lock();
    throw;
  }
  mutex_.lock();
}

void Streams::serve(Stream& stream) {
  pthread_setname_np(pthread_self(), "lanewise-stream");
  const std::lock_guard lock(mutex_);
  for (;;) {
    changed_.wait(mutex_, [&] {
      if (stream.queue.empty()) return stream.closed;
      return stream.queue.front().after.reached() && (!exiting_ || waiters_ > 0);
    });
    if (stream.queue.empty()) return;
    const Task& task = stream.queue.front();
    ++running_tasks_;
    try {
      run(task.work);
    } catch (const std::exception&) {
      if (stream.failure.status == ACL_SUCCESS) {
        stream.failure = report_exception(task.function);
        stream.failed_task = stream.finished;
      }
    }
    --running_tasks_;
    stream.queue.pop_front();
    ++stream.finished;
    changed_.notify_all();
  }
}

Mark Streams::end(aclrtStream handle) { return end_of(streams_.at("stream", handle)); }

std::vector<Mark> Streams::ends() {
  std::vector<Mark> marks;
  for (const auto& [handle, stream] : streams_.all()) marks.push_back(end_of(stream));
  return marks;
}

Mark Streams::close(aclrtStream handle) {
  Mark mark = end_of(streams_.take("stream", handle));
  mark.stream->closed = true;
  changed_.notify_all();
  return mark;
}

std::vector<Mark> Streams::close_all(aclrtContext context) {
  std::vector<Mark> marks = ends();
  std::erase_if(marks, [&](const Mark& mark) {
    return context != nullptr && mark.stream->context != context;
  });
  for (const Mark& mark : marks) mark.stream->closed = true;
  std::erase_if(streams_.all(), [](const auto& entry) { return entry.second->closed; });
  changed_.notify_all();
  return marks;
}

void Streams::synchronise(const std::vector<Mark>& marks) {
  ++waiters_;
  if (exiting_) changed_.notify_all();
  changed_.wait(
      mutex_, [&] { return std::all_of(marks.begin(), marks.end(), std::mem_fn(&Mark::reached)); });
  --waiters_;
  for (const auto& [stream, tasks] : marks) {
    if (stream && stream->failure.status != ACL_SUCCESS && stream->failed_task < tasks) {
      const Report failure = std::exchange(stream->failure, {});
      fail(failure.status, "queued work failed: ", failure.message.data());
    }
  }
}

void Streams::pause_for_exit() {
  exiting_ = true;
  changed_.wait(mutex_, [&] { return running_tasks_ == 0 || waiters_ > 0; });
}

}  // namespace lanewise::ascend
