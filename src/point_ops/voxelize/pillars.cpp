#include "point_ops/voxelize/pillars.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/machine.h"
#include "grouping/place.h"

namespace lanewise::detail {
namespace {

// The features of a cloud's points are computed from these.
struct Sources {
  const VoxelRequest& request;
  RowView points;
  const std::byte* means;
  const std::int32_t* coors;
};

// Writes the features of member j from `out + places[j]` on. kColumns is the width of a point, or 0
// for any.
template <class T, std::int64_t kColumns>
void decorate(const Sources& sources, const MemberBlock& block, const std::int64_t* places,
              std::byte* out) {
  constexpr std::int64_t kAhead = 16;  // Results are prefetched, as most have left the cache.
  const RowView points = sources.points;
  const PillarLayout layout = sources.request.layout;
  const std::int64_t columns = kColumns > 0 ? kColumns : points.columns;
  const std::int64_t last = pillar_columns(columns, layout) - 1;
  const std::int64_t coors_width = sources.request.batched ? 4 : 3;
  const std::int32_t* const last_coors = sources.coors + coors_width - 1;
  const T* const means = reinterpret_cast<const T*>(sources.means);
  std::array<T, 3> size;
  std::array<T, 3> first_centre;
  for (int axis = 0; axis < 3; ++axis) {
    size[axis] = static_cast<T>(sources.request.settings.voxel_size[axis]);
    first_centre[axis] = static_cast<T>(first_centre_of(sources.request.settings, axis));
  }

  const std::int64_t later = prefetch_rows(points, block.row.data(), block.count);
  for (std::int64_t j = 0, count = block.count; j < count; ++j) {
    prefetch(out, places[j + kAhead]);
    prefetch(out, places[j + kAhead] + last * std::int64_t{sizeof(T)});
    const std::byte* const raw = points[block.row[j]];
    prefetch(raw, later);
    const std::int64_t pillar = block.group[j];
    std::array<T, 3> point;
    std::array<T, 6> offsets;
    for (int axis = 0; axis < 3; ++axis) {
      const auto index = static_cast<T>(last_coors[pillar * coors_width - axis]);
      point[axis] = load_unaligned<T>(raw, axis);
      offsets[axis] = point[axis] - means[pillar * 3 + axis];
      offsets[axis + 3] = point[axis] - (index * size[axis] + first_centre[axis]);
    }
    T* const row = reinterpret_cast<T*>(out + places[j]);
    std::memcpy(row, raw, columns * sizeof(T));
    for (int i = 0; i < 5; ++i) row[columns + i] = offsets[i];
    if (layout.with_z_offset) row[columns + 5] = offsets[5];
    if (layout.legacy) {
      row[0] = point[0] = offsets[3];
      row[1] = point[1] = offsets[4];
      if (layout.with_z_offset) row[2] = point[2] = offsets[5];
    }
    if (layout.with_distance) {
      row[last] = std::sqrt(point[0] * point[0] + point[1] * point[1] + point[2] * point[2]);
    }
  }
}

auto choose_decorate(const RowView& points) {
  return points.dtype == DType::float64 ? decorate<double, 0>
         : points.columns == 3          ? decorate<float, 3>
         : points.columns == 4          ? decorate<float, 4>
         : points.columns == 5          ? decorate<float, 5>
                                        : decorate<float, 0>;
}

// Returns the size of the features of a block of these points, in this dtype.
std::int64_t block_bytes(const VoxelRequest& request, const RowView& points, DType dtype) {
  const std::int64_t width = pillar_columns(points.columns, request.layout);
  return round_up(std::min(MemberBlock::kSize, points.count) * width * size_of(dtype), kCacheLine);
}

// The buffer holds a block of features as they are computed, followed by the same once rounded.
std::int64_t buffer_bytes(const VoxelRequest& request, const RowView& points) {
  return block_bytes(request, points, points.dtype) +
         block_bytes(request, points, request.out[Product::pillars].dtype);
}

}  // namespace

PillarWriter::PillarWriter(const VoxelRequest& request, const RowView& points,
                           std::int64_t most_voxels, int threads, ScratchLayout& layout)
    : request_(&request), points_(points) {
  RowView xyz = points;
  xyz.columns = 3;
  find_means_ =
      Reduction(xyz, most_voxels, request.settings.max_points, Reduce::mean, xyz.dtype, layout);
  means_ = layout.take<std::byte>(most_voxels * xyz.row_bytes());
  if (request.out[Product::pillars].dtype != points.dtype) {
    buffers_ = layout.take<std::byte>(threads * buffer_bytes(request, points));
  }
}

void PillarWriter::operator()(const GroupTile& tile, std::int64_t first_voxel, std::int32_t* counts,
                              Isa isa) {
  const Target& target = request_->out[Product::pillars];
  const Sources sources{*request_, points_, means_,
                        request_->out[Product::coors].from<std::int32_t>(first_voxel)};
  const std::int64_t limit = request_->settings.max_points;
  const std::int64_t width = pillar_columns(points_.columns, request_->layout);
  const std::int64_t wide_bytes = width * size_of(points_.dtype);
  const auto kernel = choose_decorate(points_);
  std::byte* const out = target.from(first_voxel);
  MemberBlock::Array in_order;
  std::iota(in_order.begin(), in_order.end(), 0);
  std::array<std::int64_t, in_order.size()> places;
  for (const std::uint32_t j : in_order) places[j] = j * wide_bytes;

  find_means_(tile, means_, counts, isa);
  for_each_cleared_block(
      tile, limit, target.row_bytes, out, counts, isa, [&](const MemberBlock& block) {
        if (target.dtype == points_.dtype) {
          for (std::int64_t j = 0, count = block.count; j < count; ++j) {
            places[j] = (block.group[j] * limit + block.slot[j]) * wide_bytes;
          }
          return kernel(sources, block, places.data(), out);
        }
        std::byte* const wide = buffers_ + tile.worker * buffer_bytes(*request_, points_);
        std::byte* const narrow = wide + block_bytes(*request_, points_, points_.dtype);
        kernel(sources, block, places.data(), wide);
        convert(wide, points_.dtype, block.count * width, narrow, target.dtype, isa);
        place_rows({narrow, width * size_of(target.dtype), block.count, width, target.dtype},
                   in_order.data(), block, limit, out, isa);
      });
}

}  // namespace lanewise::detail
