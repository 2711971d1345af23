// These tests cover launching, tiling, concurrency and the traffic report.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <thread>

#include "aclrtlaunch_scale.h"
#include "harness.h"
#include "kernels/fill_types.h"
#include "kernels/scale_tiling.h"

// This one needs the types above.
#include "aclrtlaunch_fill_one.h"

void scale_do(uint32_t blocks, void* stream, uint8_t* x, uint8_t* y, uint8_t* tiling);

namespace lanewise::test {
namespace {

constexpr int kFailed = ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;

#define ORIG_DTYPE_X DT_FLOAT16
#if ORIG_DTYPE_X == DT_FLOAT || FORMAT_ND == FORMAT_NCHW
#error "A kernel would take the branch of another type or format."
#endif
static_assert(DT_FLOAT16 == ACL_FLOAT16 && DT_BF16 == ACL_BF16 && FORMAT_ND == ACL_FORMAT_ND);
static_assert(AlignUp(33, 32) == 64 && DivCeil(33, 32) == 2);

bool contains(const std::string& text, const char* words) {
  return text.find(words) != std::string::npos;
}

// Each block of `scale` takes three tiles of 32 halves, so these arrays suit four blocks.
class AscendCLaunch : public testing::Test {
 protected:
  AscendCLaunch() {
    optiling::ScaleTilingData data;
    const float factors[] = {2, -3};
    data.set_factors(factors);
    data.share.set_tiles(3);
    data.share.set_tileLength(32);
    EXPECT_THROW(data.SaveToBuffer(tiling.data(), data.GetDataSize() - 1), std::length_error);
    data.SaveToBuffer(tiling.data(), data.GetDataSize());
    for (int i = 0; i < 384; ++i) x.data()[i] = i;
    testing::internal::CaptureStderr();
  }
  ~AscendCLaunch() override {
    testing::internal::GetCapturedStderr();
    ICPU_SET_TILING_KEY(0);
    SetKernelMode(KernelMode::AIV_MODE);
    unsetenv("LANEWISE_ASCENDC");
  }

  static std::string take_printed() {
    std::string printed = testing::internal::GetCapturedStderr();
    testing::internal::CaptureStderr();
    return printed;
  }
  int run_scale(int blocks) {
    return ICPU_RUN_KF(scale, blocks, x.data(), y.data(), tiling.data());
  }
  void expect_scaled(float factor) {
    for (int i = 0; i < 384; ++i) ASSERT_EQ(float{y.data()[i]}, factor * i);
  }

  Gm<half> x{384};
  Gm<half> y{384};
  Gm<uint8_t> tiling{24};
};

TEST_F(AscendCLaunch, TheTilingAndItsKeyReachTheKernel) {
  EXPECT_EQ(run_scale(4), ACL_SUCCESS);
  expect_scaled(2);
  ICPU_SET_TILING_KEY(7);
  EXPECT_EQ(run_scale(4), ACL_SUCCESS);
  expect_scaled(-3);
  EXPECT_EQ(take_printed(), "");
}

TEST_F(AscendCLaunch, AStreamRunsKernelsInOrderAndReturnsTheirFailure) {
  aclrtStream stream = nullptr;
  ASSERT_EQ(aclInit(nullptr), ACL_SUCCESS);
  ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
  ASSERT_EQ(aclrtCreateStream(&stream), ACL_SUCCESS);
  void* middle = nullptr;
  ASSERT_EQ(aclrtMalloc(&middle, 768, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);

  EXPECT_EQ(ACLRT_LAUNCH_KERNEL(scale)(4, stream, middle, y.data(), tiling.data()), 0U);
  EXPECT_EQ(aclrtSynchronizeStream(stream), kFailed);
  EXPECT_TRUE(contains(aclGetRecentErrMsg(), "never written"));
  EXPECT_TRUE(contains(take_printed(), "scale.cpp:"));

  EXPECT_EQ(aclrtlaunch_scale(4, stream, x.data(), middle, tiling.data()), 0U);
  scale_do(4, stream, static_cast<uint8_t*>(middle), reinterpret_cast<uint8_t*>(y.data()),
           tiling.data());
  EXPECT_EQ(aclrtSynchronizeStream(stream), ACL_SUCCESS);
  expect_scaled(4);

  EXPECT_EQ(aclrtDestroyStream(stream), ACL_SUCCESS);
  EXPECT_EQ(ACLRT_LAUNCH_KERNEL(scale)(4, stream, x.data(), middle, tiling.data()),
            uint32_t{ACL_ERROR_INVALID_RESOURCE_HANDLE});
  EXPECT_TRUE(contains(aclGetRecentErrMsg(), "no live stream"));
  EXPECT_EQ(aclrtFree(middle), ACL_SUCCESS);
  EXPECT_EQ(aclFinalize(), ACL_SUCCESS);
}

TEST_F(AscendCLaunch, ALaunchThatCannotStartSaysWhy) {
  EXPECT_EQ(run_scale(0), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(contains(aclGetRecentErrMsg(), "blockDim is 0, expected 1 to 65535"));
  SetKernelMode(KernelMode::AIC_MODE);
  EXPECT_EQ(run_scale(4), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(contains(take_printed(), "needs a cube unit"));
  setenv("LANEWISE_ASCENDC", "strict,310p", 1);
  EXPECT_EQ(run_scale(4), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(contains(take_printed(), "LANEWISE_ASCENDC holds \"310p\""));
  GmFree(y.data() + 1);
  EXPECT_TRUE(contains(take_printed(), "GmFree: the pointer is not the start"));
  EXPECT_THROW(GetBlockIdx(), std::logic_error);
}

TEST_F(AscendCLaunch, TheEnvironmentAsksForTraffic) {
  setenv("LANEWISE_ASCENDC", "910b,traffic", 1);
  EXPECT_EQ(run_scale(4), ACL_SUCCESS);
  const std::string printed = take_printed();
  EXPECT_TRUE(contains(printed, "scale: 864 bytes read, 768 written, 28 transfers, 0 scalar"))
      << printed;
  EXPECT_TRUE(contains(printed, "DataCopy: 0 bytes read, 768 written, 12 transfers")) << printed;
}

TEST(AscendCCores, AFailureThatNobodyLooksAtChangesTheExitStatus) {
  const auto exit_status = [](const std::function<void()>& program) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      close(STDERR_FILENO);
      program();
      std::exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
  };
  // A launch on no blocks fails without starting a thread.
  const auto launch_badly = [] {
    return ICPU_RUN_KF(
        +[] {}, 0);
  };
  EXPECT_EQ(exit_status([&] { launch_badly(); }), 1);
  EXPECT_EQ(exit_status([&] { EXPECT_NE(launch_badly(), ACL_SUCCESS); }), 0);
  EXPECT_EQ(exit_status([&] {
              launch_badly();
              aclGetRecentErrMsg();
            }),
            0);
  EXPECT_EQ(exit_status([&] {
              launch_badly();
              aclrtSetDevice(9);  // Its message says nothing of the launch.
              aclGetRecentErrMsg();
            }),
            1);
  EXPECT_EQ(exit_status([&] {
              launch_badly();
              ascendc::last_report();
            }),
            0);
  EXPECT_EQ(exit_status([&] {
              launch_badly();
              launch_badly();
              ascendc::last_report();
            }),
            1);
}

TEST(AscendCCores, AnOutputThatIsWrittenInPartIsReported) {
  const auto entry = +[](int32_t* y) {
    GlobalTensor<int32_t> output;
    output.SetGlobalBuffer(y);
    InitOutput(output, 8);
  };
  const auto findings = [&](const Gm<int32_t>& y) {
    EXPECT_EQ(ICPU_RUN_KF(entry, 1, y.data()), ACL_SUCCESS);
    return ascendc::last_report().findings.size();
  };
  testing::internal::CaptureStderr();
  EXPECT_EQ(findings(Gm<int32_t>(8)), 0U);
  EXPECT_EQ(findings(Gm<int32_t>(12, 0)), 0U);
  EXPECT_EQ(findings(Gm<int32_t>(12)), 1U);
  EXPECT_TRUE(contains(testing::internal::GetCapturedStderr(), "no core writes bytes 32 to 48"));
}

TEST(AscendCCores, AnEntryMayTakeAnEnumAndAnAlias) {
  const Gm<int32_t> x(1);
  EXPECT_EQ(ICPU_RUN_KF(fill_one, 1, x.data(), Sign::minus, Filling{4}), ACL_SUCCESS);
  EXPECT_EQ(x.data()[0], -4);
}

TEST(AscendCCores, TrafficCountsEachKindOfAccess) {
  const Gm<int32_t> x(256, 0);
  const Report report = run(2,
                            [&] {
                              const auto mine = x[128 * GetBlockIdx()];
                              const auto a = blank<int32_t>(64);
                              DataCopyPad(a, mine, DataCopyExtParams{3, 20, 4, 0, 0}, {});
                              PipeBarrier<PIPE_ALL>();
                              DataCopy(a[32], a, 8);
                              SetAtomicAdd<int32_t>();
                              DataCopy(mine, a, 8);
                              SetAtomicNone();
                              mine.SetValue(64, mine.GetValue(0));
                              AtomicAdd(x.data() + 100, 1);
                            },
                            {.chip = ascendc::Chip::ascend950});
  EXPECT_EQ(report.traffic.bytes_read, 2 * (60 + 4 + 4));
  EXPECT_EQ(report.traffic.bytes_written, 2 * (32 + 4 + 4));
  EXPECT_EQ(report.traffic.transfers, 2 * 2);
  EXPECT_EQ(report.traffic.scalar_accesses, 2 * 2);
  EXPECT_EQ(report.traffic.atomics, 2 * 2);
  ASSERT_EQ(report.traffic_by_call.size(), 5U);
  EXPECT_EQ(report.traffic_by_call[0].call.name, "DataCopyPad");
  EXPECT_EQ(report.traffic_by_call[0].traffic.bytes_read, 120);
}

// This would never end if the cores ran one after another.
TEST(AscendCCores, CoresRunAtOnce) {
  std::atomic<int> arrived = 0;
  run(40, [&] {
    ++arrived;
    while (arrived < 40) std::this_thread::yield();
  });
}

TEST(AscendCCores, BlocksMayOutnumberCores) {
  std::vector<int64_t> seen(100);
  run(100, [&] { seen[GetBlockIdx()] += GetBlockNum(); }, {.cores = 3});
  EXPECT_EQ(seen, std::vector<int64_t>(100, 100));
}

TEST(AscendCCores, BothBarriersOrderTheCores) {
  const Gm<int32_t> flags(64, 0);
  std::vector<int> values(8);
  run(8, [&] {
    values[GetBlockIdx()] = 1;
    SyncAll();
    const int sum = static_cast<int>(std::count(values.begin(), values.end(), 1));
    SyncAll(flags[0], blank<int32_t>(64));
    values[GetBlockIdx()] = sum;
  });
  EXPECT_EQ(values, std::vector<int>(8, 8));
}

TEST(AscendCCores, ABarrierForSomeCoresDoesNotCountTheOthers) {
  const Gm<int32_t> flags(16, 0);
  std::atomic<int> arrived = 0;
  run(8, [&] {
    for (int round = 1; round <= 20; ++round) {
      if (GetBlockIdx() < 2) SyncAll(flags[0], blank<int32_t>(16), 2);
      ++arrived;
      SyncAll();
      EXPECT_GE(arrived, 8 * round);
    }
  });
}

TEST(AscendCCores, TheSystemWorkspaceIsWhatWasSet) {
  const Gm<uint8_t> workspace(32);
  run(2, [&] {
    SetSysWorkspace(workspace.data());
    EXPECT_EQ(GetSysWorkSpacePtr(), workspace.data());
  });
}

TEST(AscendCCores, PrintfTakesShortFloats) {
  testing::internal::CaptureStdout();
  PRINTF("%d %.2f ", 7, half(1.25));
  AscendC::printf("%s %.1f", "and", bfloat16_t(-3));
  AscendC::printf(" %d", 8);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "7 1.25 and -3.0 8");
}

TEST(AscendCCores, TheCallersRoundingModeDoesNotApply) {
  float sum = 0;
  std::fesetround(FE_UPWARD);
  run(1, [&] {
    const auto a = ramp<float>(8, 1);
    Adds(a, a, 0x1p-30F, 8);
    sum = a.GetValue(0);
  });
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 1);
}

TEST(AscendCCores, StrictLaunchesFailOnWarnings) {
  const auto stray_flag = [] { SetFlag<HardEvent::V_S>(0); };
  const Report lenient = launch(8, stray_flag);
  EXPECT_EQ(lenient.status, ACL_SUCCESS);
  EXPECT_EQ(lenient.findings.size(), 1U);
  EXPECT_EQ(launch(8, stray_flag, {.strict = true}).status, kFailed);
}

TEST(AscendCCores, AnExceptionFailsTheLaunch) {
  const Report report = launch(4, [] {
    if (GetBlockIdx() == 3) throw std::runtime_error("no luck");
    SyncAll();
  });
  EXPECT_EQ(report.status, kFailed);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_TRUE(
      contains(to_string(report.findings[0]), "on core 3: an exception was thrown: no luck"));
  EXPECT_EQ(launch(1, [] { throw 1; }).status, kFailed);
}

}  // namespace
}  // namespace lanewise::test
