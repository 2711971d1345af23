// These tests cover the thread pool and what it learns from the system.

#include <sched.h>

#include <algorithm>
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

void run_nested(int outer_threads, int inner_threads) {
  std::vector<int> runs(100);
  parallel_for(outer_threads, 10, [&](std::int64_t outer, int /*worker*/) {
    parallel_for(inner_threads, 10,
                 [&](std::int64_t inner, int /*worker*/) { ++runs[10 * outer + inner]; });
  });
  ASSERT_EQ(runs, std::vector<int>(100, 1));
}

TEST(ParallelFor, NestedCallsRunOnThreadsOfTheirOwn) {
  const EveryThreadRuns watch;
  for_each_thread_count([](int threads) { run_nested(std::min(threads, 2), threads); });
}

// The threads are not watched here, so that jobs compete for workers as they do in use.
TEST(ParallelFor, ServesConcurrentAndNestedCallers) {
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int round = 0; round < 100; ++round) run_nested(4, 3);
    });
  }
}

TEST(ParallelFor, RethrowsAndCarriesOn) {
  const EveryThreadRuns watch;
  for_each_thread_count([](int threads) {
    const auto fail_on_the_last = [&](std::int64_t /*task*/, int worker) {
      if (worker == threads - 1) throw std::bad_alloc();
    };
    EXPECT_THROW(parallel_for(threads, 1000, fail_on_the_last), std::bad_alloc);
    std::atomic<int> runs = 0;
    parallel_for(threads, 1000, [&](std::int64_t, int) { ++runs; });
    EXPECT_EQ(runs, 1000);
  });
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

// Creates a mock /proc/self and cgroup file system in a temporary folder.
class Cgroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(top_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((top_ / name).parent_path());
    std::ofstream(top_ / name, std::ios::app) << text;
  }

  void write_quota(const std::string& folder, int cores) const {
    write(folder + "/cpu.cfs_quota_us", std::to_string(cores * 100'000 - 50'000));
    write(folder + "/cpu.cfs_period_us", "100000\n");
  }

  void mount(const std::string& root, const std::string& folder, const std::string& kind) const {
    write("mountinfo",
          "37 36 0:33 " + root + ' ' + (top_ / folder).string() + " rw shared:9 - " + kind + '\n');
  }

  detail::CgroupLimits limits(const std::string& membership) const {
    std::ofstream(top_ / "self") << membership;
    return detail::read_cgroup_limits(top_ / "self", top_ / "mountinfo");
  }

 private:
  std::filesystem::path top_ = testing::TempDir() + "lanewise-cgroup-" + std::to_string(getpid());
};

TEST_F(Cgroups, TheTightestOfAGroupAndItsParentsCounts) {
  mount("/", "unified", "cgroup2 cgroup2 rw,nsdelegate");
  write("unified/pod/cpu.max", "250000 100000\n");
  write("unified/pod/job/cpu.max", "max 100000\n");
  write("unified/pod/job/memory.max", "4096\n");
  EXPECT_EQ(limits("0::/pod/job\n").cores, 3);
  EXPECT_EQ(limits("0::/pod/job\n").memory, 4096);
  EXPECT_EQ(limits("0::/\n").cores, std::nullopt);
  EXPECT_EQ(limits("3:cpu:/pod/job\n").cores, std::nullopt);
}

TEST_F(Cgroups, ControllersAreFoundInAnyOrderAndAnyFolder) {
  mount("/", "cpuset", "cgroup cgroup rw,cpuset");
  mount("/", "cpu,cpuacct", "cgroup cgroup rw,cpuacct,cpu");
  mount("/", "my\\040memory", "cgroup none rw,memory");
  write_quota("cpuset/job", 1);
  write_quota("cpu,cpuacct/job", 2);
  write("my memory/job/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(limits("4:cpuacct,cpu:/job\n").cores, 2);
  EXPECT_EQ(limits("4:cpu,cpuacct:/job\n").cores, 2);
  EXPECT_EQ(limits("5:memory:/job\n0::/job\n").memory, 8192);
  EXPECT_EQ(limits("5:memory:/job\n0::/job\n").cores, std::nullopt);
}

TEST_F(Cgroups, AContainerMountsItsOwnGroupAsTheRoot) {
  mount("/docker/1", "cpu", "cgroup cgroup rw,cpu");
  write_quota("cpu", 4);
  write_quota("cpu/inner", 2);
  write_quota("cpu/docker/1", 1);  // This is a container inside the container.
  EXPECT_EQ(limits("4:cpu:/docker/1\n").cores, 4);
  EXPECT_EQ(limits("4:cpu:/docker/1/inner\n").cores, 2);
  EXPECT_EQ(limits("4:cpu:/docker/12\n").cores, std::nullopt);
}

TEST_F(Cgroups, AMountFromOutsideTheNamespaceShowsAParent) {
  mount("/../..", "outer", "cgroup2 cgroup2 rw");
  write("outer/cpu.max", "500000 100000\n");
  write("outer/job/cpu.max", "100000 100000\n");  // This is another group of the same name.
  EXPECT_EQ(limits("0::/job\n").cores, 5);
}

TEST(Isa, OneThatTheMachineLacksIsRefused) {
  const Isa absent = runtime_info().available_isas[0] == Isa::neon ? Isa::avx2 : Isa::neon;
  const Tensor x(DType::float32, {2, 2});
  EXPECT_TRUE(
      refuses("no instruction set of this machine", [&] { swap_last2_axes(x, {.isa = absent}); }));
}

TEST(FloatEnvironment, RoundingModeChangesNothingAndIsKept) {
  const EveryThreadRuns watch;
  constexpr std::int64_t kSize = 4096;
  const std::vector<float> zeros(kSize, 0);
  const std::vector<float> ones(kSize, 1);
  const std::vector<float> threes(kSize, 3);
  const std::array x1{TensorView(zeros.data(), {kSize})};
  const std::array x2{TensorView(ones.data(), {kSize})};
  const std::array x3{TensorView(threes.data(), {kSize})};
  for_each_context([&](const Context& context) {
    std::fesetround(FE_DOWNWARD);
    const auto result = foreach_addcdiv(x1, x2, x3, 1, Rounding::once, context);
    EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    std::fesetround(FE_TONEAREST);
    const float* values = result[0].data_as<float>();
    EXPECT_EQ(std::count(values, values + kSize, 0x1.555556p-2F), kSize);
  });
}

}  // namespace
}  // namespace lanewise::test
