// This file checks the arguments of gather_to_points, and allocates its result.

#include <cmath>

#include "core/element_bits.h"
#include "cuda/result.h"
#include "grouping/rows.h"
#include "lanewise/scatter.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/checks.h"

namespace lanewise {
namespace {

using namespace detail;

void check_ids(const char* op, const TensorView& voxel_ids) {
  check_index_dtype(op, "voxel_ids", voxel_ids);
  if (voxel_ids.rank() != 1) {
    fail_value(op, "voxel_ids has shape ", voxel_ids.shape(), ", expected one axis");
  }
}

}  // namespace

Tensor gather_to_points(const TensorView& features, const TensorView& voxel_ids, Scalar fill,
                        const Context& context) {
  constexpr const char* kOp = "gather_to_points";
  const DType dtype = features.dtype();
  if (is_complex(dtype)) fail_type(kOp, "features has dtype ", dtype, ", expected a real one");
  const TensorView matrix = as_matrix(features);
  check_matrix(kOp, "features", matrix);
  const std::uint64_t bits = element_bits(kOp, "fill", fill, dtype);
  if (is_float(dtype) && std::isinf(float_value(dtype, bits)) && !std::isinf(fill.to_double())) {
    fail_value(kOp, "fill is ", fill.to_double(), ", which ", dtype,
               " cannot hold; pass an infinity");
  }
  check_ids(kOp, voxel_ids);
  check_same_device(kOp, "voxel_ids", voxel_ids, "features", features);
  Dims shape = features.shape();
  shape[0] = voxel_ids.size();
  Tensor out = allocate_on(kOp, features.device(), dtype, shape, context);
  if (out.device().type == DeviceType::cuda) {
    gpu::gather_to_points({kOp, out.device(), context}, matrix, voxel_ids, bits, out);
  } else {
    cpu::gather_to_points(kOp, matrix, voxel_ids, bits, out, context);
  }
  return out;
}

}  // namespace lanewise
