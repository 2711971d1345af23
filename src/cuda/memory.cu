// This file allocates device memory for callers that set no Context::allocate.

#include <atomic>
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
  RelaxedCapture() { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCapture() { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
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

// Unlike std::thread::id, this number is not used again when a thread has ended.
std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> next = 0;
  thread_local const std::uint64_t number = next++;
  return number;
}

struct Free {
  int device;
  cudaStream_t stream;
  bool pooled;
  std::uint64_t thread = thread_number();

  void operator()(void* block) const {
    // The null stream is that of the current device.
    int previous = device;
    ignore(cudaGetDevice(&previous));
    if (previous != device) ignore(cudaSetDevice(device));
    // Queued kernels may still use the block. No thread can name another's per-thread stream, so
    // it has to wait for them all.
    if (stream == cudaStreamPerThread && thread != thread_number()) {
      ignore(cudaDeviceSynchronize());
    } else if (!pooled) {
      ignore(cudaStreamSynchronize(stream));
    }
    ignore(pooled ? cudaFreeAsync(block, stream) : cudaFree(block));
    if (previous != device) ignore(cudaSetDevice(previous));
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
