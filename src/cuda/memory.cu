// This file allocates device memory for callers that set no Context::allocate.

#include <map>
#include <mutex>

#include "core/once.h"
#include "cuda/primitives.h"
#include "cuda/runtime.h"

namespace lanewise::detail::gpu {
namespace {

// CUDA's default pool gives all idle memory back at each synchronisation, and mapping it again
// takes longer than voxelizing a scan. Ours keeps this much.
constexpr std::uint64_t kIdleBytes = std::uint64_t{256} << 20;

// Lets this thread make the calls that CUDA forbids while any stream is capturing a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// Returns null for a device that has no memory pools.
cudaMemPool_t create_pool(const Queue& queue) {
  const RelaxedCapture relaxed;  // The process's first call may come during a capture.
  int supported = 0;
  check(queue,
        cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, queue.device.index));
  if (supported == 0) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, queue.device.index};
  cudaMemPool_t pool = nullptr;
  check(queue, cudaMemPoolCreate(&pool, &properties));
  std::uint64_t idle_bytes = kIdleBytes;
  check(queue, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &idle_bytes));
  return pool;
}

cudaMemPool_t pool_of(const Queue& queue) {
  struct Pools {
    std::mutex mutex;
    std::map<int, cudaMemPool_t> of_device;
  };
  static Once<Pools> once;
  Pools& pools = once.get([] { return Pools(); });
  const std::lock_guard lock(pools.mutex);
  const auto known = pools.of_device.find(queue.device.index);
  if (known != pools.of_device.end()) return known->second;
  return pools.of_device.emplace(queue.device.index, create_pool(queue)).first->second;
}

// A deleter cannot report errors, so this one checks none.
struct Free {
  int device;
  cudaStream_t stream;
  bool pooled;

  void operator()(void* block) const {
    // The null stream is that of the current device.
    int previous = device;
    cudaGetDevice(&previous);
    if (previous != device) cudaSetDevice(device);
    if (pooled) {
      cudaFreeAsync(block, stream);
    } else {
      cudaStreamSynchronize(stream);  // Queued kernels may still use the block.
      cudaFree(block);
    }
    if (previous != device) cudaSetDevice(previous);
  }
};

}  // namespace

std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes) {
  const DeviceScope scope(queue);
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  cudaMemPool_t pool = pool_of(queue);
  if (pool != nullptr) {
    check(queue, cudaMallocFromPoolAsync(&memory, bytes, pool, stream_of(queue)));
  } else if (is_capturing(queue)) {
    fail_runtime(queue.op, queue.device,
                 " has no memory pools, so a CUDA graph cannot allocate on it; pass buffers and a "
                 "workspace, or set Context::allocate");
  } else {
    check(queue, cudaMalloc(&memory, bytes));
  }
  return {memory, Free{queue.device.index, stream_of(queue), pool != nullptr}};
}

}  // namespace lanewise::detail::gpu
