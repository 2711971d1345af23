#include "core/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/affinity.h"
#include "core/float_environment.h"
#include "core/once.h"
#include "core/thread_watch.h"

namespace lanewise::detail {
namespace {

// An idle worker spins for this long. That bridges back-to-back calls without taking a core from
// other work.
constexpr auto kSpinTime = std::chrono::microseconds(50);

template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return true;
}

// The pool's mutex is held only briefly, and sleeping on it would take longer than a small job.
std::unique_lock<std::mutex> spin_and_lock(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock && !spin_until([&] { return lock.try_lock(); })) lock.lock();
  return lock;
}

constinit std::atomic<bool> watching{false};
constinit std::atomic<int> most_threads_watched{1};

// A job is one call of parallel_for(), and lives on the caller's stack. It has a seat for each
// thread that may work on it.
struct Job {
  FunctionRef<void(std::int64_t, int)> body;
  std::int64_t tasks;
  int seats;
  bool watched = threads_are_watched();
  int seats_taken = 1;  // The pool's mutex guards this.
  std::atomic<int> helpers_inside{0};
  std::atomic<std::int64_t> next_task{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};
  std::atomic<int> threads_with_a_task{0};

  // Gives up after some ten seconds, so that a missing thread fails its test instead of hanging it.
  void wait_for_every_seat() {
    const int arrived = ++threads_with_a_task;
    int most = most_threads_watched;
    while (most < arrived && !most_threads_watched.compare_exchange_weak(most, arrived)) {
    }
    for (int i = 0; i < 100'000 && threads_with_a_task < seats; ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  void work(int worker) noexcept {
    const DefaultFloatEnvironment environment;
    try {
      std::int64_t task = next_task++;
      if (watched && task < tasks) wait_for_every_seat();
      for (; task < tasks; task = next_task++) body(task, worker);
    } catch (...) {
      next_task = tasks;
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

class Pool {
 public:
  void run(Job& job) {
    post(job);
    job.work(0);
    {
      const auto lock = spin_and_lock(mutex_);
      withdraw(job);
    }
    const auto alone = [&] { return job.helpers_inside == 0; };
    if (!spin_until(alone)) {
      std::unique_lock lock(mutex_);
      helper_left_.wait(lock, alone);
    }
    if (job.watched) watched_helpers_ -= job.seats - 1;
  }

 private:
  void post(Job& job) {
    const int wanted = job.seats - 1;
    {
      const auto lock = spin_and_lock(mutex_);
      // Watched jobs wait for their helpers, so those that run at once cannot share any.
      const int needed = job.watched ? watched_helpers_ += wanted : wanted;
      while (workers_ < needed && start_worker()) ++workers_;
      open_jobs_.push_back(&job);
      has_open_job_ = true;
    }
    for (int i = 0; i < wanted; ++i) job_posted_.notify_one();
  }

  void withdraw(Job& job) {
    std::erase(open_jobs_, &job);
    has_open_job_ = !open_jobs_.empty();
  }

  // If the system has no thread to give, the job runs on those that exist.
  bool start_worker() noexcept {
    // Workers inherit this mask, which leaves the process's signals to its own threads.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    bool started = true;
    try {
      std::thread([this, cpus = allowed_cpus()] { serve(cpus); }).detach();
    } catch (const std::exception&) {
      started = false;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return started;
  }

  [[noreturn]] void serve(const CpuSet& cpus) {
    sched_setaffinity(0, sizeof cpus, cpus.data());  // It has inherited any pinning of its starter.
    pthread_setname_np(pthread_self(), "lanewise");
    for (;;) {
      const bool posted = spin_until([&] { return has_open_job_.load(); });
      auto lock = spin_and_lock(mutex_);
      if (posted && open_jobs_.empty()) continue;  // It missed a short job, and more may follow.
      job_posted_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      const int worker = job.seats_taken++;
      if (job.seats_taken == job.seats) withdraw(job);
      ++job.helpers_inside;
      lock.unlock();

      job.work(worker);

      lock = spin_and_lock(mutex_);
      withdraw(job);
      const bool last = --job.helpers_inside == 0;  // The job may be gone after this.
      lock.unlock();
      if (last) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable helper_left_;
  std::vector<Job*> open_jobs_;
  std::atomic<bool> has_open_job_{false};
  std::atomic<int> watched_helpers_{0};
  int workers_ = 0;
};

constinit Once<Pool> pool;

// A forked child has none of the workers, and the pool's mutex may be held: it starts a new pool.
[[gnu::constructor]] void abandon_pool_on_fork() {
  pthread_atfork(nullptr, nullptr, [] { pool.abandon(); });
}

}  // namespace

void watch_threads(bool on) { watching = on; }

bool threads_are_watched() { return watching.load(std::memory_order_relaxed); }

int take_threads_that_ran() { return most_threads_watched.exchange(1); }

void parallel_for(int threads, std::int64_t tasks, FunctionRef<void(std::int64_t, int)> body) {
  if (threads <= 1 || tasks <= 1) {
    const DefaultFloatEnvironment environment;
    for (std::int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  Job job{body, tasks, static_cast<int>(std::min<std::int64_t>(threads, tasks))};
  pool.get([] { return Pool(); }).run(job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace lanewise::detail
