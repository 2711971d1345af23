#include "ops/voxelize/cpu.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/reduce.h"
#include "ops/voxelize/kernels.h"

namespace lanewise::detail {
namespace {

// The work on a point takes about as long as moving this many bytes.
constexpr std::int64_t kPointCost = 32;

// Threads that share one cloud pass its data between their caches and each look through all of its
// points, so they need this many times the work to gain anything.
constexpr std::int64_t kSharingCost = 8;

std::int64_t coordinate_columns(const VoxelCall& call) { return call.batched ? 4 : 3; }

std::int64_t count_points(const VoxelCall& call) {
  std::int64_t points = 0;
  for (const TensorView& cloud : call.clouds) points += cloud.shape()[0];
  return points;
}

// Calls `body(cloud, threads)` for each cloud, sharing the threads that `bytes` of work repay.
void for_each_cloud(const VoxelCall& call, std::int64_t bytes,
                    FunctionRef<void(std::int64_t, int)> body) {
  const int threads = plan_threads(call.op, call.context, bytes);
  const std::int64_t clouds = std::ssize(call.clouds);
  const auto share = static_cast<int>(std::max<std::int64_t>(
      std::min(threads / clouds, bytes / clouds / kSharingCost / bytes_per_thread()), 1));
  parallel_for(threads, clouds, [&](std::int64_t cloud, int /*worker*/) { body(cloud, share); });
}

template <class Key>
void write_point_coordinates(const VoxelCall& call, CellKernel kernel, const RowView& points,
                             std::int32_t cloud, int threads, std::int32_t* coors) {
  constexpr std::int64_t kBlock = 1024;  // Its keys and results stay in L1.
  parallel_for(threads, ceil_div(points.count, kBlock), [&](std::int64_t block, int /*worker*/) {
    const KeyLayout layout = call.grid.key;
    const std::int64_t width = coordinate_columns(call);
    const std::int64_t begin = block * kBlock;
    const std::int64_t end = std::min(begin + kBlock, points.count);
    std::fill(coors + begin * width, coors + end * width, -1);
    for (std::int64_t row = begin; call.batched && row < end; ++row) coors[row * width] = cloud;
    std::array<Key, kBlock> keys;
    std::array<std::uint32_t, kBlock> rows;
    const std::int64_t count = kernel(call.grid, points, begin, end, keys.data(), rows.data());
    for (std::int64_t i = 0; i < count; ++i) {
      std::int32_t* const zyx = coors + rows[i] * width + width - 3;
      for (int axis = 0; axis < 3; ++axis) zyx[axis] = layout.unpack(keys[i], axis);
    }
  });
}

}  // namespace

GroupedClouds::GroupedClouds(const VoxelCall& call, bool widen)
    : call_(call),
      isa_(resolve_isa(call.op, call.context)),
      dtype_(call.clouds[0].dtype()),
      columns_(call.clouds[0].shape()[1]),
      clouds_(call.clouds.size()) {
  const CellKernel kernel = cell_kernel(isa_, widen ? wide_dtype(dtype_) : dtype_);
  for_each_cloud(call, count_points(call) * kPointCost, [&](std::int64_t index, int threads) {
    Cloud& cloud = clouds_[index];
    cloud.points = widen ? wide_rows_of(call.clouds[index], isa_) : rows_of(call.clouds[index]);
    const GroupingPlan plan{call.grid.key, cloud.points.count,
                            call.settings.max_voxels.value_or(kMostRows), call.settings.order,
                            call.settings.strategy};
    cloud.groups =
        Groups(plan, isa_, threads,
               [&](std::int64_t begin, std::int64_t end, void* keys, std::uint32_t* rows) {
                 return kernel(call.grid, cloud.points, begin, end, keys, rows);
               });
  });
  for (Cloud& cloud : clouds_) {
    cloud.first_point = std::exchange(points_, points_ + cloud.points.count);
    cloud.first_voxel = std::exchange(voxels_, voxels_ + cloud.groups.count());
  }
}

VoxelFeatures GroupedClouds::write(const Dims& voxel_shape,
                                   FunctionRef<void(const VoxelTile&)> write_tile) {
  Dims shape{voxels_};
  for (const std::int64_t length : voxel_shape) shape.push_back(length);
  const std::int64_t bytes = checked_bytes(call_.op, dtype_, shape);
  const std::int64_t voxel_bytes = checked_bytes(call_.op, dtype_, voxel_shape);
  const std::int64_t width = coordinate_columns(call_);
  VoxelFeatures result{Tensor(dtype_, shape), Tensor(DType::int32, {voxels_, width}),
                       Tensor(DType::int32, {voxels_})};

  const std::int64_t kept_at_most = std::min(points_, voxels_ * call_.settings.max_points);
  for_each_cloud(call_, bytes + kept_at_most * kPointCost, [&](std::int64_t index, int threads) {
    const Cloud& cloud = clouds_[index];
    std::optional<std::int32_t> prefix;
    if (call_.batched) prefix = static_cast<std::int32_t>(index);
    cloud.groups.for_each_tile(voxel_bytes, threads, [&](const GroupTile& tile) {
      const std::int64_t first = cloud.first_voxel + tile.first;
      std::int32_t* const coors = result.coors.data_as<std::int32_t>() + first * width;
      tile.write_coordinates(prefix, coors);
      write_tile({cloud.points, tile,
                  static_cast<std::byte*>(result.features.data()) + first * voxel_bytes,
                  result.num_points.data_as<std::int32_t>() + first, coors + width - 3, width});
    });
  });
  return result;
}

Voxels GroupedClouds::voxels() {
  const std::int64_t limit = call_.settings.max_points;
  VoxelFeatures result = write({limit, columns_}, [&](const VoxelTile& tile) {
    stack_rows(tile.points, tile.groups, limit, tile.features, tile.num_points);
  });
  return {std::move(result.features), std::move(result.coors), std::move(result.num_points)};
}

VoxelFeatures GroupedClouds::mean() {
  return write({columns_}, [&](const VoxelTile& tile) {
    write_narrowed(tile.features, tile.groups.count * columns_, dtype_, isa_, [&](void* wide) {
      reduce_rows(tile.points, tile.groups, call_.settings.max_points, Reduce::mean, wide,
                  tile.num_points);
    });
  });
}

VoxelFeatures GroupedClouds::pillars(PillarLayout layout) {
  const std::int64_t limit = call_.settings.max_points;
  const std::int64_t width = pillar_columns(columns_, layout);
  return write({limit, width}, [&](const VoxelTile& tile) {
    write_narrowed(tile.features, tile.groups.count * limit * width, dtype_, isa_,
                   [&](void* wide) { write_pillars(tile, call_.settings, layout, wide); });
  });
}

Tensor GroupedClouds::voxel_ids() const {
  Tensor ids(DType::int64, {points_});
  for_each_cloud(call_, points_ * size_of(DType::int64), [&](std::int64_t index, int /*threads*/) {
    const Cloud& cloud = clouds_[index];
    cloud.groups.write_ids(cloud.first_voxel, ids.data_as<std::int64_t>() + cloud.first_point);
  });
  return ids;
}

VoxelStatistics GroupedClouds::statistics() const {
  VoxelStatistics total{.points = points_, .voxels = voxels_};
  for (const Cloud& cloud : clouds_) {
    std::vector<std::int32_t> counts(cloud.groups.count());
    GroupTile{cloud.groups, 0, cloud.groups.count()}.for_each_block(kMostRows, counts.data(),
                                                                    [](const MemberBlock&) {});
    std::int64_t members = 0;
    std::int64_t kept = 0;
    for (const std::int64_t count : counts) {
      members += count;
      kept += std::min(count, call_.settings.max_points);
    }
    const std::int64_t not_finite = count_not_finite(cloud.points);
    total.kept += kept;
    total.not_finite += not_finite;
    total.out_of_range += cloud.points.count - cloud.groups.keyed_rows() - not_finite;
    total.lost_to_max_points += members - kept;
    total.lost_to_max_voxels += cloud.groups.keyed_rows() - members;
  }
  return total;
}

Tensor dynamic_coordinates(const VoxelCall& call) {
  const CellKernel kernel = cell_kernel(resolve_isa(call.op, call.context), call.clouds[0].dtype());
  const std::int64_t points = count_points(call);
  const std::int64_t width = coordinate_columns(call);
  Tensor coors(DType::int32, {points, width});
  std::vector<std::int32_t*> starts{coors.data_as<std::int32_t>()};
  for (const TensorView& cloud : call.clouds) {
    starts.push_back(starts.back() + cloud.shape()[0] * width);
  }
  const auto write = call.grid.key.wide() ? write_point_coordinates<std::uint64_t>
                                          : write_point_coordinates<std::uint32_t>;
  for_each_cloud(call, points * kPointCost, [&](std::int64_t cloud, int threads) {
    write(call, kernel, rows_of(call.clouds[cloud]), static_cast<std::int32_t>(cloud), threads,
          starts[cloud]);
  });
  return coors;
}

}  // namespace lanewise::detail
