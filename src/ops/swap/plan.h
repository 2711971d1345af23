#pragma once

// Reduces a swap to a stack of matrices and cuts it into tiles. It is a pure function of the
// layouts and the cache sizes.

#include <cstddef>
#include <cstdint>

#include "core/machine.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Three numbers: for the stack of matrices, and for the rows and the columns of the input.
struct Triple {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
};

// Element (b, r, c) moves from its place under `from_strides` to its place under `to_strides`.
struct SwapBlock {
  const std::byte* from;
  std::byte* to;
  Triple size;
  Triple from_strides;
  Triple to_strides;

  SwapBlock part(Triple start, Triple part_size) const {
    const auto offset = [&](Triple strides) {
      return start.batch * strides.batch + start.row * strides.row + start.column * strides.column;
    };
    return {from + offset(from_strides), to + offset(to_strides), part_size, from_strides,
            to_strides};
  }
};

// Streaming stores reach full speed from runs of two cache lines on, whereas reads need runs of a
// KB or two. So bands are only this high, in bytes of output, and wide.
inline constexpr std::int64_t kBandBytes = 2 * kCacheLine;

enum class SwapMethod : std::uint8_t {
  copy,    // Both sides run fastest along the same axis, so nothing needs turning.
  direct,  // Tiles go straight to the output, which is in cache or has gaps.
  bands,   // Large matrices, streamed a band of rows at a time.
  units,   // Thin or small matrices, streamed a few cache lines at a time.
};

struct SwapPlan {
  SwapMethod method;
  int width;
  SwapBlock whole;  // Its batch is the innermost of the leading axes.
  Dims outer_lengths;
  Dims outer_from_strides;
  Dims outer_to_strides;

  Triple tile;
  Triple tile_counts;
  std::int64_t tiles;
  std::int64_t scratch_bytes;  // For each thread.

  // For `units` only.
  Triple unit;        // What is turned between two bursts of prefetching and streaming.
  bool dense_output;  // The output of a unit is one run of bytes.
  std::int64_t lead;  // How many bytes the prefetches are ahead.
  Triple buffer_strides;
  std::int64_t buffer_bytes;

  SwapBlock tile_at(std::int64_t index) const;
};

// The tensors have passed the operator's checks, and are not empty.
SwapPlan plan_swap(const TensorView& x, const TensorView& out, const CacheSizes& caches);

}  // namespace lanewise::detail
