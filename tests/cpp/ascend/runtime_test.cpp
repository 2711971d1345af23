#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <thread>

#include "acl/acl_rt.h"
#include "core/half.h"
#include "fixture.h"

namespace lanewise::test {
namespace {

constexpr int kInvalid = ACL_ERROR_INVALID_PARAM;
constexpr int kDead = ACL_ERROR_INVALID_RESOURCE_HANDLE;
constexpr auto kAnyKind = ACL_MEMCPY_DEFAULT;

TEST(AscendLifecycle, CallsOutOfOrderAreExplained) {
  void* block = nullptr;
  EXPECT_FAILS(aclrtSetDevice(0), ACL_ERROR_UNINITIALIZE, "aclrtSetDevice: call aclInit");
  EXPECT_FAILS(aclFinalize(), ACL_ERROR_UNINITIALIZE, "aclInit");
  EXPECT_OK(aclInit(nullptr));
  EXPECT_FAILS(aclInit(nullptr), ACL_ERROR_REPEAT_INITIALIZE, "already");
  EXPECT_FAILS(aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_UNINITIALIZE,
               "aclrtSetDevice");
  EXPECT_FAILS(aclrtSetDevice(1), ACL_ERROR_INVALID_DEVICE, "deviceId is 1");
  std::uint32_t count = 0;
  EXPECT_OK(aclrtGetDeviceCount(&count));
  EXPECT_EQ(count, 1U);

  std::int32_t device = -1;
  EXPECT_OK(aclrtSetDevice(0));
  EXPECT_OK(aclrtSetDevice(0));
  EXPECT_OK(aclrtResetDevice(0));
  EXPECT_OK(aclrtGetDevice(&device));
  EXPECT_EQ(device, 0);
  EXPECT_OK(aclrtMalloc(&block, 8, ACL_MEM_MALLOC_NORMAL_ONLY));
  EXPECT_OK(aclrtResetDevice(0));
  EXPECT_FAILS(aclrtGetDevice(&device), ACL_ERROR_UNINITIALIZE, "aclrtSetDevice");
  EXPECT_OK(aclFinalize());
  EXPECT_OK(aclrtFree(block));
}

TEST(AscendNumbers, Float16AgreesWithTheCoreAtEveryValueAndTie) {
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    const float value = aclFloat16ToFloat(bits);
    const float wanted = detail::widen(detail::Float16{static_cast<std::uint16_t>(bits)});
    if (std::isnan(wanted)) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(aclFloat16ToFloat(aclFloatToFloat16(value))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<std::uint32_t>(value), std::bit_cast<std::uint32_t>(wanted));
    ASSERT_EQ(aclFloatToFloat16(value), bits);
    if (std::isinf(value)) continue;
    const float next = std::clamp(aclFloat16ToFloat(bits + 1), -65536.0F, 65536.0F);
    const float tie = (value + next) / 2;
    for (const float x : {std::nextafter(tie, value), tie, std::nextafter(tie, next)}) {
      ASSERT_EQ(aclFloatToFloat16(x), detail::to_float16(x).bits) << x;
    }
  }
  EXPECT_EQ(aclDataTypeSize(ACL_COMPLEX64), 8U);
  EXPECT_EQ(aclDataTypeSize(ACL_DT_UNDEFINED), 0U);
}

TEST_F(Ascend, StartUpQueriesDescribeThisMachine) {
  aclrtRunMode mode = ACL_DEVICE;
  EXPECT_OK(aclrtGetRunMode(&mode));
  EXPECT_EQ(mode, ACL_HOST);
  EXPECT_FAILS(aclrtGetRunMode(nullptr), kInvalid, "runMode is null");

  struct sysinfo machine {};
  ASSERT_EQ(sysinfo(&machine), 0);
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_OK(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
  EXPECT_EQ(total, machine.totalram * machine.mem_unit);
  EXPECT_GT(free, 0U);
  EXPECT_LT(free, total);
  EXPECT_FAILS(aclrtGetMemInfo(ACL_DDR_MEM, nullptr, &total), kInvalid, "free is null");
  EXPECT_FAILS(aclrtGetMemInfo(aclrtMemAttr{99}, &free, &total), kInvalid, "attr is 99");
}

TEST_F(Ascend, MessagesBelongToAThreadAndAreReadOnce) {
  EXPECT_EQ(aclrtFree(nullptr), kInvalid);
  std::thread([] { EXPECT_EQ(aclGetRecentErrMsg(), nullptr); }).join();
  EXPECT_STREQ(aclGetRecentErrMsg(), "aclrtFree: devPtr is null");
  EXPECT_EQ(aclGetRecentErrMsg(), nullptr);
}

TEST_F(Ascend, ContextsOwnTheirStreams) {
  aclrtContext first = nullptr;
  aclrtContext second = nullptr;
  aclrtContext current = nullptr;
  aclrtStream owned = nullptr;
  EXPECT_OK(aclrtGetCurrentContext(&first));
  EXPECT_OK(aclrtCreateContext(&second, 0));
  EXPECT_OK(aclrtCreateStream(&owned));
  EXPECT_OK(aclrtGetCurrentContext(&current));
  EXPECT_EQ(current, second);
  EXPECT_OK(aclrtSetCurrentContext(first));
  EXPECT_OK(aclrtGetCurrentContext(&current));
  EXPECT_EQ(current, first);
  EXPECT_OK(aclrtDestroyContext(second));
  EXPECT_FAILS(aclrtSetCurrentContext(second), kDead, "no live context");
  EXPECT_FAILS(aclrtSynchronizeStream(owned), kDead, "no live stream");
  EXPECT_FAILS(aclrtDestroyContext(first), kInvalid, "default");
  EXPECT_OK(aclrtSynchronizeStream(stream));
}

TEST_F(Ascend, MemoryMistakesAreRefusedAndNothingIsWritten) {
  char* block = upload(std::vector<char>(4096, 7));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 64, 0U);
  std::vector<char> host(5000, 1);
  EXPECT_FAILS(aclrtMemcpy(block, 8, host.data(), 9, kAnyKind), kInvalid, "destMax is 8");
  EXPECT_FAILS(aclrtMemcpy(block, 5000, host.data(), 4097, kAnyKind), kInvalid, "dst overruns");
  EXPECT_FAILS(aclrtMemcpy(host.data(), 5000, block + 4096, 1, kAnyKind), kInvalid, "src overruns");
  EXPECT_FAILS(aclrtMemcpyAsync(block, 8, nullptr, 8, kAnyKind, stream), kInvalid, "src is null");
  EXPECT_FAILS(aclrtMemcpy(host.data(), 8, stream, 8, kAnyKind), kInvalid, "src is a handle");
  EXPECT_FAILS(aclrtMemset(block, 8, 0, 9), kInvalid, "maxCount is 8");
  EXPECT_FAILS(aclrtMemsetAsync(block + 1, SIZE_MAX, 0, SIZE_MAX, stream), kInvalid, "overruns");
  EXPECT_OK(aclrtMemcpy(nullptr, 0, nullptr, 0, kAnyKind));
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(std::count(block, block + 4096, 7), 4096);
  EXPECT_EQ(host, std::vector<char>(5000, 1));

  EXPECT_FAILS(aclrtFree(block + 64), kInvalid, "not the start");
  EXPECT_FAILS(aclrtFreeHost(block), kInvalid, "came from aclrtMalloc,");
  EXPECT_OK(aclrtFree(block));
  void* other = nullptr;
  EXPECT_OK(aclrtMallocHost(&other, 4096));
  EXPECT_FAILS(aclrtFree(block), kInvalid, "already freed");
  EXPECT_FAILS(aclrtMemset(block, 8, 0, 8), kInvalid, "was freed");
  EXPECT_OK(aclrtFreeHost(other));
  EXPECT_FAILS(aclrtMalloc(&other, 0, ACL_MEM_MALLOC_HUGE_FIRST), kInvalid, "size is 0");
  EXPECT_FAILS(aclrtMallocHost(&other, std::size_t{1} << 62), ACL_ERROR_BAD_ALLOC, "cannot");
  for (int i = 0; i < 1100; ++i) EXPECT_OK(aclrtFree(allocate(8)));
}

TEST_F(Ascend, DescriptorsAreCheckedAndCopied) {
  aclTensor* matrix = tensor(nullptr, ACL_BF16, {2, 3, 4});
  std::int64_t* values = nullptr;
  std::uint64_t count = 0;
  EXPECT_OK(aclGetViewShape(matrix, &values, &count));
  EXPECT_EQ(Shape(values, values + count), (Shape{2, 3, 4}));
  delete[] values;
  EXPECT_OK(aclGetViewStrides(matrix, &values, &count));
  EXPECT_EQ(Shape(values, values + count), (Shape{12, 4, 1}));
  delete[] values;
  aclDataType type = ACL_DT_UNDEFINED;
  EXPECT_OK(aclGetDataType(matrix, &type));
  EXPECT_EQ(type, ACL_BF16);

  EXPECT_FAILS(!tensor(nullptr, ACL_FLOAT, {2, -1}), true, "viewDims is [2, -1]");
  EXPECT_FAILS(!tensor(nullptr, ACL_FLOAT, {2}, ACL_FORMAT_ND, {-1}), true, "stride is [-1]");
  EXPECT_FAILS(!tensor(nullptr, ACL_FLOAT, {2}, ACL_FORMAT_ND, {1}, -1), true, "offset is -1");
  EXPECT_FAILS(!tensor(nullptr, ACL_FLOAT, {1LL << 40, 1LL << 40}), true, "overflows");
  EXPECT_FAILS(!tensor(nullptr, static_cast<aclDataType>(999), {2}), true, "data type 999");
  EXPECT_FAILS(!aclCreateScalar(nullptr, ACL_FLOAT), true, "value is null");
  EXPECT_FAILS(!list({matrix, nullptr}), true, "value[1] is null");

  aclTensorList* first = list({matrix});
  aclTensorList* second = list({matrix});
  EXPECT_OK(aclDestroyTensorList(first));
  EXPECT_FAILS(aclDestroyTensor(matrix), ACLNN_ERR_PARAM_INVALID, "no live tensor");
  EXPECT_FAILS(aclDestroyTensorList(second), ACLNN_ERR_PARAM_INVALID, "list[0] was already");
  EXPECT_FAILS(aclDestroyTensorList(first), ACLNN_ERR_PARAM_INVALID, "no live tensor list");
  EXPECT_FAILS(aclDestroyScalar(nullptr), ACLNN_ERR_PARAM_NULLPTR, "scalar is null");
}

TEST_F(Ascend, StreamsAreAsynchronousAndOrdered) {
  for (aclrtStream queue : {stream, aclrtStream{}}) {
    char* data = upload(std::vector<char>{0, 0});
    Gate gate(queue);
    EXPECT_OK(aclrtMemsetAsync(data, 1, 5, 1, queue));
    EXPECT_OK(aclrtMemcpyAsync(data + 1, 1, data, 1, kAnyKind, queue));
    EXPECT_OK(aclrtMemsetAsync(data, 1, 9, 1, queue));
    char early = -1;
    EXPECT_OK(aclrtMemcpy(&early, 1, data, 1, kAnyKind));
    EXPECT_EQ(early, 0);
    gate.open();
    EXPECT_OK(aclrtSynchronizeStream(queue));
    EXPECT_EQ(std::vector(data, data + 2), (std::vector<char>{9, 5}));
  }
}

TEST_F(Ascend, AlignedBlocksAreRoundedUp) {
  void* block = nullptr;
  EXPECT_OK(aclrtMallocAlign32(&block, 33, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_OK(aclrtMemset(block, 64, 0, 64));
  EXPECT_FAILS(aclrtMemset(block, 65, 0, 65), kInvalid, "the block has 64");
  EXPECT_OK(aclrtFree(block));
}

TEST_F(Ascend, EventsOrderStreams) {
  aclrtStream other = nullptr;
  aclrtEvent start = nullptr;
  aclrtEvent end = nullptr;
  float ms = -1;
  char* data = upload(std::vector<char>{0, 0});
  EXPECT_OK(aclrtCreateStreamWithConfig(&other, 0, ACL_STREAM_FAST_LAUNCH));
  EXPECT_OK(aclrtCreateEvent(&start));
  EXPECT_OK(aclrtCreateEvent(&end));
  EXPECT_OK(aclrtSynchronizeEvent(end));
  EXPECT_FAILS(aclrtEventElapsedTime(&ms, start, end), kInvalid, "never recorded");
  EXPECT_OK(aclrtRecordEvent(start, stream));
  EXPECT_OK(aclrtSynchronizeEvent(start));
  Gate gate(stream);
  EXPECT_OK(aclrtMemsetAsync(data, 1, 5, 1, stream));
  EXPECT_OK(aclrtRecordEvent(end, stream));
  EXPECT_OK(aclrtStreamWaitEvent(other, end));
  EXPECT_OK(aclrtMemcpyAsync(data + 1, 1, data, 1, kAnyKind, other));
  EXPECT_FAILS(aclrtEventElapsedTime(&ms, start, end), kInvalid, "endEvent has not happened");
  aclrtEventRecordedStatus status{};
  EXPECT_OK(aclrtQueryEventStatus(start, &status));
  EXPECT_EQ(status, ACL_EVENT_RECORDED_STATUS_COMPLETE);
  EXPECT_OK(aclrtQueryEventStatus(end, &status));
  EXPECT_EQ(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  gate.open();
  EXPECT_OK(aclrtDestroyStream(other));
  EXPECT_EQ(data[1], 5);
  EXPECT_OK(aclrtEventElapsedTime(&ms, start, end));
  EXPECT_GE(ms, 20);
  EXPECT_OK(aclrtDestroyEvent(end));
  EXPECT_FAILS(aclrtRecordEvent(end, stream), kDead, "no live event");
  EXPECT_FAILS(aclrtDestroyStream(other), kDead, "no live stream");
  EXPECT_FAILS(aclrtSynchronizeStream(start), kDead, "no live stream");
}

TEST_F(Ascend, AQueuedFailureIsReturnedOnceByTheNextWait) {
  aclrtEvent event = nullptr;
  EXPECT_OK(aclrtCreateEvent(&event));
  const std::function<int()> waits[] = {[&] { return aclrtSynchronizeStream(stream); },
                                        [&] { return aclrtSynchronizeEvent(event); },
                                        aclrtSynchronizeDevice, [] { return aclrtResetDevice(0); }};
  for (const auto& wait : waits) {
    void* freed = allocate(8);
    char* later = upload(std::vector<char>{0});
    Gate gate(stream);
    EXPECT_OK(aclrtMemsetAsync(freed, 8, 0, 8, stream));
    EXPECT_OK(aclrtMemsetAsync(later, 1, 3, 1, stream));
    EXPECT_OK(aclrtRecordEvent(event, stream));
    EXPECT_OK(aclrtFree(freed));
    gate.open();
    EXPECT_FAILS(wait(), kInvalid, "aclrtMemsetAsync: the memory of devPtr was freed before");
    EXPECT_OK(wait());
    EXPECT_EQ(*later, 3);
  }
}

TEST_F(Ascend, ThreadsShareTheRuntime) {
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([id] {
      EXPECT_OK(aclrtSetDevice(0));
      for (int i = 0; i < 20; ++i) {
        aclrtStream own = nullptr;
        EXPECT_OK(i % 2 == 0 ? aclrtCreateStream(&own) : ACL_SUCCESS);
        auto* block = static_cast<char*>(allocate(1));
        EXPECT_OK(aclrtMemsetAsync(block, 1, id + i, 1, own));
        EXPECT_OK(own != nullptr ? aclrtDestroyStream(own) : aclrtSynchronizeStream(own));
        EXPECT_EQ(*block, id + i);
        EXPECT_OK(aclrtFree(block));
      }
      EXPECT_OK(aclrtResetDevice(0));
    });
  }
}

// Returns the wait status of a forked child that exits with what `body` returns.
int in_child(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::exit(body());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Sanitizers and qemu cannot follow a child of a threaded process that starts threads itself.
bool children_may_start_threads() {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  return false;
#else
  return std::getenv("QEMU_LD_PREFIX") == nullptr;
#endif
}

TEST_F(Ascend, AForkedChildStartsAfresh) {
  if (!children_may_start_threads()) GTEST_SKIP() << "needs a plain, native build";
  Gate gate(stream);
  const auto child = [&] {
    char byte = 0;
    return aclrtSynchronizeStream(stream) != ACL_ERROR_UNINITIALIZE || aclInit(nullptr) != 0 ||
           aclrtSetDevice(0) != 0 || aclrtSynchronizeStream(stream) != kDead ||
           aclrtMemsetAsync(&byte, 1, 4, 1, nullptr) != 0 || aclrtSynchronizeDevice() != 0 ||
           byte != 4;
  };
  EXPECT_EQ(in_child(child), 0);
  gate.open();
  EXPECT_OK(aclrtSynchronizeStream(stream));
}

// The work after the first task would end the process with status 9.
[[noreturn]] void exit_with_work_queued(bool destructor_waits) {
  alarm(60);
  if (destructor_waits) std::atexit([] { aclrtSynchronizeDevice(); });
  std::atexit([] { usleep(20'000); });  // Gives a faulty stream time to continue.
  aclInit(nullptr);
  aclrtSetDevice(0);
  const auto queue = [](void (*body)()) {
    ascend::enqueue("test", nullptr, [=](ascend::Runtime&) { return ascend::Work{{}, body}; });
  };
  queue([] {
    for (bool exiting = false; !exiting; std::this_thread::yield()) {
      ascend::enter("test", [&](ascend::Runtime& runtime) { exiting = runtime.streams.exiting(); });
    }
  });
  queue([] { _exit(9); });
  std::exit(0);
}

TEST(AscendDeathTest, ExitRunsQueuedWorkOnlyIfSomeoneWaits) {
  if (std::getenv("QEMU_LD_PREFIX") != nullptr) GTEST_SKIP() << "qemu cannot start this program";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_work_queued(false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_work_queued(true), testing::ExitedWithCode(9), "");
}

}  // namespace
}  // namespace lanewise::test
