#pragma once

// These operators run convolutions and pools on the active cells of a 2-D or 3-D grid, on the CPU.
//
// Coordinates are int32 or int64 [N, 1 + D], in any order: the sample, and then the axes in the
// order of `spatial_shape`. Features, weights and the like are float32, float16 or bfloat16. The
// arithmetic is in float32, and a result has the dtype of the features.

#include <cstdint>
#include <optional>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Output cell `o` takes tap `t` from input cell `o * stride - padding + t * dilation`. Each list
/// has one entry, or one for each axis.
struct SparseKernel {
  Dims size;
  Dims stride{1};
  Dims padding{0};
  Dims dilation{1};
  /// The output has exactly the input's cells, in their order. The kernel must then be odd, with a
  /// stride of 1, and it is centred whatever `padding` says. Otherwise the output has every cell
  /// that an input reaches, in ascending order.
  bool submanifold = false;
};

/// Says which rows of a layer's input each row of its output reads.
struct KernelMap {
  /// Returns the map with input and output exchanged, and the taps as they are.
  KernelMap inverse() const {
    return {input_coors, input_shape, coors, spatial_shape, kernel_size, table, !inverted};
  }

  Tensor coors;  ///< These are the output's cells.
  Dims spatial_shape;
  Tensor input_coors;  ///< This views the coordinates that were given.
  Dims input_shape;
  Dims kernel_size;
  Tensor table;  ///< The pairs, in a private format. Operators read only this and `inverted`.
  bool inverted = false;
};

/// If a cell occurs twice, a regular layer adds up its rows. In a submanifold layer the central tap
/// reads the output's own row, and any other tap reads the first row of a cell.
LANEWISE_API KernelMap kernel_map(const TensorView& coors, const SparseKernel& kernel,
                                  const Dims& spatial_shape, const Context& context = {});

/// Holds a copy of a weight [C_out, *kernel, C_in] in the order in which sparse_conv() reads it.
class LANEWISE_API PackedWeight {
 public:
  explicit PackedWeight(const TensorView& weight, const Context& context = {});

  const Dims& shape() const noexcept { return shape_; }
  /// Returns the values, in a private order.
  const float* data() const noexcept { return static_cast<const float*>(values_.data()); }

 private:
  Dims shape_;
  Tensor values_;
};

/// A convolution gives `relu((sum + bias) * scale + shift + residual)`, as far as these are set.
struct Epilogue {
  std::optional<TensorView> bias{};      ///< [C_out]
  std::optional<TensorView> scale{};     ///< [C_out]
  std::optional<TensorView> shift{};     ///< [C_out]
  std::optional<TensorView> residual{};  ///< [M, C_out]
  bool relu = false;
};

/// Convolves `features` [N, C_in], and returns [M, C_out].
LANEWISE_API Tensor sparse_conv(const TensorView& features, const PackedWeight& weight,
                                const KernelMap& pairs, const Epilogue& epilogue = {},
                                const Context& context = {});

/// Writes the result to a contiguous `out`, which may be the residual.
LANEWISE_API void sparse_conv(const TensorView& features, const PackedWeight& weight,
                              const KernelMap& pairs, const Epilogue& epilogue,
                              const TensorView& out, const Context& context = {});

/// Returns the float32 gradient of the weight, given that of the result, [M, C_out]. The gradient
/// of the features is sparse_conv() of `grad` on `pairs.inverse()`, with the weight's first and
/// last axes exchanged.
LANEWISE_API Tensor sparse_conv_weight_gradient(const TensorView& grad, const TensorView& features,
                                                const KernelMap& pairs,
                                                const Context& context = {});

/// Returns each channel's maximum over the rows that an output reads, or 0 if it reads none. A NaN
/// beats every number. If `winners` is given, it receives the int32 rows [M, C] of those maxima, or
/// -1. Among equal maxima, the first tap wins.
LANEWISE_API Tensor sparse_max_pool(const TensorView& features, const KernelMap& pairs,
                                    Tensor* winners = nullptr, const Context& context = {});

/// Places `features` [N, C] of any dtype on a zeroed [batch_size, C, *spatial_shape]. If rows share
/// a cell, the last one wins.
LANEWISE_API Tensor to_dense(const TensorView& features, const TensorView& coors,
                             std::int64_t batch_size, const Dims& spatial_shape,
                             const Context& context = {});

/// Returns the gradient [N, C] of to_dense() with respect to `features`, given that of its result.
LANEWISE_API Tensor to_dense_backward(const TensorView& grad, const TensorView& coors,
                                      const Context& context = {});

}  // namespace lanewise
