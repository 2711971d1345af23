#include "lanewise/quantize.h"

#include <cmath>
#include <optional>

#include "core/check.h"
#include "cuda/result.h"
#include "point_ops/quantize/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kPick = "pick";

void check_grid_and_points(const char* op, const TensorView& points, const UnboundedGrid& grid) {
  check_grid(op, grid);
  check_points(op, "points", points);
  checked_bytes(op, DType::complex128, points.shape());  // Sums are wider than the points.
}

void check_indices(const char* name, const TensorView& indices) {
  check_index_dtype(kPick, name, indices);
  if (indices.rank() != 1 || indices.size() > kMostRows) {
    fail_value(kPick, name, " has shape ", indices.shape(), ", expected one axis");
  }
}

Tensor pick_points(const Quantized& grid, const TensorView& k, const Context& context) {
  check_indices("inverse", grid.inverse);
  check_indices("k", k);
  if (k.size() != grid.counts.size()) {
    fail_value(kPick, "k has ", k.size(), " entries, expected one for each of the ",
               grid.counts.size(), " cells");
  }
  Tensor out = allocate_on(kPick, grid.inverse.device(), DType::int64, {k.size()}, context);
  auto* const picked = static_cast<std::int64_t*>(out.data());
  if (out.device().type == DeviceType::cuda) {
    gpu::pick({kPick, out.device(), context}, grid.inverse, k, picked);
  } else {
    cpu::pick(kPick, grid.inverse, k, picked, context);
  }
  return out;
}

}  // namespace

void detail::check_grid(const char* op, const UnboundedGrid& grid) {
  for (int axis = 0; axis < 3; ++axis) {
    if (const double size = grid.voxel_size[axis]; !std::isfinite(size) || size <= 0) {
      fail_value(op, "voxel_size holds ", size, ", expected a finite number above 0");
    }
    if (!std::isfinite(grid.origin[axis])) {
      fail_value(op, "origin holds ", grid.origin[axis], ", expected a finite number");
    }
  }
}

void detail::refuse_far_point(const char* op, std::int64_t row, std::array<double, 3> point,
                              const UnboundedGrid& grid) {
  const auto [x, y, z] = grid.voxel_size;
  fail_value(op, Name("points", row), " is (", point[0], ", ", point[1], ", ", point[2],
             "), whose cell does not fit int32 at a voxel size of (", x, ", ", y, ", ", z,
             "); remove that point, enlarge the voxels, or move the origin near the points");
}

Quantized quantize(const TensorView& points, const UnboundedGrid& grid, VoxelOrder order,
                   const Context& context) {
  constexpr const char* kOp = "quantize";
  if (order > VoxelOrder::sorted) fail_value(kOp, "unknown order ", static_cast<int>(order));
  check_grid_and_points(kOp, points, grid);
  std::optional<Quantized> result;
  const auto reserve = [&](std::int64_t cells) -> const Quantized& {
    const auto make = [&](DType dtype, const Dims& shape) {
      return allocate_on(kOp, points.device(), dtype, shape, context);
    };
    return result.emplace(Quantized{make(DType::int32, {cells, 3}), make(DType::int64, {cells}),
                                    make(DType::int64, {points.shape()[0]}),
                                    make(DType::int64, {cells})});
  };
  if (points.device().type == DeviceType::cuda) {
    gpu::quantize({kOp, points.device(), context}, points, grid, order, reserve);
  } else {
    cpu::quantize(kOp, points, grid, order, reserve, context);
  }
  return *std::move(result);
}

Tensor Quantized::pick(std::int64_t k, const Context& context) const {
  return pick_points(*this, TensorView(&k, {counts.size()}, {0}), context);
}

Tensor Quantized::pick(const TensorView& k, const Context& context) const {
  check_same_device(kPick, "k", k, "inverse", inverse);
  return pick_points(*this, k, context);
}

Tensor downsample(const TensorView& points, const UnboundedGrid& grid, Downsample reduce,
                  std::int64_t min_points, const Context& context) {
  constexpr const char* kOp = "downsample";
  if (reduce > Downsample::first) fail_value(kOp, "unknown reduction ", static_cast<int>(reduce));
  if (min_points < 0) fail_value(kOp, "min_points is ", min_points, ", expected 0 or more");
  check_grid_and_points(kOp, points, grid);
  std::optional<Tensor> result;
  const auto reserve = [&](std::int64_t cells) -> const Tensor& {
    return result.emplace(
        allocate_on(kOp, points.device(), points.dtype(), {cells, points.shape()[1]}, context));
  };
  if (points.device().type == DeviceType::cuda) {
    gpu::downsample({kOp, points.device(), context}, points, grid, reduce, min_points, reserve);
  } else {
    cpu::downsample(kOp, points, grid, reduce, min_points, reserve, context);
  }
  return *std::move(result);
}

}  // namespace lanewise
