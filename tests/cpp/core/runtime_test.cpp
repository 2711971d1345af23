// The thread pool and what it learns from the system.

#include <sched.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <latch>
#include <set>
#include <thread>

#include "core/parallel.h"
#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

using detail::parallel_for;

TEST(ParallelFor, GivesEachThreadAWorkerNumberOfItsOwn) {
  constexpr int kThreads = 7;
  std::latch all_inside(kThreads);
  std::array<std::thread::id, kThreads> threads{};
  parallel_for(kThreads, kThreads, [&](std::int64_t /*task*/, int worker) {
    threads.at(worker) = std::this_thread::get_id();
    all_inside.arrive_and_wait();
  });
  EXPECT_EQ(threads[0], std::this_thread::get_id());
  EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), kThreads);
}

TEST(ParallelFor, TheWatchCountsTheThreadsThatRanTasks) {
  const EveryThreadRuns watch;
  for_each_thread_count([](int threads) {
    std::array<std::thread::id, 20> ran{};
    parallel_for(threads, std::ssize(ran),
                 [&](std::int64_t task, int) { ran[task] = std::this_thread::get_id(); });
    EXPECT_EQ(std::set(ran.begin(), ran.end()).size(), threads);
  });
  parallel_for(7, 3, [](std::int64_t, int) {});
  EXPECT_EQ(detail::take_threads_that_ran(), 3);
  EXPECT_EQ(detail::take_threads_that_ran(), 1);
}

TEST(ParallelFor, ServesConcurrentAndNestedCallers) {
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 100; ++round) {
        std::vector<int> runs(100);
        parallel_for(4, 10, [&](std::int64_t outer, int /*worker*/) {
          parallel_for(3, 10,
                       [&](std::int64_t inner, int /*worker*/) { ++runs[10 * outer + inner]; });
        });
        ASSERT_EQ(runs, std::vector<int>(100, 1));
      }
    });
  }
}

TEST(ParallelFor, RethrowsAndCarriesOn) {
  EXPECT_THROW(parallel_for(4, 1000, [](std::int64_t, int) { throw std::bad_alloc(); }),
               std::bad_alloc);
  std::atomic<int> runs = 0;
  parallel_for(4, 1000, [&](std::int64_t, int) { ++runs; });
  EXPECT_EQ(runs, 1000);
}

TEST(Threads, SmallInputsStayOnTheCaller) {
  EXPECT_EQ(detail::plan_threads("test", {.threads = 7}, 100'000), 1);
  EXPECT_EQ(detail::plan_threads("test", {.threads = 7}, 1 << 30), 7);
  EXPECT_TRUE(
      refuses("thread count is -1", [] { detail::plan_threads("test", {.threads = -1}, 1); }));
}

TEST(Threads, FollowAffinity) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(detail::usable_cores(), 1);
  });
}

TEST(Threads, FollowTheTightestCgroup) {
  namespace fs = std::filesystem;
  const fs::path root = testing::TempDir() + "lanewise-cgroup-" + std::to_string(getpid());
  const auto write = [&](const std::string& name, const char* text) {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto limits = [&](const char* membership) {
    write("self", membership);
    return detail::read_cgroup_limits(root / "self", root);
  };
  write("pod/cpu.max", "250000 100000\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("pod/job/memory.max", "4096\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limits("0::/pod/job\n").cores, 3);
  EXPECT_EQ(limits("0::/pod/job\n").memory, 4096);
  EXPECT_EQ(limits("0::/\n").cores, std::nullopt);
  // Version 1 in a container, whose own group is mounted as the root.
  EXPECT_EQ(limits("5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n").cores, 1);
  fs::remove_all(root);
}

TEST(Isa, OneThatTheMachineLacksIsRefused) {
  const Isa absent = runtime_info().available_isas[0] == Isa::neon ? Isa::avx2 : Isa::neon;
  const Tensor x(DType::float32, {2, 2});
  EXPECT_TRUE(
      refuses("no instruction set of this machine", [&] { swap_last2_axes(x, {.isa = absent}); }));
}

TEST(FloatEnvironment, RoundingModeChangesNothingAndIsKept) {
  const float zero = 0;
  const float one = 1;
  const float three = 3;
  const std::array x1{TensorView(&zero, {1})};
  const std::array x2{TensorView(&one, {1})};
  const std::array x3{TensorView(&three, {1})};
  for_each_context([&](const Context& context) {
    std::fesetround(FE_DOWNWARD);
    const auto result = foreach_addcdiv(x1, x2, x3, 1, Rounding::once, context);
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(*result[0].data_as<float>(), 0x1.555556p-2F);
  });
}

}  // namespace
}  // namespace lanewise::test
