#include "point_ops/voxelize/cloud.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/ranges.h"
#include "grouping/place.h"
#include "point_ops/voxelize/kernels.h"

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

void add(std::int64_t& total, std::int64_t part) { std::atomic_ref(total) += part; }

}  // namespace

int threads_for(const VoxelRequest& request, std::int64_t points) {
  const std::int64_t useful = points * kPointCost / bytes_per_thread();
  return static_cast<int>(std::clamp<std::int64_t>(useful, 1, request.threads));
}

Cloud::Cloud(const VoxelRequest& request, const TensorView& view, Isa isa, ScratchLayout& layout)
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

std::int64_t Cloud::find(int threads) {
  fill_rows(view_, points_, isa_, threads);
  const CellKernel kernel = cell_kernel(isa_, points_.dtype, request_.grid.arithmetic);
  return groups_.find([&](std::int64_t first, std::int64_t size,
                          CellBlock& block) { kernel(request_.grid, points_, first, size, block); },
                      threads);
}

void Cloud::write(const CloudShare& share, int threads) {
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

bool Cloud::writes_voxels() const {
  return request_.out[coors] || request_.out[places] || request_.statistics != nullptr;
}

void Cloud::convert_to(const RowView& rows, int threads) const {
  if (rows.dtype != DType::float64) return fill_rows(view_, rows, isa_, threads);
  for_each_range(threads, size(), chunk_size(), [&](std::int64_t begin, std::int64_t end) {
    widen_points(points_, begin, end, rows.columns,
                 reinterpret_cast<double*>(const_cast<std::byte*>(rows[begin])));
  });
}

void Cloud::write_places(const CloudShare& share, const MemberBlock& block) const {
  auto* const to = request_.out[places].from<std::int64_t>(share.first_point);
  for_each_index(block.row.data(), block.count,
                 [&, first = share.first_voxel, slots = limit()](std::int64_t j, std::int64_t row) {
                   to[row] = (first + block.group[j]) * slots + block.slot[j];
                 });
}

void Cloud::write_tile(const CloudShare& share, const GroupTile& tile) {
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

void Cloud::add_statistics(VoxelStatistics& total, const CloudShare& share, int threads) const {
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

}  // namespace lanewise::detail
