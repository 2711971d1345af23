#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/primitives.h"
#include "cuda/runtime.h"

namespace lanewise::detail::gpu {
namespace {

// CUB's scan spills registers on sm_90 with its own sum, and on sm_80 with a 32-bit count.
struct Add {
  __device__ std::uint32_t operator()(std::uint32_t a, std::uint32_t b) const { return a + b; }
};

// CUB takes the thread's last error for one of its own, even if the application has handled it.
// Forgetting it hides no fault of the device, as every later call reports such a fault again.
void forget_last_error() { cudaGetLastError(); }

// As in CUB, a null workspace asks for its size.
Pairs sort(const Queue& queue, void* workspace, std::size_t& bytes, Pairs pairs, Pairs spare,
           int count, int key_bits) {
  cub::DoubleBuffer<std::uint64_t> keys(pairs.keys, spare.keys);
  cub::DoubleBuffer<std::uint32_t> values(pairs.values, spare.values);
  forget_last_error();
  check(queue, cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, values, count, 0, key_bits,
                                               stream_of(queue)));
  return {keys.Current(), values.Current()};
}

void sum(const Queue& queue, void* workspace, std::size_t& bytes, std::uint32_t* values,
         std::int64_t count) {
  forget_last_error();
  check(queue, cub::DeviceScan::InclusiveScan(workspace, bytes, values, values, Add(), count,
                                              stream_of(queue)));
}

}  // namespace

std::int64_t sort_workspace_bytes(const Queue& queue, int count, int key_bits) {
  const DeviceScope scope(queue);
  std::size_t bytes = 0;
  sort(queue, nullptr, bytes, {}, {}, count, key_bits);
  return static_cast<std::int64_t>(bytes);
}

std::int64_t sum_workspace_bytes(const Queue& queue, std::int64_t count) {
  const DeviceScope scope(queue);
  std::size_t bytes = 0;
  sum(queue, nullptr, bytes, nullptr, count);
  return static_cast<std::int64_t>(bytes);
}

Pairs sort_pairs(const Queue& queue, std::span<std::byte> workspace, Pairs pairs, Pairs spare,
                 int count, int key_bits) {
  const DeviceScope scope(queue);
  std::size_t bytes = workspace.size();
  return sort(queue, workspace.data(), bytes, pairs, spare, count, key_bits);
}

void running_sum(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* values,
                 std::int64_t count) {
  const DeviceScope scope(queue);
  std::size_t bytes = workspace.size();
  sum(queue, workspace.data(), bytes, values, count);
}

void fill_bytes(const Queue& queue, void* to, int value, std::int64_t bytes) {
  if (bytes == 0) return;
  const DeviceScope scope(queue);
  check(queue, cudaMemsetAsync(to, value, bytes, stream_of(queue)));
}

bool is_capturing(const Queue& queue) {
  const DeviceScope scope(queue);
  cudaStreamCaptureStatus capture{};
  check(queue, cudaStreamIsCapturing(stream_of(queue), &capture));
  return capture != cudaStreamCaptureStatusNone;
}

void copy_to_host(const Queue& queue, void* to, const void* from, std::int64_t bytes) {
  const DeviceScope scope(queue);
  check(queue, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_of(queue)));
  check(queue, cudaStreamSynchronize(stream_of(queue)));
}

}  // namespace lanewise::detail::gpu
