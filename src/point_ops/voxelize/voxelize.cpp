// Each method of Voxelizer that takes points makes one request.

#include "lanewise/voxelize.h"

#include "point_ops/voxelize/request.h"

namespace lanewise {
namespace {

using namespace detail;
using enum Product;
using Batch = Voxelizer::Batch;

// Holds one cloud or a batch.
struct Points {
  Points(const TensorView& cloud) : clouds(&cloud, 1), batched(false) {}
  Points(Batch clouds) : clouds(clouds), batched(true) {}
  Batch clouds;
  bool batched;
};

VoxelRequest request(const char* op, const VoxelSettings& settings, Points points,
                     const Context& context, PillarLayout layout = {}) {
  return {op, settings, points.clouds, points.batched, context, layout};
}

// Returns a result whose members are these products.
template <class Result, Product... kProducts>
Result make(VoxelRequest request) {
  auto results = request.allocate_and_fill(std::array{kProducts...});
  return {*std::move(results[kProducts])...};
}

constexpr auto kVoxels = make<Voxels, voxels, coors, num_points>;
constexpr auto kVoxelsWithIds = make<VoxelsWithIds, voxels, coors, num_points, voxel_ids>;
constexpr auto kIds = make<Tensor, voxel_ids>;
constexpr auto kCells = make<Tensor, cells>;
constexpr auto kMeans = make<VoxelFeatures, means, coors, num_points>;
constexpr auto kPillars = make<VoxelFeatures, pillars, coors, num_points>;

VoxelStatistics count_points(VoxelRequest request) {
  VoxelStatistics statistics;
  request.statistics = &statistics;
  request.allocate_and_fill({});
  return statistics;
}

std::int64_t measure(VoxelRequest request, const VoxelBuffers& buffers) {
  request.aim_at(buffers);
  return workspace_bytes(request);
}

}  // namespace

Voxelizer::Voxelizer(const VoxelSettings& settings) : settings_(settings) {
  check_settings("Voxelizer", settings);
}

std::array<std::int64_t, 3> Voxelizer::grid_size(DType points) const {
  return make_grid("Voxelizer", settings_, points).cells;
}

Voxels Voxelizer::operator()(const TensorView& points, const Context& context) const {
  return kVoxels(request("voxelize", settings_, points, context));
}

Voxels Voxelizer::operator()(Batch clouds, const Context& context) const {
  return kVoxels(request("voxelize", settings_, clouds, context));
}

VoxelsWithIds Voxelizer::with_ids(const TensorView& points, const Context& context) const {
  return kVoxelsWithIds(request("Voxelizer.with_ids", settings_, points, context));
}

VoxelsWithIds Voxelizer::with_ids(Batch clouds, const Context& context) const {
  return kVoxelsWithIds(request("Voxelizer.with_ids", settings_, clouds, context));
}

Tensor Voxelizer::voxel_ids(const TensorView& points, const Context& context) const {
  return kIds(request("Voxelizer.voxel_ids", settings_, points, context));
}

Tensor Voxelizer::voxel_ids(Batch clouds, const Context& context) const {
  return kIds(request("Voxelizer.voxel_ids", settings_, clouds, context));
}

Tensor Voxelizer::dynamic(const TensorView& points, const Context& context) const {
  return kCells(request("Voxelizer.dynamic", settings_, points, context));
}

Tensor Voxelizer::dynamic(Batch clouds, const Context& context) const {
  return kCells(request("Voxelizer.dynamic", settings_, clouds, context));
}

VoxelFeatures Voxelizer::mean(const TensorView& points, const Context& context) const {
  return kMeans(request("Voxelizer.mean", settings_, points, context));
}

VoxelFeatures Voxelizer::mean(Batch clouds, const Context& context) const {
  return kMeans(request("Voxelizer.mean", settings_, clouds, context));
}

VoxelFeatures Voxelizer::pillars(const TensorView& points, PillarLayout layout,
                                 const Context& context) const {
  return kPillars(request("Voxelizer.pillars", settings_, points, context, layout));
}

VoxelFeatures Voxelizer::pillars(Batch clouds, PillarLayout layout, const Context& context) const {
  return kPillars(request("Voxelizer.pillars", settings_, clouds, context, layout));
}

VoxelStatistics Voxelizer::statistics(const TensorView& points, const Context& context) const {
  return count_points(request("Voxelizer.statistics", settings_, points, context));
}

VoxelStatistics Voxelizer::statistics(Batch clouds, const Context& context) const {
  return count_points(request("Voxelizer.statistics", settings_, clouds, context));
}

Tensor Voxelizer::into(const TensorView& points, const VoxelBuffers& buffers,
                       const Context& context) const {
  return request("Voxelizer.into", settings_, points, context).fill(buffers);
}

Tensor Voxelizer::into(Batch clouds, const VoxelBuffers& buffers, const Context& context) const {
  return request("Voxelizer.into", settings_, clouds, context).fill(buffers);
}

std::int64_t Voxelizer::workspace_bytes(const TensorView& points, const VoxelBuffers& buffers,
                                        const Context& context) const {
  return measure(request("Voxelizer.workspace_bytes", settings_, points, context), buffers);
}

std::int64_t Voxelizer::workspace_bytes(Batch clouds, const VoxelBuffers& buffers,
                                        const Context& context) const {
  return measure(request("Voxelizer.workspace_bytes", settings_, clouds, context), buffers);
}

Voxels voxelize(const TensorView& points, const VoxelSettings& settings, const Context& context) {
  return Voxelizer(settings)(points, context);
}

}  // namespace lanewise
