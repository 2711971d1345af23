// This file checks the arguments of scatter_reduce and its gradient, and allocates the results.

#include "lanewise/scatter.h"

#include <optional>

#include "cuda/result.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/checks.h"
#include "point_ops/segment/internal.h"

namespace lanewise {
namespace {

using namespace detail;

void check_reduction(const char* op, const TensorView& features, Reduce reduce) {
  if (reduce > Reduce::max) {
    fail_value(op, "unknown reduction ", static_cast<int>(reduce), ", expected sum, mean or max");
  }
  check_float_dtype(op, "features", features);
  check_matrix(op, "features", features);
}

}  // namespace

Scattered scatter_reduce(const TensorView& features, const TensorView& coors, Reduce reduce,
                         const Context& context) {
  constexpr const char* kOp = "scatter_reduce";
  check_reduction(kOp, features, reduce);
  check_index_dtype(kOp, "coors", coors);
  check_coors_shape(kOp, coors);
  check_same_rows(kOp, "coors", coors, features);
  check_same_device(kOp, "coors", coors, "features", features);
  std::optional<Scattered> result;
  const auto reserve = [&](std::int64_t voxels) -> const Scattered& {
    const auto make = [&](DType dtype, const Dims& shape) {
      return allocate_on(kOp, features.device(), dtype, shape, context);
    };
    return result.emplace(Scattered{make(features.dtype(), {voxels, features.shape()[1]}),
                                    make(DType::int32, {voxels, coors.shape()[1]}),
                                    make(DType::int32, {voxels}),
                                    make(DType::int64, {coors.shape()[0]})});
  };
  if (features.device().type == DeviceType::cuda) {
    gpu::scatter_reduce({kOp, features.device(), context}, features, coors, reduce, reserve);
  } else {
    cpu::scatter_reduce(kOp, features, coors, reduce, reserve, context);
  }
  return *std::move(result);
}

Tensor scatter_reduce_backward(const TensorView& grad, const TensorView& features,
                               const TensorView& voxel_ids, Reduce reduce, const Context& context) {
  constexpr const char* kOp = "scatter_reduce_backward";
  check_reduction(kOp, features, reduce);
  return segment_gradient({kOp, "features", "voxel_ids"}, grad, features, voxel_ids, reduce,
                          context);
}

}  // namespace lanewise
