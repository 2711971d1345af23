// This file checks the arguments of bev_canvas, to_dense and their gradients, and allocates their
// results.

#include "core/overlap.h"
#include "cuda/result.h"
#include "lanewise/scatter.h"
#include "lanewise/sparse.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/checks.h"

namespace lanewise {
namespace {

using namespace detail;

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

// `shape` is that of the dense tensor.
void check_dense_coors(const char* op, const TensorView& coors, const Dims& shape) {
  require_cpu(op, "coors", coors);
  check_index_dtype(op, "coors", coors);
  check_matrix(op, "coors", coors);
  if (coors.shape()[1] + 1 != std::ssize(shape)) {
    fail_value(op, "coors has shape ", coors.shape(), ", expected [N, ", shape.size() - 1,
               "]: the sample, and then each spatial axis");
  }
}

}  // namespace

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

Tensor to_dense(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                const Dims& spatial_shape, const Context& context) {
  constexpr const char* kOp = "to_dense";
  require_cpu(kOp, "features", features);
  check_matrix(kOp, "features", features);
  if (batch_size < 0) fail_value(kOp, "batch_size is ", batch_size, ", expected 0 or more");
  if (spatial_shape.size() < 2 || spatial_shape.size() > 3 ||
      *std::min_element(spatial_shape.begin(), spatial_shape.end()) < 1) {
    fail_value(kOp, "spatial_shape is ", spatial_shape, ", expected 2 or 3 positive numbers");
  }
  Dims shape{batch_size, features.shape()[1]};
  for (const std::int64_t length : spatial_shape) shape.push_back(length);
  checked_bytes(kOp, features.dtype(), shape);
  check_dense_coors(kOp, coors, shape);
  check_same_rows(kOp, "coors", coors, features);
  Tensor out(features.dtype(), shape);
  cpu::to_dense(kOp, features, coors, out, context);
  return out;
}

Tensor to_dense_backward(const TensorView& grad, const TensorView& coors, const Context& context) {
  constexpr const char* kOp = "to_dense_backward";
  require_cpu(kOp, "grad", grad);
  if (grad.rank() != 4 && grad.rank() != 5) {
    fail_value(kOp, "grad has shape ", grad.shape(), ", expected [B, C, *spatial_shape]");
  }
  check_dense_coors(kOp, coors, grad.shape());
  Tensor out(grad.dtype(), {coors.shape()[0], grad.shape()[1]});
  cpu::to_dense_backward(kOp, grad, coors, out, context);
  return out;
}

}  // namespace lanewise
