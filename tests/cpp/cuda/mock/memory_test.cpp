// These tests check the calls that allocate and free device memory, on a mock runtime whose device
// 1 has no memory pools.

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "cuda/primitives.h"
#include "cuda/runtime.h"
#include "support.h"

namespace {

std::string calls;
bool capturing = false;
cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;
int block = 0;

cudaError_t note(const char* call, void** result = nullptr) {
  calls.append(call).append(";");
  if (result != nullptr) *result = &block;
  return cudaSuccess;
}

}  // namespace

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

void check(const Queue&, cudaError_t) {}
DeviceScope::DeviceScope(const Queue&) {}
DeviceScope::~DeviceScope() {
  if (switched_) cudaSetDevice(previous_);
}
bool is_capturing(const Queue&) { return capturing; }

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
}

}  // namespace
}  // namespace lanewise::detail::gpu
