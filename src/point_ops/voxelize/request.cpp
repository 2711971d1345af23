#include "point_ops/voxelize/request.h"

#include <cmath>

#include "core/check.h"
#include "core/machine.h"
#include "core/overlap.h"
#include "core/parallel.h"
#include "cuda/result.h"
#include "point_ops/voxelize/backend.h"

namespace lanewise::detail {
namespace {

using enum Product;

DType dtype_for(const VoxelRequest& request, Product product) {
  if (holds_features(product)) return request.dtype();
  return product == voxel_ids || product == places ? DType::int64 : DType::int32;
}

Dims shape_for(const VoxelRequest& request, Product product, std::int64_t rows) {
  switch (product) {
    case coors:
    case cells:
      return {rows, request.batched ? 4 : 3};
    case voxels:
      return {rows, request.settings.max_points, request.columns()};
    case means:
      return {rows, request.columns()};
    case pillars:
      return {rows, request.settings.max_points, pillar_columns(request.columns(), request.layout)};
    default:
      return {rows};
  }
}

void want(VoxelRequest& request, Product product, DType dtype) {
  request.out[product] = {true, dtype,
                          checked_bytes(request.op, dtype, shape_for(request, product, 1))};
}

void place(Target& target, const TensorView& view) {
  target.rows = view.shape()[0];
  target.data = static_cast<std::byte*>(view.data());
}

// Kernels write whole rows through typed pointers.
void check_buffer(const VoxelRequest& request, Name name, const TensorView& buffer, DType dtype,
                  const Dims& shape) {
  check_same_device(request.op, name, buffer, "points", request.clouds[0]);
  check_output(request.op, name, buffer, dtype, shape);
  if (!buffer.contiguous() || bytes_to_line_start(buffer.data()) % size_of(dtype) != 0) {
    fail_value(request.op, name, " has byte strides ", buffer.byte_strides(),
               ", expected contiguous memory that is aligned for its dtype");
  }
  for (std::int64_t i = 0; i < std::ssize(request.clouds); ++i) {
    check_disjoint(request.op, name, buffer, {"points", request.batched ? i : -1},
                   request.clouds[i]);
  }
}

// Refuses float16 features in which a coordinate of the range would be infinite.
void check_float16_holds(const VoxelRequest& request, Product product) {
  constexpr double kLargest = 65504;
  const PillarLayout layout = request.layout;
  // The legacy layout has offsets in place of these first coordinates.
  const int replaced = product != pillars || !layout.legacy ? 0 : layout.with_z_offset ? 3 : 2;
  for (int i = 0; i < 6; ++i) {
    const double bound = request.settings.point_range[i];
    if (i % 3 < replaced || std::abs(bound) <= kLargest) continue;
    fail_value(request.op, kProductNames[static_cast<int>(product)],
               " has dtype float16, which ends at ", kLargest, ", but point_range reaches ", bound,
               "; use a float32 buffer, or move the points and the range nearer to the origin");
  }
}

ByProduct<const TensorView*> views_of(const VoxelRequest& request, const VoxelBuffers& buffers) {
  const auto given = [](const std::optional<TensorView>& view) { return view ? &*view : nullptr; };
  return {{&buffers.coors, given(buffers.num_points), given(buffers.voxels), given(buffers.means),
           given(buffers.pillars), given(buffers.voxel_ids), request.places_buffer, nullptr,
           given(buffers.count)}};
}

void run(const VoxelRequest& request, Reserve reserve) {
  (request.device().type == DeviceType::cuda ? gpu::voxelize : cpu::voxelize)(request, reserve);
}

}  // namespace

VoxelRequest::VoxelRequest(const char* op, const VoxelSettings& settings, Voxelizer::Batch clouds,
                           bool batched, const Context& context, PillarLayout layout)
    : op(op),
      settings(settings),
      clouds(clouds),
      batched(batched),
      context(context),
      layout(layout) {
  if (clouds.empty()) fail_value(op, "points is an empty list, expected at least one cloud");
  for (std::int64_t i = 0; i < std::ssize(clouds); ++i) {
    const Name name("points", batched ? i : -1);
    check_points(op, name, clouds[i]);
    check_same_device(op, name, clouds[i], {"points", 0}, clouds[0]);
    if (clouds[i].dtype() != dtype()) {
      fail_type(op, name, " has dtype ", clouds[i].dtype(), " but points[0] has dtype ", dtype());
    }
    if (clouds[i].shape()[1] != columns()) {
      fail_value(op, name, " has ", clouds[i].shape()[1], " columns but points[0] has ", columns());
    }
    points += clouds[i].shape()[0];
  }
  check_resolution(op, settings, dtype());
  grid = make_grid(op, settings, dtype());
  if (device().type == DeviceType::cpu) threads = plan_threads(op, context, points * kPointCost);
}

ByProduct<std::optional<Tensor>> VoxelRequest::allocate_and_fill(
    std::span<const Product> products) {
  ByProduct<std::optional<Tensor>> results;
  for (const Product product : products) want(*this, product, dtype_for(*this, product));
  run(*this, [&](std::int64_t voxel_count) {
    for (const Product product : products) {
      const Dims shape = shape_for(*this, product, product <= pillars ? voxel_count : points);
      place(out[product], results[product].emplace(
                              allocate_on(op, device(), out[product].dtype, shape, context)));
    }
  });
  return results;
}

void VoxelRequest::aim_at(const VoxelBuffers& buffers) {
  const auto length = [](const TensorView& view) { return view.rank() > 0 ? view.shape()[0] : 0; };
  const ByProduct<const TensorView*> views = views_of(*this, buffers);
  layout = buffers.layout;
  capacity = length(buffers.coors);
  check_row_count(op, "coors", capacity);
  for (std::size_t i = 0; i < views.size(); ++i) {
    const auto product = static_cast<Product>(i);
    if (views[product] == nullptr) continue;
    const TensorView& view = *views[product];
    const bool narrowed =
        holds_features(product) && dtype() == DType::float32 && view.dtype() == DType::float16;
    const std::int64_t rows = product == count       ? 1
                              : product == voxel_ids ? std::max(points, length(view))
                              : product == places    ? points
                                                     : capacity;
    if (narrowed) check_float16_holds(*this, product);
    want(*this, product, narrowed ? DType::float16 : dtype_for(*this, product));
    check_buffer(*this, kProductNames[i], view, out[product].dtype,
                 shape_for(*this, product, rows));
    for (std::size_t j = 0; j < i; ++j) {
      const TensorView* const other = views[static_cast<Product>(j)];
      if (other != nullptr) check_disjoint(op, kProductNames[i], view, kProductNames[j], *other);
    }
    place(out[product], view);
  }
}

Tensor VoxelRequest::fill(const VoxelBuffers& buffers) {
  aim_at(buffers);
  if (buffers.workspace) {
    const TensorView& given = *buffers.workspace;
    check_buffer(*this, "workspace", given, DType::uint8, {given.size()});
    for (std::size_t i = 0; const TensorView* view : views_of(*this, buffers)) {
      if (view != nullptr) check_disjoint(op, "workspace", given, kProductNames[i], *view);
      ++i;
    }
    if (const std::int64_t needed = workspace_bytes(*this); given.size() < needed) {
      fail_value(op, "workspace has ", given.size(), " bytes, but these points need ", needed,
                 "; size it with workspace_bytes() for the largest cloud");
    }
    workspace = static_cast<std::byte*>(given.data()) + bytes_to_line_start(given.data());
  }
  Tensor result = buffers.count ? Tensor(*buffers.count, nullptr)
                                : allocate_on(op, device(), DType::int32, {1}, context);
  want(*this, count, DType::int32);
  place(out[count], result);
  run(*this, [](std::int64_t /*voxels*/) {});
  return result;
}

std::int64_t workspace_bytes(const VoxelRequest& request) {
  const bool on_gpu = request.device().type == DeviceType::cuda;
  // The workspace is aligned within the caller's memory.
  return (on_gpu ? gpu::scratch_bytes : cpu::scratch_bytes)(request) + kCacheLine;
}

}  // namespace lanewise::detail
