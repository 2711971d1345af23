#include "lanewise/voxelize.h"

#include "core/check.h"
#include "ops/voxelize/backend.h"
#include "ops/voxelize/cpu.h"

namespace lanewise {
namespace {

using namespace detail;
using Batch = Voxelizer::Batch;

constexpr const char* kVoxelize = "voxelize";
constexpr const char* kWithIds = "Voxelizer.with_ids";
constexpr const char* kVoxelIds = "Voxelizer.voxel_ids";
constexpr const char* kDynamic = "Voxelizer.dynamic";
constexpr const char* kMean = "Voxelizer.mean";
constexpr const char* kPillars = "Voxelizer.pillars";
constexpr const char* kStatistics = "Voxelizer.statistics";

VoxelCall checked(const char* op, const VoxelSettings& settings, const TensorView& points,
                  const Context& context) {
  check_points(op, "points", points);
  return {op, settings, make_grid(op, settings, points.dtype()), {&points, 1}, false, context};
}

VoxelCall checked(const char* op, const VoxelSettings& settings, Batch clouds,
                  const Context& context) {
  if (clouds.empty()) fail_value(op, "points is an empty list, expected at least one cloud");
  const TensorView& model = clouds[0];
  for (std::int64_t i = 0; i < std::ssize(clouds); ++i) {
    const Name name("points", i);
    check_points(op, name, clouds[i]);
    check_same_device(op, name, clouds[i], {"points", 0}, model);
    if (clouds[i].dtype() != model.dtype()) {
      fail_type(op, name, " has dtype ", clouds[i].dtype(), " but points[0] has dtype ",
                model.dtype());
    }
    if (clouds[i].shape()[1] != model.shape()[1]) {
      fail_value(op, name, " has ", clouds[i].shape()[1], " columns but points[0] has ",
                 model.shape()[1]);
    }
  }
  return {op, settings, make_grid(op, settings, model.dtype()), clouds, true, context};
}

bool on_gpu(const VoxelCall& call) { return call.clouds[0].device().type == DeviceType::cuda; }

Voxels voxels_of(const VoxelCall& call) {
  return on_gpu(call) ? gpu::voxels(call) : GroupedClouds(call).voxels();
}

Tensor ids_of(const VoxelCall& call) {
  return on_gpu(call) ? gpu::voxel_ids(call) : GroupedClouds(call).voxel_ids();
}

Tensor cells_of(const VoxelCall& call) {
  return on_gpu(call) ? gpu::dynamic_coordinates(call) : dynamic_coordinates(call);
}

VoxelFeatures means_of(const VoxelCall& call) {
  return on_gpu(call) ? gpu::voxel_means(call) : GroupedClouds(call, /*widen=*/true).mean();
}

VoxelFeatures pillars_of(const VoxelCall& call, PillarLayout layout) {
  if (on_gpu(call)) return gpu::pillars(call, layout);
  return GroupedClouds(call, /*widen=*/true).pillars(layout);
}

VoxelStatistics statistics_of(const VoxelCall& call) {
  require_cpu(call.op, "points", call.clouds[0]);
  return GroupedClouds(call).statistics();
}

VoxelsWithIds voxels_with_ids(const VoxelCall& call) {
  if (on_gpu(call)) return gpu::voxels_with_ids(call);
  GroupedClouds grouped(call);
  Tensor ids = grouped.voxel_ids();
  auto [voxels, coors, num_points] = grouped.voxels();
  return {std::move(voxels), std::move(coors), std::move(num_points), std::move(ids)};
}

}  // namespace

Voxels Voxelizer::operator()(const TensorView& points, const Context& context) const {
  return voxels_of(checked(kVoxelize, settings_, points, context));
}

Voxels Voxelizer::operator()(Batch clouds, const Context& context) const {
  return voxels_of(checked(kVoxelize, settings_, clouds, context));
}

VoxelsWithIds Voxelizer::with_ids(const TensorView& points, const Context& context) const {
  return voxels_with_ids(checked(kWithIds, settings_, points, context));
}

VoxelsWithIds Voxelizer::with_ids(Batch clouds, const Context& context) const {
  return voxels_with_ids(checked(kWithIds, settings_, clouds, context));
}

Tensor Voxelizer::voxel_ids(const TensorView& points, const Context& context) const {
  return ids_of(checked(kVoxelIds, settings_, points, context));
}

Tensor Voxelizer::voxel_ids(Batch clouds, const Context& context) const {
  return ids_of(checked(kVoxelIds, settings_, clouds, context));
}

Tensor Voxelizer::dynamic(const TensorView& points, const Context& context) const {
  return cells_of(checked(kDynamic, settings_, points, context));
}

Tensor Voxelizer::dynamic(Batch clouds, const Context& context) const {
  return cells_of(checked(kDynamic, settings_, clouds, context));
}

VoxelFeatures Voxelizer::mean(const TensorView& points, const Context& context) const {
  return means_of(checked(kMean, settings_, points, context));
}

VoxelFeatures Voxelizer::mean(Batch clouds, const Context& context) const {
  return means_of(checked(kMean, settings_, clouds, context));
}

VoxelFeatures Voxelizer::pillars(const TensorView& points, PillarLayout layout,
                                 const Context& context) const {
  return pillars_of(checked(kPillars, settings_, points, context), layout);
}

VoxelFeatures Voxelizer::pillars(Batch clouds, PillarLayout layout, const Context& context) const {
  return pillars_of(checked(kPillars, settings_, clouds, context), layout);
}

VoxelStatistics Voxelizer::statistics(const TensorView& points, const Context& context) const {
  return statistics_of(checked(kStatistics, settings_, points, context));
}

VoxelStatistics Voxelizer::statistics(Batch clouds, const Context& context) const {
  return statistics_of(checked(kStatistics, settings_, clouds, context));
}

Voxels voxelize(const TensorView& points, const VoxelSettings& settings, const Context& context) {
  return Voxelizer(settings)(points, context);
}

}  // namespace lanewise
