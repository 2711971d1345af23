#include <limits>
#include <map>
#include <mutex>
#include <new>

#include "core/fail.h"
#include "core/once.h"
#include "cuda/layer.h"
#include "cuda/runtime.h"

namespace lanewise::detail::gpu {
namespace {

// CUDA's default pool gives all idle memory back at each synchronisation, and mapping it again
// takes longer than voxelizing a scan. Ours keeps this much.
constexpr std::uint64_t kIdleBytes = std::uint64_t{256} << 20;

struct Pools {
  std::mutex mutex;
  std::map<int, cudaMemPool_t> of_device;
};

cudaMemPool_t pool_of(const Queue& queue) {
  static Once<Pools> once;
  Pools& pools = once.get([] { return Pools(); });
  const std::lock_guard lock(pools.mutex);
  cudaMemPool_t& pool = pools.of_device[queue.device.index];
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, queue.device.index};
    check(queue, cudaMemPoolCreate(&pool, &properties));
    std::uint64_t idle_bytes = kIdleBytes;
    check(queue, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &idle_bytes));
  }
  return pool;
}

const char* advice_for(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "; the NVIDIA driver is missing, or older than this build's CUDA toolkit";
    case cudaErrorNoKernelImageForDevice:
      return "; add this GPU to CMAKE_CUDA_ARCHITECTURES (sm_80 or later) and rebuild";
    default:
      return "";
  }
}

}  // namespace

void check(const Queue& queue, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call that asks for the last error would fail too.
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  fail_runtime(queue.op, "CUDA failed on ", queue.device, ": ", cudaGetErrorString(status),
               advice_for(status));
}

DeviceScope::DeviceScope(const Queue& queue) {
  check(queue, cudaGetDevice(&previous_));
  switched_ = previous_ != queue.device.index;
  if (switched_) check(queue, cudaSetDevice(queue.device.index));
}

DeviceScope::~DeviceScope() {
  if (switched_) cudaSetDevice(previous_);
}

std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes) {
  const DeviceScope scope(queue);
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  check(queue, cudaMallocFromPoolAsync(&memory, bytes, pool_of(queue), stream_of(queue)));
  return {memory, [device = queue.device.index, stream = stream_of(queue)](void* block) {
            // The null stream is that of the current device. A deleter cannot report errors.
            int previous = device;
            cudaGetDevice(&previous);
            if (previous != device) cudaSetDevice(device);
            cudaFreeAsync(block, stream);
            if (previous != device) cudaSetDevice(previous);
          }};
}

void launch_entry(const Queue& queue, std::int64_t blocks, const void* entry, const void* kernel) {
  if (blocks == 0) return;
  if (blocks > std::numeric_limits<int>::max()) {
    fail_runtime(queue.op, "the tensors need ", blocks, " blocks, more than a CUDA grid holds");
  }
  const DeviceScope scope(queue);
  void* argument = const_cast<void*>(kernel);
  check(queue, cudaLaunchKernel(entry, dim3(static_cast<unsigned>(blocks)), dim3(kThreads),
                                &argument, 0, stream_of(queue)));
}

}  // namespace lanewise::detail::gpu
