#pragma once

// This planner chooses the CPU's method for a layout, and cuts the layout into tiles. The plan is a
// pure function of the layout and the cache sizes.

#include <variant>

#include "core/machine.h"
#include "tensor_ops/permute/band_plan.h"
#include "tensor_ops/permute/layout.h"

namespace lanewise::detail {

// Holds a size, a position or strides in a stack of matrices. Rows and columns are those of the
// input.
struct Triple {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t column;
};

// Element (b, r, c) moves from its place under `from_strides` to its place under `to_strides`.
struct SwapBlock {
  const std::byte* from;
  std::byte* to;
  std::int64_t width;
  Triple size;
  Triple from_strides;
  Triple to_strides;

  SwapBlock part(Triple start, Triple part_size) const {
    const auto offset = [&](Triple strides) {
      return start.batch * strides.batch + start.row * strides.row + start.column * strides.column;
    };
    return {from + offset(from_strides),
            to + offset(to_strides),
            width,
            part_size,
            from_strides,
            to_strides};
  }
};

// Nothing is transposed, so the element-wise planner copies the data.
struct CopyPlan {};

// Tiles go straight to the output, which is in cache or has no dense axis.
struct TilePlan {
  SwapBlock whole;  // Its batch is one of the layout's other axes, and the rest are the outer ones.
  Dims outer_lengths;
  Dims outer_from_strides;
  Dims outer_to_strides;
  Triple tile;
  Triple tile_counts;
  std::int64_t tiles;

  SwapBlock tile_at(std::int64_t index) const;
};

// Tiles of thin or small matrices are streamed out a unit of a few cache lines at a time.
struct UnitPlan : TilePlan {
  bool dense_output;  // A unit has all the rows, so its output is one run of bytes.
  Triple unit;        // This much is transposed between two bursts of prefetching and streaming.
  Triple buffer_strides;
  std::int64_t buffer_bytes;   // There are two buffers of this size.
  std::int64_t scratch_bytes;  // Each thread needs this much.
};

using PermutePlan = std::variant<CopyPlan, TilePlan, UnitPlan, BandPlan>;

// The layout is not empty.
PermutePlan plan_permute(const PermuteLayout& layout, const CacheSizes& caches);

}  // namespace lanewise::detail
