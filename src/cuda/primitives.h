#pragma once

// These operations on whole arrays in device memory come from CUB and the CUDA runtime.

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/fail.h"
#include "cuda/queue.h"

namespace lanewise::detail::gpu {

struct Pairs {
  std::uint64_t* keys;
  std::uint32_t* values;
};

// These return the sizes of the workspaces that sort_pairs() and running_sum() need.
std::int64_t sort_workspace_bytes(const Queue& queue, int count, int key_bits);
std::int64_t sum_workspace_bytes(const Queue& queue, std::int64_t count);

// Sorts stably by keys below 2^key_bits. Both arguments are overwritten, and one is returned.
Pairs sort_pairs(const Queue& queue, std::span<std::byte> workspace, Pairs pairs, Pairs spare,
                 int count, int key_bits);

// Replaces each value with the sum up to and including it.
void running_sum(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* values,
                 std::int64_t count);

// Queues a memset on the stream.
void fill_bytes(const Queue& queue, void* to, int value, std::int64_t bytes);

// Returns whether the stream is capturing a CUDA graph, and so cannot be waited for.
bool is_capturing(const Queue& queue);

// Copies device memory to the host, and waits for the stream.
void copy_to_host(const Queue& queue, void* to, const void* from, std::int64_t bytes);

// Copies the first `columns` elements of a matrix's row to the host, so that an error can show
// them.
inline void copy_row_to_host(const Queue& queue, std::byte* to, const TensorView& matrix,
                             std::int64_t row, std::int64_t columns) {
  const int width = size_of(matrix.dtype());
  const auto* const from = static_cast<std::byte*>(matrix.data()) + row * matrix.byte_strides()[0];
  for (std::int64_t column = 0; column < columns; ++column) {
    copy_to_host(queue, to + column * width, from + column * matrix.byte_strides()[1], width);
  }
}

// Copies one object to the host, and waits for the stream. It refuses a stream that is capturing.
template <class T>
T read_back(const Queue& queue, const T* from) {
  if (is_capturing(queue)) {
    fail_runtime(queue.op,
                 "the call must wait for a result that depends on the data, so it cannot be "
                 "captured in a CUDA graph");
  }
  T value{};
  copy_to_host(queue, &value, from, sizeof value);
  return value;
}

}  // namespace lanewise::detail::gpu
