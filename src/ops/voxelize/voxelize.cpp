#include "lanewise/voxelize.h"

#include "core/check.h"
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
  require_cpu(op, "points", points);
  return {op, settings, make_grid(op, settings, points.dtype()), {&points, 1}, false, context};
}

VoxelCall checked(const char* op, const VoxelSettings& settings, Batch clouds,
                  const Context& context) {
  if (clouds.empty()) fail_value(op, "points is an empty list, expected at least one cloud");
  const TensorView& model = clouds[0];
  for (std::int64_t i = 0; i < std::ssize(clouds); ++i) {
    const Name name("points", i);
    check_points(op, name, clouds[i]);
    require_cpu(op, name, clouds[i]);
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

VoxelsWithIds voxels_with_ids(const VoxelCall& call) {
  GroupedClouds grouped(call);
  Tensor ids = grouped.voxel_ids();
  auto [voxels, coors, num_points] = grouped.voxels();
  return {std::move(voxels), std::move(coors), std::move(num_points), std::move(ids)};
}

}  // namespace

Voxels Voxelizer::operator()(const TensorView& points, const Context& context) const {
  return GroupedClouds(checked(kVoxelize, settings_, points, context)).voxels();
}

Voxels Voxelizer::operator()(Batch clouds, const Context& context) const {
  return GroupedClouds(checked(kVoxelize, settings_, clouds, context)).voxels();
}

VoxelsWithIds Voxelizer::with_ids(const TensorView& points, const Context& context) const {
  return voxels_with_ids(checked(kWithIds, settings_, points, context));
}

VoxelsWithIds Voxelizer::with_ids(Batch clouds, const Context& context) const {
  return voxels_with_ids(checked(kWithIds, settings_, clouds, context));
}

Tensor Voxelizer::voxel_ids(const TensorView& points, const Context& context) const {
  return GroupedClouds(checked(kVoxelIds, settings_, points, context)).voxel_ids();
}

Tensor Voxelizer::voxel_ids(Batch clouds, const Context& context) const {
  return GroupedClouds(checked(kVoxelIds, settings_, clouds, context)).voxel_ids();
}

Tensor Voxelizer::dynamic(const TensorView& points, const Context& context) const {
  return dynamic_coordinates(checked(kDynamic, settings_, points, context));
}

Tensor Voxelizer::dynamic(Batch clouds, const Context& context) const {
  return dynamic_coordinates(checked(kDynamic, settings_, clouds, context));
}

VoxelFeatures Voxelizer::mean(const TensorView& points, const Context& context) const {
  return GroupedClouds(checked(kMean, settings_, points, context), /*widen=*/true).mean();
}

VoxelFeatures Voxelizer::mean(Batch clouds, const Context& context) const {
  return GroupedClouds(checked(kMean, settings_, clouds, context), /*widen=*/true).mean();
}

VoxelFeatures Voxelizer::pillars(const TensorView& points, PillarLayout layout,
                                 const Context& context) const {
  return GroupedClouds(checked(kPillars, settings_, points, context), /*widen=*/true)
      .pillars(layout);
}

VoxelFeatures Voxelizer::pillars(Batch clouds, PillarLayout layout, const Context& context) const {
  return GroupedClouds(checked(kPillars, settings_, clouds, context), /*widen=*/true)
      .pillars(layout);
}

VoxelStatistics Voxelizer::statistics(const TensorView& points, const Context& context) const {
  return GroupedClouds(checked(kStatistics, settings_, points, context)).statistics();
}

VoxelStatistics Voxelizer::statistics(Batch clouds, const Context& context) const {
  return GroupedClouds(checked(kStatistics, settings_, clouds, context)).statistics();
}

Voxels voxelize(const TensorView& points, const VoxelSettings& settings, const Context& context) {
  return Voxelizer(settings)(points, context);
}

}  // namespace lanewise
