#include "lanewise/scatter.h"

#include <optional>

#include "core/check.h"
#include "core/element_bits.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "grouping/rows.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/segment/internal.h"

namespace lanewise {
namespace {

using namespace detail;

void check_matrix(const char* op, Name name, const TensorView& matrix) {
  if (matrix.rank() != 2) {
    fail_value(op, name, " has shape ", matrix.shape(), ", expected a matrix: two axes");
  }
  check_row_count(op, name, matrix.shape()[0]);
}

void check_reduction(const char* op, const TensorView& features, Reduce reduce) {
  if (reduce > Reduce::max) {
    fail_value(op, "unknown reduction ", static_cast<int>(reduce), ", expected sum, mean or max");
  }
  check_float_dtype(op, "features", features);
  check_matrix(op, "features", features);
}

void check_coors_shape(const char* op, const TensorView& coors) {
  check_matrix(op, "coors", coors);
  if (coors.shape()[1] != 3 && coors.shape()[1] != 4) {
    fail_value(op, "coors has shape ", coors.shape(), ", expected 3 or 4 columns");
  }
}

void check_coors(const char* op, const TensorView& coors) {
  check_index_dtype(op, "coors", coors);
  check_coors_shape(op, coors);
}

// OpenPCDet casts coordinates to floats. The 16-bit floats are refused, as a cast to them may
// already have moved a pillar to another cell.
void check_canvas_coors(const char* op, const TensorView& coors) {
  const DType dtype = coors.dtype();
  if (!(is_signed_int(dtype) || is_float(dtype)) || size_of(dtype) < 4) {
    fail_type(op, "coors has dtype ", dtype,
              ", expected int32 or int64, or whole numbers in float32 or float64");
  }
  check_coors_shape(op, coors);
}

void check_ids(const char* op, const TensorView& voxel_ids) {
  check_index_dtype(op, "voxel_ids", voxel_ids);
  if (voxel_ids.rank() != 1) {
    fail_value(op, "voxel_ids has shape ", voxel_ids.shape(), ", expected one axis");
  }
}

void check_same_rows(const char* op, Name name, const TensorView& tensor,
                     const TensorView& features) {
  if (tensor.shape()[0] != features.shape()[0]) {
    fail_value(op, name, " has ", tensor.shape()[0], " rows but features has ",
               features.shape()[0]);
  }
}

constexpr const char* kCanvas = "bev_canvas";

Dims canvas_shape(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                  std::array<std::int64_t, 2> grid_size) {
  check_matrix(kCanvas, "features", features);
  check_canvas_coors(kCanvas, coors);
  check_same_rows(kCanvas, "coors", coors, features);
  const auto [nx, ny] = grid_size;
  if (batch_size < 0) fail_value(kCanvas, "batch_size is ", batch_size, ", expected 0 or more");
  if (nx < 1 || ny < 1) {
    fail_value(kCanvas, "grid_size is (", nx, ", ", ny,
               "), expected at least one cell along x and y");
  }
  check_same_device(kCanvas, "coors", coors, "features", features);
  Dims shape{batch_size, features.shape()[1], ny, nx};
  checked_bytes(kCanvas, features.dtype(), shape);
  return shape;
}

void paint(const TensorView& features, const TensorView& coors, UnusedRows unused,
           const TensorView& out, const Context& context) {
  if (out.device().type == DeviceType::cuda) {
    gpu::bev_canvas({kCanvas, out.device(), context}, features, coors, unused, out);
  } else {
    cpu::bev_canvas(kCanvas, features, coors, unused, out, context);
  }
}

}  // namespace

Scattered scatter_reduce(const TensorView& features, const TensorView& coors, Reduce reduce,
                         const Context& context) {
  constexpr const char* kOp = "scatter_reduce";
  check_reduction(kOp, features, reduce);
  check_coors(kOp, coors);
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

Tensor gather_to_points(const TensorView& features, const TensorView& voxel_ids, Scalar fill,
                        const Context& context) {
  constexpr const char* kOp = "gather_to_points";
  const DType dtype = features.dtype();
  if (is_complex(dtype)) fail_type(kOp, "features has dtype ", dtype, ", expected a real one");
  const TensorView matrix = as_matrix(features);
  check_matrix(kOp, "features", matrix);
  const std::uint64_t bits = element_bits(kOp, "fill", fill, dtype);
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

Tensor bev_canvas(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                  std::array<std::int64_t, 2> grid_size, const Context& context) {
  return bev_canvas(features, coors, batch_size, grid_size, UnusedRows::refuse, context);
}

Tensor bev_canvas(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                  std::array<std::int64_t, 2> grid_size, UnusedRows unused,
                  const Context& context) {
  Tensor out = allocate_on(kCanvas, features.device(), features.dtype(),
                           canvas_shape(features, coors, batch_size, grid_size), context);
  paint(features, coors, unused, out, context);
  return out;
}

void bev_canvas(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                std::array<std::int64_t, 2> grid_size, UnusedRows unused, const TensorView& out,
                const Context& context) {
  const Dims shape = canvas_shape(features, coors, batch_size, grid_size);
  check_same_device(kCanvas, "out", out, "features", features);
  check_output(kCanvas, "out", out, features.dtype(), shape);
  if (!out.contiguous()) {
    fail_value(kCanvas, "out has byte strides ", out.byte_strides(),
               ", expected contiguous memory");
  }
  check_disjoint(kCanvas, "out", out, "features", features);
  check_disjoint(kCanvas, "out", out, "coors", coors);
  paint(features, coors, unused, out, context);
}

Tensor bev_canvas_backward(const TensorView& grad, const TensorView& coors,
                           const Context& context) {
  return bev_canvas_backward(grad, coors, UnusedRows::refuse, context);
}

Tensor bev_canvas_backward(const TensorView& grad, const TensorView& coors, UnusedRows unused,
                           const Context& context) {
  constexpr const char* kOp = "bev_canvas_backward";
  if (grad.rank() != 4) {
    fail_value(kOp, "grad has shape ", grad.shape(), ", expected [B, C, ny, nx]");
  }
  check_canvas_coors(kOp, coors);
  check_same_device(kOp, "coors", coors, "grad", grad);
  Tensor out =
      allocate_on(kOp, grad.device(), grad.dtype(), {coors.shape()[0], grad.shape()[1]}, context);
  if (out.device().type == DeviceType::cuda) {
    gpu::bev_canvas_backward({kOp, out.device(), context}, grad, coors, unused, out);
  } else {
    cpu::bev_canvas_backward(kOp, grad, coors, unused, out, context);
  }
  return out;
}

}  // namespace lanewise
