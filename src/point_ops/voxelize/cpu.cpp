#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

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

Lookup lookup_for(const VoxelRequest& request) {
  constexpr std::array kLookups{Lookup::automatic, Lookup::table, Lookup::hash, Lookup::sort};
  const Lookup lookup = kLookups[static_cast<int>(request.settings.strategy)];
  // Each cloud has a table of its own. Beyond 16 MiB in all, only those that can fill it get one.
  constexpr std::uint64_t kMostBatchSlots = 1 << 22;
  const std::size_t clouds = request.clouds.size();
  const bool too_many_tables =
      lookup == Lookup::table && clouds > 1 && request.grid.key.largest >= kMostBatchSlots / clouds;
  return too_many_tables ? Lookup::automatic : lookup;
}

// Returns the most threads that are worth using for this many points. Each step may use fewer.
int threads_for(const VoxelRequest& request, std::int64_t points) {
  const std::int64_t useful = points * kPointCost / bytes_per_thread();
  return static_cast<int>(std::clamp<std::int64_t>(useful, 1, request.threads));
}

// Says which rows of the results belong to a cloud.
struct Share {
  std::int32_t index;
  std::int64_t voxels;
  std::int64_t first_voxel;
  std::int64_t first_point;
};

// Groups one cloud of a request, in scratch memory of its own.
class Cloud {
 public:
  Cloud(const VoxelRequest& request, const TensorView& view, Isa isa, ScratchLayout& layout)
      : request_(request),
        view_(view),
        isa_(isa),
        points_(plan_rows(view, request.dtype(), layout)),
        groups_({request.grid.key, points_.count, threads_for(request, points_.count),
                 lookup_for(request), request.settings.order == VoxelOrder::sorted},
                isa, layout) {
    const auto& out = request.out;
    const std::int64_t most = std::min(points_.count, request.room(0));
    const auto rows_in = [&](DType dtype) -> RowView {
      if (dtype == points_.dtype) return points_;
      if (dtype != DType::float64) return plan_rows(view, dtype, layout);
      const std::int64_t stride = points_.columns * size_of(dtype);
      return {layout.take<std::byte>(size() * stride), stride, size(), points_.columns, dtype};
    };
    if (out[voxels]) stacked_ = rows_in(out[voxels].dtype);
    if (out[means] || out[pillars]) wide_ = rows_in(request.grid.arithmetic);
    if (out[means]) {
      means_ = Reduction(wide_, most, limit(), Reduce::mean, out[means].dtype, layout);
    }
    if (out[pillars])
      pillars_ = PillarWriter(request, wide_, most, threads_for(request, size()), layout);
    if (!out[num_points] && writes_voxels()) own_counts_ = layout.take<std::int32_t>(most);
    groups_.cover_work(layout);
  }

  // Returns the number of occupied cells.
  std::int64_t find(int threads) {
    fill_rows(view_, points_, isa_, threads);
    const CellKernel kernel = cell_kernel(isa_, points_.dtype, request_.grid.arithmetic);
    return groups_.find(
        [&](std::int64_t first, std::int64_t size, CellBlock& block) {
          kernel(request_.grid, points_, first, size, block);
        },
        threads);
  }

  void write(const Share& share, int threads) {
    const auto& out = request_.out;
    std::int64_t voxel_bytes = sizeof(std::int32_t);
    for (const Product product : {coors, voxels, means, pillars})
      voxel_bytes += out[product].row_bytes;
    groups_.number(share.voxels, writes_voxels() ? voxel_bytes : 0, points_.row_bytes(), threads);
    if (out[voxel_ids]) {
      groups_.write_ids(share.first_voxel, out[voxel_ids].from<std::int64_t>(share.first_point),
                        threads);
    }
    if (!writes_voxels()) return;
    if (out[places]) std::fill_n(out[places].from<std::int64_t>(share.first_point), size(), -1);
    for (const RowView& rows : {stacked_, wide_}) {
      if (rows.data != nullptr && rows.data != points_.data) convert_to(rows, threads);
    }
    groups_.for_each_tile(threads, [&](const GroupTile& tile) { write_tile(share, tile); });
    if (request_.statistics != nullptr) add_statistics(*request_.statistics, share, threads);
  }

 private:
  static void add(std::int64_t& total, std::int64_t part) { std::atomic_ref(total) += part; }

  std::int64_t size() const { return points_.count; }
  std::int64_t limit() const { return request_.settings.max_points; }
  bool writes_voxels() const {
    return request_.out[coors] || request_.out[places] || request_.statistics != nullptr;
  }

  void convert_to(const RowView& rows, int threads) const {
    if (rows.dtype != DType::float64) return fill_rows(view_, rows, isa_, threads);
    for_each_range(threads, size(), chunk_size(), [&](std::int64_t begin, std::int64_t end) {
      widen_points(points_, begin, end, rows.columns,
                   reinterpret_cast<double*>(const_cast<std::byte*>(rows[begin])));
    });
  }

  void write_places(const Share& share, const MemberBlock& block) const {
    auto* const to = request_.out[places].from<std::int64_t>(share.first_point);
    for_each_index(
        block.row.data(), block.count,
        [&, first = share.first_voxel, slots = limit()](std::int64_t j, std::int64_t row) {
          to[row] = (first + block.group[j]) * slots + block.slot[j];
        });
  }

  void write_tile(const Share& share, const GroupTile& tile) {
    const auto& out = request_.out;
    const auto own = [&](Product product) { return out[product].from(share.first_voxel); };
    auto* const counts =
        out[num_points] ? out[num_points].from<std::int32_t>(share.first_voxel) : own_counts_;
    if (out[coors]) {
      std::optional<std::int32_t> prefix;
      if (request_.batched) prefix = share.index;
      tile.write_coordinates(prefix, out[coors].from<std::int32_t>(share.first_voxel));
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
    if (out[pillars]) pillars_(tile, share.first_voxel, counts, isa_);
    if (out[places]) {
      tile.for_each_block(limit(), counts,
                          [&](const MemberBlock& block) { write_places(share, block); });
    } else if (!out[voxels] && !out[means] && !out[pillars]) {
      tile.for_each_block(limit(), counts, [](const MemberBlock&) {});
    }
    if (request_.statistics != nullptr) {
      add(kept_, std::accumulate(counts + tile.first, counts + tile.end, std::int64_t{0}));
    }
  }

  void add_statistics(VoxelStatistics& total, const Share& share, int threads) const {
    std::int64_t not_finite = 0;
    for_each_range(threads, size(), chunk_size(), [&](std::int64_t begin, std::int64_t end) {
      add(not_finite, count_not_finite(points_, begin, end));
    });
    add(total.points, size());
    add(total.kept, kept_);
    add(total.not_finite, not_finite);
    add(total.out_of_range, size() - groups_.keyed_rows() - not_finite);
    add(total.lost_to_max_points, members_ - kept_);
    add(total.lost_to_max_voxels, groups_.keyed_rows() - members_);
    add(total.voxels, share.voxels);
  }

  const VoxelRequest& request_;
  const TensorView& view_;
  Isa isa_;
  RowView points_;
  Groups groups_;
  RowView stacked_;  // These are the points in the dtype of `voxels`.
  RowView wide_;     // These are the points in the dtype of the arithmetic.
  Reduction means_;
  PillarWriter pillars_;
  std::int32_t* own_counts_ = nullptr;
  std::int64_t members_ = 0;  // This counts the points of the voxels, kept or not.
  std::int64_t kept_ = 0;
};

// Holds the clouds of a request. They live in scratch memory, so that a call with a workspace
// allocates nothing.
//
// A Cloud takes some 20 KB however few its points are. The tiny clouds of a long batch therefore
// keep none between the two steps: each step groups them in a spare block of its thread.
class Clouds {
 public:
  Clouds(const VoxelRequest& request, ScratchLayout& layout)
      : request_(request),
        isa_(resolve_isa(request.op, request.context)),
        items_(layout.take<Item>(count())) {
    static_assert(std::is_trivially_destructible_v<Cloud>);
    const bool shares_blocks = count() > kFewClouds;
    for (std::int64_t i = 0; i < count(); ++i) {
      Cloud* kept = nullptr;
      if (!shares_blocks || size(i) > kTinyCloud) {
        kept = layout.take<Cloud>(1);
        const Cloud cloud(request, request.clouds[i], isa_, layout);
        if (kept != nullptr) std::construct_at(kept, cloud);
      }
      if (items_ != nullptr) items_[i] = {{static_cast<std::int32_t>(i), 0, 0, 0}, kept};
    }
    if (!shares_blocks) return;
    // No tiny cloud needs more than this one, whose columns would be copied. It is never read.
    const TensorView largest(&request, request.dtype(), {kTinyCloud, request.columns()}, {0, 0});
    ScratchLayout block;
    Cloud(request, largest, isa_, block);
    spare_bytes_ = block.bytes();
    spares_ = layout.take<std::byte>(request.threads * spare_bytes_);
  }

  // Gives each cloud the voxels that fit the result, and returns their total.
  std::int64_t find() {
    for_each([&](Item& item, int threads, int worker) {
      item.share.voxels =
          item.kept != nullptr ? item.kept->find(threads) : in_spare(item, worker).find(1);
    });
    std::int64_t voxel_total = 0;
    std::int64_t point_total = 0;
    for (std::int64_t i = 0; i < count(); ++i) {
      Share& share = items_[i].share;
      share.voxels = std::min(share.voxels, request_.room(voxel_total));
      share.first_voxel = std::exchange(voxel_total, voxel_total + share.voxels);
      share.first_point = std::exchange(point_total, point_total + size(i));
    }
    return voxel_total;
  }

  void write() {
    for_each([&](Item& item, int threads, int worker) {
      if (item.kept != nullptr) return item.kept->write(item.share, threads);
      Cloud cloud = in_spare(item, worker);
      cloud.find(1);
      cloud.write(item.share, 1);
    });
  }

 private:
  static constexpr std::int64_t kFewClouds = 16;
  static constexpr std::int64_t kTinyCloud = 256;

  struct Item {
    Share share;
    Cloud* kept;
  };

  std::int64_t count() const { return std::ssize(request_.clouds); }
  std::int64_t size(std::int64_t i) const { return request_.clouds[i].shape()[0]; }

  Cloud in_spare(const Item& item, int worker) const {
    ScratchLayout layout(spares_ + worker * spare_bytes_);
    return {request_, request_.clouds[item.share.index], isa_, layout};
  }

  // Calls `step(item, threads, worker)`. A cloud that holds much more than a thread's share of the
  // points gets all the threads. The other clouds then run in parallel, on one thread each.
  void for_each(FunctionRef<void(Item&, int, int)> step) {
    const int threads = request_.threads;
    const auto large = [&](std::int64_t i) { return 2 * size(i) * threads >= 3 * request_.points; };
    std::int64_t rest = 0;
    for (std::int64_t i = 0; i < count(); ++i) {
      if (large(i)) {
        step(items_[i], threads_for(request_, size(i)), 0);
      } else {
        ++rest;
      }
    }
    parallel_for(rest > 1 ? threads : 1, count(), [&](std::int64_t i, int worker) {
      if (!large(i)) step(items_[i], 1, worker);
    });
  }

  const VoxelRequest& request_;
  Isa isa_;
  Item* items_;
  std::byte* spares_ = nullptr;
  std::int64_t spare_bytes_ = 0;
};

void write_cells(const VoxelRequest& request) {
  const Isa isa = resolve_isa(request.op, request.context);
  const CellKernel kernel = cell_kernel(isa, request.dtype(), request.grid.arithmetic);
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
  Clouds(request, layout);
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
  Clouds clouds(request, layout);
  const std::int64_t voxel_total = clouds.find();
  reserve(voxel_total);
  clouds.write();

  request.for_each_unused(voxel_total, [&](std::byte* to, std::int64_t bytes, int value) {
    for_each_range(
        plan_threads(request.op, request.context, bytes / 4), bytes, 2 * cache_sizes().l2,
        [=](std::int64_t begin, std::int64_t end) { std::memset(to + begin, value, end - begin); });
  });
  if (request.out[count])
    *request.out[count].from<std::int32_t>(0) = static_cast<std::int32_t>(voxel_total);
}

}  // namespace lanewise::detail
