#pragma once

// These functions get arguments that have passed the checks.

#include <array>
#include <cstdint>
#include <span>

#include "lanewise/sparse.h"
#include "point_ops/sparse_conv/map_kernels.h"
#include "point_ops/sparse_conv/table.h"

namespace lanewise::detail {

struct MapRequest {
  const char* op;
  TableHeader header;
  Axes stride;
  Axes padding;
  Axes dilation;
  Axes output_shape;
  std::span<const SparseCell> cells;
  SparseCell lowest;  // These two bound the cells.
  SparseCell highest;
};

// Numbers the cells of a box in ascending order.
struct KeyGrid {
  // Refuses a box whose keys, or their sums, could overflow.
  KeyGrid(const char* op, const std::array<std::int64_t, 4>& sides);

  std::array<std::int64_t, 4> steps{};
  std::int64_t volume = 1;
  int bits = 0;  // Keys up to `volume` itself have this many bits.
};

namespace cpu {

Table submanifold_map(const MapRequest& request, const Context& context);

// `coors` receives the output's cells.
Table regular_map(const MapRequest& request, Tensor& coors, const Context& context);

Tensor pack_weight(const char* op, const TensorView& weight, const Context& context);

void sparse_conv(const char* op, const TensorView& features, const PackedWeight& weight,
                 const Table& table, const Epilogue& epilogue, const TensorView& out,
                 const Context& context);

// If `inverted`, the features belong to the table's outputs, and `grad` to its inputs.
void weight_gradient(const char* op, const TensorView& grad, const TensorView& features,
                     const Table& table, bool inverted, const TensorView& out,
                     const Context& context);

// `winners` may be null.
void sparse_max_pool(const char* op, const TensorView& features, const Table& table,
                     const TensorView& out, std::int32_t* winners, const Context& context);

}  // namespace cpu
}  // namespace lanewise::detail
