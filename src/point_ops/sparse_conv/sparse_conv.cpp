// This file checks the arguments of the operators on a kernel map, and allocates their results.

#include "core/overlap.h"
#include "point_ops/sparse_conv/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kConv = "sparse_conv";

void check_floats(const char* op, Name name, const TensorView& tensor) {
  require_cpu(op, name, tensor);
  if (!is_float(tensor.dtype()) || tensor.dtype() == DType::float64) {
    fail_type(op, name, " has dtype ", tensor.dtype(), ", expected float32, float16 or bfloat16");
  }
}

void check_floats(const char* op, Name name, const TensorView& tensor, const Dims& shape) {
  check_floats(op, name, tensor);
  if (tensor.shape() != shape) {
    fail_value(op, name, " has shape ", tensor.shape(), ", expected ", shape);
  }
}

// `side` says which cells of the map the rows belong to.
void check_rows(const char* op, Name name, const TensorView& matrix, std::int64_t cells,
                const char* side) {
  check_floats(op, name, matrix);
  if (matrix.rank() != 2 || matrix.shape()[0] != cells) {
    fail_value(op, name, " has shape ", matrix.shape(), ", expected [", cells,
               ", C]: one row for each ", side, " cell of pairs");
  }
}

// Returns the table in the map's own direction, once the features are known to fit it.
Table table_for(const char* op, const TensorView& features, const KernelMap& pairs,
                const Context& context) {
  const Table table(op, pairs.table, context);
  check_rows(op, "features", features, pairs.inverted ? table.outputs : table.inputs, "input");
  return pairs.inverted ? table.inverse(op, context) : table;
}

Dims conv_shape(const TensorView& features, const PackedWeight& weight, const Table& table,
                const Epilogue& epilogue) {
  const std::int64_t channels = weight.shape()[0];
  if (const Dims fits = table.weight_shape(channels, features.shape()[1]); weight.shape() != fits) {
    fail_value(kConv, "weight has shape ", weight.shape(), ", expected ", fits,
               ": C_out, the kernel of pairs, and the channels of features");
  }
  Dims shape{table.outputs, channels};
  checked_bytes(kConv, DType::float32, shape);
  if (epilogue.bias) check_floats(kConv, "bias", *epilogue.bias, {channels});
  if (epilogue.scale) check_floats(kConv, "scale", *epilogue.scale, {channels});
  if (epilogue.shift) check_floats(kConv, "shift", *epilogue.shift, {channels});
  if (epilogue.residual) check_floats(kConv, "residual", *epilogue.residual, shape);
  return shape;
}

}  // namespace

PackedWeight::PackedWeight(const TensorView& weight, const Context& context)
    : shape_(weight.shape()) {
  check_floats(kConv, "weight", weight);
  std::int64_t taps = weight.rank() == 4 || weight.rank() == 5 ? 1 : 0;
  for (std::size_t axis = 1; taps > 0 && axis + 1 < weight.rank(); ++axis) {
    taps *= std::min(shape_[axis], kMostTaps + 1);
  }
  if (taps < 1 || taps > kMostTaps) {
    fail_value(kConv, "weight has shape ", shape_,
               ", expected [C_out, *kernel, C_in], with a kernel of 2 or 3 axes and 1 to ",
               kMostTaps, " taps");
  }
  values_ = cpu::pack_weight(kConv, weight, context);
}

Tensor sparse_conv(const TensorView& features, const PackedWeight& weight, const KernelMap& pairs,
                   const Epilogue& epilogue, const Context& context) {
  const Table table = table_for(kConv, features, pairs, context);
  Tensor out(features.dtype(), conv_shape(features, weight, table, epilogue));
  cpu::sparse_conv(kConv, features, weight, table, epilogue, out, context);
  return out;
}

void sparse_conv(const TensorView& features, const PackedWeight& weight, const KernelMap& pairs,
                 const Epilogue& epilogue, const TensorView& out, const Context& context) {
  const Table table = table_for(kConv, features, pairs, context);
  require_cpu(kConv, "out", out);
  check_output(kConv, "out", out, features.dtype(), conv_shape(features, weight, table, epilogue));
  if (!out.contiguous()) {
    fail_value(kConv, "out has byte strides ", out.byte_strides(), ", expected contiguous memory");
  }
  check_disjoint(kConv, "out", out, "features", features);
  check_disjoint(kConv, "out", out, "pairs", pairs.table);
  if (epilogue.residual) {
    check_in_place_or_disjoint(kConv, "out", out, "residual", *epilogue.residual);
  }
  cpu::sparse_conv(kConv, features, weight, table, epilogue, out, context);
}

Tensor sparse_conv_weight_gradient(const TensorView& grad, const TensorView& features,
                                   const KernelMap& pairs, const Context& context) {
  constexpr const char* kOp = "sparse_conv_weight_gradient";
  const Table table(kOp, pairs.table, context);
  check_rows(kOp, "grad", grad, pairs.inverted ? table.inputs : table.outputs, "output");
  check_rows(kOp, "features", features, pairs.inverted ? table.outputs : table.inputs, "input");
  const Dims shape = table.weight_shape(grad.shape()[1], features.shape()[1]);
  checked_bytes(kOp, DType::float32, shape);
  Tensor out(DType::float32, shape);
  cpu::weight_gradient(kOp, grad, features, table, pairs.inverted, out, context);
  return out;
}

Tensor sparse_max_pool(const TensorView& features, const KernelMap& pairs, Tensor* winners,
                       const Context& context) {
  constexpr const char* kOp = "sparse_max_pool";
  const Table table = table_for(kOp, features, pairs, context);
  const Dims shape{table.outputs, features.shape()[1]};
  checked_bytes(kOp, DType::float32, shape);
  Tensor out(features.dtype(), shape);
  const Tensor rows = winners != nullptr ? Tensor(DType::int32, shape) : Tensor();
  cpu::sparse_max_pool(kOp, features, table, out,
                       winners != nullptr ? rows.data_as<std::int32_t>() : nullptr, context);
  if (winners != nullptr) *winners = rows;
  return out;
}

}  // namespace lanewise
