// These tests check the calls that allocate and free device memory, and those of CUB, on a mock
// runtime whose device 1 has no memory pools.

#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <utility>

#include "cuda/primitives.cu"
#include "cuda/runtime.h"
#include "support.h"

namespace {

std::string calls;
bool capturing = false;
cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
int block = 0;
int per_thread_stream = 0;
cudaError_t last_error = cudaSuccess;
bool calls_fail = false;

cudaError_t note(const char* call, void** result = nullptr) {
  calls.append(call).append(";");
  if (result != nullptr) *result = &block;
  if (calls_fail) last_error = cudaErrorInvalidValue;
  return calls_fail ? last_error : cudaSuccess;
}

}  // namespace

const cudaStream_t cudaStreamPerThread = &per_thread_stream;

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaDeviceSynchronize() { return note("wait for all"); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t) { return note("fill"); }
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t) {
  return note("copy");
}
cudaError_t cudaGetDevice(int* /*device*/) { return cudaSuccess; }
cudaError_t cudaSetDevice(int /*device*/) { return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int device) {
  *value = device == 1 ? 0 : 1;
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return note("wait"); }
cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return note(thread_mode == cudaStreamCaptureModeRelaxed ? "create" : "create unsafely", pool);
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t, cudaMemPool_t, cudaStream_t) {
  return note("take from pool", memory);
}
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return note("return to pool"); }
cudaError_t cudaMalloc(void** memory, std::size_t) { return note("malloc", memory); }
cudaError_t cudaFree(void*) { return note("free"); }

namespace lanewise::detail::gpu {

void check(const Queue&, cudaError_t status) { EXPECT_EQ(status, cudaSuccess); }
DeviceScope::DeviceScope(const Queue&) {}
DeviceScope::~DeviceScope() {
  if (switched_) cudaSetDevice(previous_);
}

namespace {

std::string calls_of_one_block(int device, bool during_capture) {
  calls.clear();
  capturing = during_capture;
  EXPECT_EQ(allocate({"test", {DeviceType::cuda, device}, {}}, 100).get(), &block);
  return calls;
}

TEST(DeviceMemory, ComesFromOnePoolWithoutWaiting) {
  EXPECT_EQ(calls_of_one_block(0, true), "create;take from pool;return to pool;");
  EXPECT_EQ(thread_mode, cudaStreamCaptureModeGlobal);
  EXPECT_EQ(calls_of_one_block(0, false), "take from pool;return to pool;");
}

TEST(DeviceMemory, FallsBackWhereThereAreNoPools) {
  EXPECT_EQ(calls_of_one_block(1, false), "malloc;wait;free;");
  EXPECT_TRUE(test::refuses("cuda:1 has no memory pools", [] { calls_of_one_block(1, true); }));
  capturing = false;
}

TEST(DeviceMemory, OfAPerThreadStreamIsFreedElsewhereOnlyAfterItsKernels) {
  const auto calls_of_freeing = [](int device, void* stream, bool same_thread) {
    std::shared_ptr<void> memory;
    const auto take = [&] {
      memory = allocate({"test", {DeviceType::cuda, device}, {.stream = stream}}, 100);
    };
    const auto drop = [&] {
      calls.clear();
      memory.reset();
    };
    std::thread([&] {
      take();
      if (same_thread) drop();
    }).join();
    if (!same_thread) std::thread(drop).join();  // This thread may well have the other's id.
    return calls;
  };
  EXPECT_EQ(calls_of_freeing(2, cudaStreamPerThread, true), "return to pool;");
  EXPECT_EQ(calls_of_freeing(2, cudaStreamPerThread, false), "wait for all;return to pool;");
  EXPECT_EQ(calls_of_freeing(1, cudaStreamPerThread, false), "wait for all;free;");
  EXPECT_EQ(calls_of_freeing(2, &block, false), "return to pool;");
}

TEST(LastError, IsNeitherLeftNorClearedByADeleter) {
  for (const int device : {1, 2}) {
    for (const bool fails : {true, false}) {
      std::shared_ptr<void> memory = allocate({"test", {DeviceType::cuda, device}, {}}, 100);
      const cudaError_t earlier = last_error = fails ? cudaSuccess : cudaErrorInvalidValue;
      calls_fail = fails;
      memory.reset();
      calls_fail = false;
      EXPECT_EQ(cudaGetLastError(), earlier);
    }
  }
}

TEST(LastError, OfTheApplicationDoesNotFailCub) {
  const Context context;
  const Queue queue{"test", {DeviceType::cuda, 0}, context};
  last_error = cudaErrorInvalidValue;
  sort_workspace_bytes(queue, 10, 8);
  last_error = cudaErrorInvalidValue;
  sum_workspace_bytes(queue, 10);
  last_error = cudaErrorInvalidValue;
  sort_pairs(queue, {}, {}, {}, 10, 8);
  last_error = cudaErrorInvalidValue;
  running_sum(queue, {}, nullptr, 10);
}

}  // namespace
}  // namespace lanewise::detail::gpu
