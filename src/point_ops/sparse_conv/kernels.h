#pragma once

// These kernels do the arithmetic of a sparse convolution.

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/machine.h"
#include "grouping/rows.h"
#include "point_ops/sparse_conv/table.h"

namespace lanewise::detail {

// The matrix on the right of a product is cut into panels of this many columns, each of them
// stored as [depth, kPanel] and filled up with zeros. This is so on every instruction set.
inline constexpr std::int64_t kPanel = 16;

// Returns the depth that a packed weight gives each panel. Neighbouring panels then begin in
// different sets of the L1 cache.
inline std::int64_t packed_depth(std::int64_t depth) {
  return depth < 64 ? depth : round_up(depth - 16, 32) + 16;
}

// For each pair of a list, the row `slot` of `sums` gains the row `input` of `left` times `right`.
// A sum takes one fused multiply-add for each step of the depth, in ascending order.
struct Product {
  const std::byte* left;
  std::int64_t left_row;   // This is the distance in bytes between rows,
  std::int64_t left_step;  // and this between the floats of a row.
  std::int64_t depth;
  const float* right;
  std::int64_t right_panel;  // This is the distance in floats between panels.
  std::int64_t panels;
  float* sums;
  std::int64_t sums_row;
  // If these are set, step i takes the float `inputs[i]` of a row on the left, and the row
  // `slots[i]` of a panel.
  const std::uint32_t* inputs = nullptr;
  const std::uint8_t* slots = nullptr;
};

// Returns the bytes that take as long to move as this many rows take to multiply.
inline std::int64_t product_cost(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  const double cost = static_cast<double>(rows) * static_cast<double>(depth + kPanel) *
                      static_cast<double>(columns + kPanel) / 4;
  return static_cast<std::int64_t>(std::min<double>(cost, kMaxBytes));
}

// Prefetches some columns of one tap's share of the rows, so that the products hide the misses.
inline void prefetch_share(const RowView& matrix, std::span<const std::uint32_t> rows,
                           std::int64_t tap, std::int64_t taps, std::int64_t column,
                           std::int64_t columns) {
  const std::int64_t size = size_of(matrix.dtype);
  const std::int64_t share = ceil_div(kTileRows, taps);
  for (std::int64_t i = tap * share; i < std::min(std::ssize(rows), (tap + 1) * share); ++i) {
    for (std::int64_t at = 0; at < columns * size; at += kCacheLine) {
      prefetch(matrix[rows[i]], column * size + at);
    }
  }
}

// Takes some columns of a tile's sums through the epilogue, and into the result.
struct Finish {
  const float* sums;
  std::int64_t sums_row;
  const std::uint32_t* rows;
  std::int64_t count;
  std::int64_t first_column;
  std::int64_t columns;
  bool unsigned_zero = false;    // If set, a sum of -0 counts as 0.
  const float* scale = nullptr;  // Without it there is no shift. Both are padded to whole panels.
  const float* shift = nullptr;
  RowView residual{};  // It is float32, or has no data.
  bool relu = false;
  RowView out;
};

// Describes up to kPanel rows of a weight, for one tap.
struct WeightBlock {
  const std::byte* data;
  std::int64_t rows;
  std::int64_t row_stride;
  std::int64_t depth;
  std::int64_t depth_stride;
};

struct ConvKernels {
  // No slot may occur twice in the list.
  void (*multiply)(const Product& product, PairList list);
  void (*finish)(const Finish& finish);
  void (*pack)(const WeightBlock& block, float* panel);
  // Copies rows of float32 into panels, which are `count | 1` deep to spread them over the cache.
  void (*gather)(const RowView& matrix, const std::uint32_t* rows, std::int64_t count,
                 float* panels);
};

// `dtype` is that of the result for `finish`, and that of the weight for `pack`.
ConvKernels conv_kernels(Isa isa, DType dtype);

}  // namespace lanewise::detail
