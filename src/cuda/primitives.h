#pragma once

// Steps over whole arrays in device memory, from CUB and the CUDA runtime.

#include <cstddef>
#include <cstdint>
#include <span>

#include "cuda/queue.h"

namespace lanewise::detail::gpu {

struct Pairs {
  std::uint64_t* keys;
  std::uint32_t* values;
};

// The workspace that suffices for both sort_pairs() and running_sum().
std::int64_t workspace_bytes(const Queue& queue, int count, int key_bits);

// Sorts stably by keys below 2^key_bits. Both arguments are overwritten, and one is returned.
Pairs sort_pairs(const Queue& queue, std::span<std::byte> workspace, Pairs pairs, Pairs spare,
                 int count, int key_bits);

// Replaces each value with the sum up to and including it.
void running_sum(const Queue& queue, std::span<std::byte> workspace, std::uint32_t* values,
                 int count);

// memset, in the order of the stream.
void fill_bytes(const Queue& queue, void* to, int value, std::int64_t bytes);

// Waits for the stream.
void read_back(const Queue& queue, const std::uint32_t* values, std::span<std::uint32_t> host);

}  // namespace lanewise::detail::gpu
