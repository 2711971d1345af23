// Groups every cloud, waits once for the numbers of cells, and then writes the results.

#include <vector>

#include "core/float_environment.h"
#include "cuda/result.h"
#include "grouping/rows.h"
#include "ops/voxelize/backend.h"
#include "ops/voxelize/cuda_kernels.h"

namespace lanewise::detail::gpu {
namespace {

using enum Product;

template <class Body>
void with_float(DType dtype, const Body& body) {
  const DefaultFloatEnvironment environment;  // The settings are rounded to the type.
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  if (dtype == DType::float32) return body(float{});
  body(double{});
}

// Calls `body` with the type of the points and that of a product's features, if it is wanted.
template <class Body>
void with_types(const VoxelRequest& request, Product product, const Body& body) {
  if (!request.out[product]) return;
  const DefaultFloatEnvironment environment;
  if (request.out[product].dtype != request.dtype()) return body(float{}, Float16{});
  with_float(request.dtype(), [&](auto type) { body(type, type); });
}

Coordinates coordinates(const VoxelRequest& request, Product product, std::int64_t first,
                        std::size_t cloud) {
  return {request.out[product].from<std::int32_t>(first), request.batched ? 4 : 3,
          static_cast<std::int32_t>(cloud)};
}

struct Cloud {
  Groups groups;
  std::byte* partial_sums;
  std::byte* xyz_means;
};

struct Scratch {
  Scratch(const VoxelRequest& request, ScratchLayout layout) {
    const Queue queue = queue_of(request);
    const std::int64_t wide = size_of(wide_dtype(request.dtype()));
    const bool sums = request.out[means] || request.out[pillars];
    std::int64_t most_bytes = 0;
    for (const TensorView& cloud : request.clouds) {
      const std::int64_t size = cloud.shape()[0];
      const std::int64_t most = std::min(size, request.room(0));
      const Groups groups(queue, request.grid.key, size, most,
                          request.settings.order == VoxelOrder::sorted, layout);
      most_bytes = std::max(most_bytes, groups.workspace_bytes(queue));
      clouds.push_back(
          {groups, layout.take<std::byte>(sums ? size / kSumBlock * request.columns() * wide : 0),
           layout.take<std::byte>(request.out[pillars] ? most * 3 * wide : 0)});
    }
    totals = layout.take<std::uint32_t>(std::ssize(clouds));
    workspace_bytes = most_bytes;
    workspace = layout.take<std::byte>(most_bytes);
    bytes = layout.bytes();
  }

  std::vector<Cloud> clouds;
  std::uint32_t* totals;  // The occupied cells of each cloud.
  std::byte* workspace;
  std::int64_t workspace_bytes;
  std::int64_t bytes;
};

void write_voxels(const VoxelRequest& request, std::size_t index, const Cloud& cloud,
                  const GroupList& list, std::int64_t first) {
  const Queue queue = queue_of(request);
  const auto& out = request.out;
  const TensorView& points = request.clouds[index];
  const std::int64_t columns = request.columns();
  const std::uint64_t max_points = request.settings.max_points;
  const Coordinates zyx = coordinates(request, coors, first, index);
  launch_threads(queue, list.count,
                 WriteCoordinatesAndCounts{list, request.grid.key, zyx,
                                           out[num_points].from<std::int32_t>(first)});
  const auto write_padded = [&]<class Feature>(Product product, const Feature& feature,
                                               std::uint64_t width) {
    launch_threads(queue, list.count * max_points * width,
                   WritePadded<Feature>{feature, list, max_points, width,
                                        out[product].template from<typename Feature::Word>(first)});
  };
  with_types(request, voxels, [&]<class T, class Out>(T, Out) {
    write_padded(voxels, RawColumn<T, Out>{Matrix<T>(points)}, columns);
  });
  with_types(request, means, [&]<class T, class Out>(T, Out) {
    write_means<T, Out>(queue, points, columns, list, cloud.partial_sums, out[means].from(first));
  });
  with_types(request, pillars, [&]<class T, class Out>(T, Out) {
    using Real = Wide<T>;
    write_means<T, Real>(queue, points, 3, list, cloud.partial_sums, cloud.xyz_means);
    const int axes = request.layout.with_z_offset ? 3 : 2;
    PillarColumn<T, Out> feature{Matrix<T>(points),
                                 columns,
                                 axes,
                                 request.layout.legacy ? axes : 0,
                                 {},
                                 {},
                                 reinterpret_cast<WordOf<Real>*>(cloud.xyz_means),
                                 zyx};
    for (int axis = 0; axis < 3; ++axis) {
      feature.size[axis] = static_cast<Real>(request.settings.voxel_size[axis]);
      feature.first_centre[axis] = static_cast<Real>(first_centre_of(request.settings, axis));
    }
    write_padded(pillars, feature, pillar_columns(columns, request.layout));
  });
}

void write_cells(const VoxelRequest& request) {
  std::int64_t first = 0;
  for (std::size_t i = 0; i < request.clouds.size(); ++i) {
    const TensorView& cloud = request.clouds[i];
    with_float(cloud.dtype(), [&]<class T>(T) {
      launch_threads(
          queue_of(request), cloud.shape()[0],
          WriteDynamic<T>{Cells<T>(cloud, request.grid), coordinates(request, cells, first, i)});
    });
    first += cloud.shape()[0];
  }
}

}  // namespace

std::int64_t scratch_bytes(const VoxelRequest& request) {
  return Scratch(request, ScratchLayout()).bytes;
}

void voxelize(const VoxelRequest& request, Reserve reserve) {
  if (!needs_groups(request)) {
    reserve(0);
    return write_cells(request);
  }
  const Queue queue = queue_of(request);
  std::optional<Tensor> memory;
  if (request.workspace == nullptr) {
    memory =
        allocate_on(queue.op, queue.device, DType::uint8, {scratch_bytes(request)}, queue.context);
  }
  Scratch scratch(request, ScratchLayout(memory ? memory->data() : request.workspace));
  const std::span<std::byte> workspace(scratch.workspace, scratch.workspace_bytes);
  std::vector<std::uint32_t> totals(scratch.clouds.size());
  for (std::size_t i = 0; i < totals.size(); ++i) {
    Groups& groups = scratch.clouds[i].groups;
    with_float(request.dtype(), [&]<class T>(T) {
      launch_threads(
          queue, groups.runs().count,
          MakeKeys<T>{Cells<T>(request.clouds[i], request.grid), request.grid.key, groups.runs()});
    });
    groups.find(queue, workspace, scratch.totals + i);
  }
  read_back(queue, scratch.totals, totals);
  std::int64_t voxel_total = 0;
  for (std::uint32_t& total : totals) {
    voxel_total += total = std::min<std::int64_t>(total, request.room(voxel_total));
  }
  reserve(voxel_total);

  std::int64_t first_voxel = 0;
  std::int64_t first_point = 0;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    Cloud& cloud = scratch.clouds[i];
    const GroupList list =
        cloud.groups.number(queue, workspace, totals[i], request.settings.max_points);
    if (request.out[coors]) write_voxels(request, i, cloud, list, first_voxel);
    if (const Target& ids = request.out[voxel_ids]) {
      cloud.groups.write_ids(queue, first_voxel, ids.from<std::int64_t>(first_point));
    }
    first_voxel += list.count;
    first_point += cloud.groups.runs().count;
  }
  request.for_each_unused(voxel_total, [&](std::byte* to, std::int64_t bytes, int value) {
    fill_bytes(queue, to, value, bytes);
  });
  if (const Target& target = request.out[count]) {
    launch_threads(
        queue, 1, WriteCount{static_cast<std::int32_t>(voxel_total), target.from<std::int32_t>(0)});
  }
}

}  // namespace lanewise::detail::gpu
