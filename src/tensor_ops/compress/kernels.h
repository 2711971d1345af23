#pragma once

#include <cstddef>
#include <cstdint>

#include "lanewise/context.h"

namespace lanewise::detail {

inline constexpr std::int64_t kWordBits = 64;

// Each row is `width` adjacent bytes, and begins `stride` bytes after the one before.
struct Rows {
  const std::byte* first;
  std::int64_t stride;
  std::int64_t width;
  std::int64_t count;
  bool from_memory = false;  // The call's rows exceed the caches.
};

struct CompressKernels {
  // Count the bytes that are not 0, and the bits that are set, in `size` bytes.
  std::int64_t (*count_bools)(const std::byte* bools, std::int64_t size);
  std::int64_t (*count_bits)(const std::byte* bits, std::int64_t size);
  // Writes a bit for each of `size` bools.
  void (*pack)(const std::byte* bools, std::int64_t size, std::byte* bits);
  // Copies the rows whose bit is set. The words' padding is 0. Any bytes between the copies and
  // `limit` may be overwritten.
  void (*keep)(const std::uint64_t* words, const Rows& rows, std::byte* to, const std::byte* limit);
};

CompressKernels compress_kernels(Isa isa);

}  // namespace lanewise::detail
