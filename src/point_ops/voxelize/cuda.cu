// This file runs the voxelizer on a GPU. One grouping serves the whole batch, and its number of
// voxels stays on the device unless results must be allocated from it.

#include <optional>

#include "core/float_environment.h"
#include "cuda/result.h"
#include "grouping/cuda_reduce.h"
#include "grouping/rows.h"
#include "point_ops/voxelize/backend.h"
#include "point_ops/voxelize/cuda_kernels.h"

namespace lanewise::detail::gpu {
namespace {

using enum Product;

GroupingPlan plan_for(const VoxelRequest& request) {
  const VoxelSettings& settings = request.settings;
  return {
      .rows = request.points,
      .largest = {request.clouds.size() - 1, request.grid.key.largest},
      .numbering = settings.order == VoxelOrder::sorted ? Numbering::sorted : Numbering::first_seen,
      .parts = static_cast<int>(request.clouds.size()),
      .groups_per_part = std::min(request.room(0), kMostRows),
      .most_groups = std::min(request.capacity, kMostRows),
      .rows_per_group = settings.max_points,
      .prefers_table =
          settings.strategy == VoxelStrategy::hash || settings.strategy == VoxelStrategy::grid};
}

struct Scratch {
  Scratch(const VoxelRequest& request, ScratchLayout layout) {
    const auto& out = request.out;
    if (request.points > kMostRows) {
      fail_value(request.op, "the batch has ", request.points, " points, but a GPU takes at most ",
                 kMostRows, " in one call");
    }
    if (request.clouds.size() > 1) clouds = layout.take<Matrix>(std::ssize(request.clouds));
    if (needs_groups(request)) groups.emplace(queue_of(request), plan_for(request), layout);
    if (out[means] || out[pillars]) {
      partials = GroupedRows::take_partials(groups->list(), request.columns(), layout);
    }
    if (out[pillars]) {
      xyz_means =
          layout.take<std::byte>(groups->list().most * 3 * size_of(request.grid.arithmetic));
    }
    if (request.statistics != nullptr) {
      ids = layout.take<std::int64_t>(out[voxel_ids] ? 0 : request.points);
      tallies = layout.take<Tallies>(1);
    }
    bytes = layout.bytes();
  }

  Matrix* clouds = nullptr;
  std::optional<Groups> groups;
  std::byte* partials = nullptr;
  std::byte* xyz_means = nullptr;
  std::int64_t* ids = nullptr;  // The statistics use these if the caller wants no ids.
  Tallies* tallies = nullptr;
  std::int64_t bytes = 0;
};

Stack stack_clouds(const VoxelRequest& request, Matrix* table) {
  Stack stack{Matrix(request.clouds[0])};
  stack.table = table;
  stack.parts = static_cast<int>(request.clouds.size());
  std::int64_t first_point = 0;
  for (int first = 0; stack.parts > 1 && first < stack.parts; first += WriteClouds::kMost) {
    const int size = std::min(stack.parts - first, WriteClouds::kMost);
    WriteClouds kernel{{}, table + first};
    for (int i = 0; i < size; ++i) {
      kernel.clouds[i] = Matrix(request.clouds[first + i], first_point);
      first_point += request.clouds[first + i].shape()[0];
    }
    for_each_thread(queue_of(request), size, kernel);
  }
  return stack;
}

template <class Real>
class Call {
 public:
  Call(const VoxelRequest& request, Scratch& scratch)
      : request_(request),
        out_(request.out),
        queue_(queue_of(request)),
        scratch_(scratch),
        cells_(stack_clouds(request, scratch.clouds), request.grid) {}

  void run(Reserve reserve) {
    if (!needs_groups(request_)) {
      reserve(0);
      return for_each_thread(queue_, request_.points,
                             WriteDynamic<Real>{cells_, coordinates(cells)});
    }
    Groups& groups = *scratch_.groups;
    groups.find(VoxelKey<Real>{cells_, request_.grid.key}, cells_.clouds);
    const bool sizes_results = out_[coors] && !request_.fills_buffers();
    reserve(sizes_results || request_.statistics != nullptr ? groups.wait_for_count() : 0);
    if (out_[coors]) write_voxels();
    if (const Target& ids = out_[voxel_ids]) {
      groups.write_ids(ids.from<std::int64_t>(0));
      fill_bytes(queue_, ids.from(request_.points), 0xFF,
                 (ids.rows - request_.points) * ids.row_bytes);
    }
    if (const Target& target = out_[places]) {
      fill_bytes(queue_, target.data, 0xFF, target.rows * target.row_bytes);
      for_each_kept_point(PointPlace{target.from<std::int64_t>(0)});
    }
    if (request_.statistics != nullptr) count_points(*request_.statistics);
  }

 private:
  const GroupList& list() const { return scratch_.groups->list(); }
  Output output(Product product) const { return {out_[product].data, out_[product].dtype}; }
  Coordinates coordinates(Product product) const {
    return {out_[product].template from<std::int32_t>(0), request_.batched ? 4 : 3};
  }

  void write_means(std::int64_t columns, std::int64_t rows, Output to) const {
    sum_floats(queue_, {cells_.clouds, columns, list(), scratch_.partials}, dtype_of<Real>(), true,
               rows, to);
  }

  template <class WritePoint>
  void for_each_kept_point(const WritePoint& write_point) const {
    for_each_thread(queue_, list().most * list().longest,
                    WriteKeptPoints<WritePoint>{write_point, cells_.clouds, list(),
                                                request_.settings.max_points});
  }

  template <class WritePoint>
  void write_padded(Product product, const WritePoint& write_point) const {
    fill_bytes(queue_, out_[product].data, 0, out_[product].rows * out_[product].row_bytes);
    for_each_kept_point(write_point);
  }

  void write_voxels() const {
    const std::int64_t rows = out_[coors].rows;
    const std::int64_t columns = request_.columns();
    for_each_thread(queue_, std::max<std::int64_t>(rows, 1),
                    DescribeVoxels<Real>{cells_, list(), rows, coordinates(coors),
                                         out_[num_points].template from<std::int32_t>(0),
                                         out_[count].template from<std::int32_t>(0)});
    if (out_[voxels]) write_padded(voxels, RawPoint{columns, output(voxels)});
    if (out_[means]) write_means(columns, rows, output(means));
    if (!out_[pillars]) return;
    write_means(3, list().most, {scratch_.xyz_means, dtype_of<Real>()});
    PillarPoint<Real> point{columns,
                            pillar_columns(columns, request_.layout),
                            request_.layout,
                            {},
                            {},
                            reinterpret_cast<const Real*>(scratch_.xyz_means),
                            coordinates(coors),
                            output(pillars)};
    for (int axis = 0; axis < 3; ++axis) {
      point.size[axis] = static_cast<Real>(request_.settings.voxel_size[axis]);
      point.first_centre[axis] = static_cast<Real>(first_centre_of(request_.settings, axis));
    }
    write_padded(pillars, point);
  }

  void count_points(VoxelStatistics& total) const {
    const std::int64_t points = request_.points;
    const std::int64_t threads = threads_for_totals(points);
    if (!out_[voxel_ids]) scratch_.groups->write_ids(scratch_.ids);
    const std::int64_t* const ids =
        out_[voxel_ids] ? out_[voxel_ids].template from<std::int64_t>(0) : scratch_.ids;
    fill_bytes(queue_, scratch_.tallies, 0, sizeof(Tallies));
    for_each_thread(queue_, threads,
                    CountPoints<Real>{cells_, list(), ids, points, threads, scratch_.tallies});
    total = {.points = points, .not_finite = points, .voxels = list().most};
    for (const Tally& tally : read_back(queue_, scratch_.tallies)) {
      total.not_finite -= tally.finite;
      total.out_of_range += std::int64_t{tally.finite} - tally.inside;
      total.lost_to_max_voxels += std::int64_t{tally.inside} - tally.in_voxels;
      total.lost_to_max_points += std::int64_t{tally.in_voxels} - tally.kept;
      total.kept += tally.kept;
    }
  }

  const VoxelRequest& request_;
  const ByProduct<Target>& out_;
  Queue queue_;
  Scratch& scratch_;
  Cells<Real> cells_;
};

}  // namespace

std::int64_t scratch_bytes(const VoxelRequest& request) {
  return Scratch(request, ScratchLayout()).bytes;
}

void voxelize(const VoxelRequest& request, Reserve reserve) {
  std::optional<Tensor> memory;
  if (const std::int64_t bytes = request.workspace == nullptr ? scratch_bytes(request) : 0) {
    memory = allocate_on(request.op, request.device(), DType::uint8, {bytes}, request.context);
  }
  Scratch scratch(request, ScratchLayout(memory ? memory->data() : request.workspace));
  const DefaultFloatEnvironment environment;  // The settings are rounded to the arithmetic's type.
  with_wide_type(request.grid.arithmetic,
                 [&]<class Real>(Real) { Call<Real>(request, scratch).run(reserve); });
}

}  // namespace lanewise::detail::gpu
