#include <algorithm>
#include <atomic>
#include <numeric>
#include <span>

#include "core/isa.h"
#include "core/ranges.h"
#include "grouping/place.h"
#include "grouping/reduce.h"
#include "point_ops/voxelize/backend.h"
#include "point_ops/voxelize/kernels.h"
#include "point_ops/voxelize/pillars.h"

namespace lanewise::detail {
namespace {

using enum Product;

Lookup lookup_for(VoxelStrategy strategy) {
  constexpr std::array kLookups{Lookup::automatic, Lookup::table, Lookup::hash, Lookup::sort};
  return kLookups[static_cast<int>(strategy)];
}

// Returns the most threads that are worth using for this many points. Each step may use fewer.
int threads_for(const VoxelRequest& request, std::int64_t points) {
  const std::int64_t useful = points * kPointCost / bytes_per_thread();
  return static_cast<int>(std::clamp<std::int64_t>(useful, 1, request.threads));
}

// Holds one cloud of a request, and its scratch memory.
class Cloud {
 public:
  Cloud(const VoxelRequest& request, std::int64_t index, int threads, Isa isa,
        ScratchLayout& layout)
      : request_(request),
        index_(index),
        isa_(isa),
        threads_(threads),
        points_(plan_rows(view(), request.dtype(), layout)),
        groups_({request.grid.key, points_.count, threads, lookup_for(request.settings.strategy),
                 request.settings.order == VoxelOrder::sorted},
                isa, layout) {
    const auto& out = request.out;
    const std::int64_t most = std::min(points_.count, request.room(0));
    const auto rows_in = [&](DType dtype) {
      return dtype == points_.dtype ? points_ : plan_rows(view(), dtype, layout);
    };
    if (out[voxels]) stacked_ = rows_in(out[voxels].dtype);
    if (out[means] || out[pillars]) wide_ = rows_in(wide_dtype(points_.dtype));
    if (out[means]) {
      means_ = Reduction(wide_, most, limit(), Reduce::mean, out[means].dtype, layout);
    }
    if (out[pillars]) pillars_ = PillarWriter(request, wide_, most, threads, layout);
    if (!out[num_points] && writes_voxels()) own_counts_ = layout.take<std::int32_t>(most);
    groups_.cover_work(layout);
  }

  std::int64_t size() const { return points_.count; }
  int most_threads() const { return threads_; }

  void find(int threads) {
    fill_rows(view(), points_, isa_, threads);
    const CellKernel kernel = cell_kernel(isa_, points_.dtype);
    voxels_ =
        groups_.find([&](std::int64_t first, std::int64_t size,
                         CellBlock& block) { kernel(request_.grid, points_, first, size, block); },
                     threads);
  }

  // Keeps the voxels that fit the result, and adds this cloud to both running totals.
  void follow(std::int64_t& voxel_total, std::int64_t& point_total) {
    voxels_ = std::min(voxels_, request_.room(voxel_total));
    first_voxel_ = std::exchange(voxel_total, voxel_total + voxels_);
    first_point_ = std::exchange(point_total, point_total + size());
  }

  void write(int threads) {
    const auto& out = request_.out;
    std::int64_t voxel_bytes = sizeof(std::int32_t);
    for (const Product product : {coors, voxels, means, pillars})
      voxel_bytes += out[product].row_bytes;
    groups_.number(voxels_, writes_voxels() ? voxel_bytes : 0, points_.row_bytes(), threads);
    if (out[voxel_ids]) {
      groups_.write_ids(first_voxel_, out[voxel_ids].from<std::int64_t>(first_point_), threads);
    }
    if (!writes_voxels()) return;
    for (const RowView& rows : {stacked_, wide_}) {
      if (rows.data != nullptr && rows.data != points_.data) fill_rows(view(), rows, isa_, threads);
    }
    groups_.for_each_tile(threads, [&](const GroupTile& tile) { write_tile(tile); });
    if (request_.statistics != nullptr) {
      for_each_range(threads, size(), chunk_size(), [&](std::int64_t begin, std::int64_t end) {
        add(not_finite_, count_not_finite(points_, begin, end));
      });
    }
  }

  void add_to(VoxelStatistics& total) const {
    total.points += size();
    total.kept += kept_;
    total.not_finite += not_finite_;
    total.out_of_range += size() - groups_.keyed_rows() - not_finite_;
    total.lost_to_max_points += members_ - kept_;
    total.lost_to_max_voxels += groups_.keyed_rows() - members_;
    total.voxels += voxels_;
  }

 private:
  static void add(std::int64_t& total, std::int64_t part) { std::atomic_ref(total) += part; }

  const TensorView& view() const { return request_.clouds[index_]; }
  std::int64_t limit() const { return request_.settings.max_points; }
  bool writes_voxels() const { return request_.out[coors] || request_.statistics != nullptr; }

  void write_tile(const GroupTile& tile) {
    const auto& out = request_.out;
    const auto own = [&](Product product) { return out[product].from(first_voxel_); };
    auto* const counts =
        out[num_points] ? out[num_points].from<std::int32_t>(first_voxel_) : own_counts_;
    if (out[coors]) {
      std::optional<std::int32_t> prefix;
      if (request_.batched) prefix = static_cast<std::int32_t>(index_);
      tile.write_coordinates(prefix, out[coors].from<std::int32_t>(first_voxel_));
    }
    if (request_.statistics != nullptr) {
      tile.for_each_block(kMostRows, counts,
                          [&](const MemberBlock& block) { add(members_, block.count); });
    }
    if (out[voxels]) {
      for_each_cleared_block(tile, limit(), out[voxels].row_bytes, own(voxels), counts, isa_,
                             [&](const MemberBlock& block) {
                               place_rows(stacked_, block.row.data(), block, limit(), own(voxels),
                                          isa_);
                             });
    }
    if (out[means]) means_(tile, own(means), counts, isa_);
    if (out[pillars]) pillars_(tile, first_voxel_, counts, isa_);
    if (!out[voxels] && !out[means] && !out[pillars]) {
      tile.for_each_block(limit(), counts, [](const MemberBlock&) {});
    }
    if (request_.statistics != nullptr) {
      add(kept_, std::accumulate(counts + tile.first, counts + tile.end, std::int64_t{0}));
    }
  }

  const VoxelRequest& request_;
  std::int64_t index_;
  Isa isa_;
  int threads_;
  RowView points_;
  Groups groups_;
  RowView stacked_;  // These are the points in the dtype of `voxels`.
  RowView wide_;     // These are the points in the dtype of the arithmetic.
  Reduction means_;
  PillarWriter pillars_;
  std::int32_t* own_counts_ = nullptr;
  std::int64_t voxels_ = 0;
  std::int64_t first_voxel_ = 0;
  std::int64_t first_point_ = 0;
  std::int64_t members_ = 0;  // This counts the points of the voxels, kept or not.
  std::int64_t kept_ = 0;
  std::int64_t not_finite_ = 0;
};

// The clouds live in scratch memory too, so that a call with a workspace allocates nothing.
std::span<Cloud> place_clouds(const VoxelRequest& request, ScratchLayout& layout) {
  static_assert(std::is_trivially_destructible_v<Cloud>);
  const Isa isa = resolve_isa(request.op, request.context);
  Cloud* const clouds = layout.take<Cloud>(std::ssize(request.clouds));
  for (std::int64_t i = 0; i < std::ssize(request.clouds); ++i) {
    const Cloud cloud(request, i, threads_for(request, request.clouds[i].shape()[0]), isa, layout);
    if (clouds != nullptr) std::construct_at(clouds + i, cloud);
  }
  return {clouds, clouds != nullptr ? request.clouds.size() : 0};
}

// A cloud that holds much more than a thread's share of the points gets all the threads. The
// other clouds then run in parallel, on one thread each.
void for_each_cloud(const VoxelRequest& request, std::span<Cloud> clouds,
                    void (Cloud::*step)(int)) {
  const int threads = request.threads;
  const auto large = [&](const Cloud& cloud) {
    return 2 * cloud.size() * threads >= 3 * request.points;
  };
  std::int64_t rest = 0;
  for (Cloud& cloud : clouds) {
    if (large(cloud)) {
      (cloud.*step)(cloud.most_threads());
    } else {
      ++rest;
    }
  }
  parallel_for(rest > 1 ? threads : 1, std::ssize(clouds), [&](std::int64_t i, int /*worker*/) {
    if (!large(clouds[i])) (clouds[i].*step)(1);
  });
}

void write_cells(const VoxelRequest& request) {
  const Isa isa = resolve_isa(request.op, request.context);
  const CellKernel kernel = cell_kernel(isa, request.dtype());
  std::int64_t first = 0;
  for (std::int32_t index = 0; const TensorView& cloud : request.clouds) {
    const int threads = threads_for(request, cloud.shape()[0]);
    const Rows points(cloud, cloud.dtype(), isa, threads);
    for_each_range(threads, points.count, 8 * CellBlock::kSize,
                   [&](std::int64_t begin, std::int64_t end) {
                     CellBlock block;
                     for (std::int64_t row = begin; row < end; row += CellBlock::kSize) {
                       const std::int64_t size = std::min(CellBlock::kSize, end - row);
                       kernel(request.grid, points, row, size, block);
                       auto* to = request.out[cells].from<std::int32_t>(first + row);
                       const auto& [z, y, x, unused] = block.axis;
                       const bool batched = request.batched;
                       for (std::int64_t i = 0; i < size; ++i, to += 3) {
                         const std::int32_t outside = (z[i] | y[i] | x[i]) >> 31;
                         if (batched) *to++ = index;
                         to[0] = z[i] | outside;
                         to[1] = y[i] | outside;
                         to[2] = x[i] | outside;
                       }
                     }
                   });
    first += points.count;
    ++index;
  }
}

}  // namespace

std::int64_t cpu::scratch_bytes(const VoxelRequest& request) {
  ScratchLayout layout;
  place_clouds(request, layout);
  return layout.bytes();
}

void cpu::voxelize(const VoxelRequest& request, Reserve reserve) {
  if (!needs_groups(request)) {
    reserve(0);
    return write_cells(request);
  }
  const std::shared_ptr<void> memory =
      request.workspace != nullptr ? nullptr : allocate(scratch_bytes(request));
  ScratchLayout layout(request.workspace != nullptr ? request.workspace : memory.get());
  const std::span<Cloud> clouds = place_clouds(request, layout);
  for_each_cloud(request, clouds, &Cloud::find);
  std::int64_t voxel_total = 0;
  std::int64_t point_total = 0;
  for (Cloud& cloud : clouds) cloud.follow(voxel_total, point_total);
  reserve(voxel_total);
  for_each_cloud(request, clouds, &Cloud::write);

  request.for_each_unused(voxel_total, [&](std::byte* to, std::int64_t bytes, int value) {
    for_each_range(
        plan_threads(request.op, request.context, bytes / 4), bytes, 2 * cache_sizes().l2,
        [=](std::int64_t begin, std::int64_t end) { std::memset(to + begin, value, end - begin); });
  });
  if (request.out[count])
    *request.out[count].from<std::int32_t>(0) = static_cast<std::int32_t>(voxel_total);
  for (const Cloud& cloud : clouds) {
    if (request.statistics != nullptr) cloud.add_to(*request.statistics);
  }
}

}  // namespace lanewise::detail
