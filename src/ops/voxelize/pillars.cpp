#include "ops/voxelize/pillars.h"

#include <array>
#include <cmath>

#include "grouping/reduce.h"

namespace lanewise::detail {
namespace {

template <class T>
using Xyz = std::array<T, 3>;

template <class T>
void find_centres(const VoxelTile& tile, const VoxelSettings& settings, Xyz<T>* centres) {
  for (int axis = 0; axis < 3; ++axis) {
    const double size = settings.voxel_size[axis];
    const auto first = static_cast<T>(first_centre_of(settings, axis));
    const std::int32_t* index = tile.zyx + 2 - axis;
    for (std::int64_t i = 0, end = tile.groups.count; i < end; ++i) {
      centres[i][axis] = static_cast<T>(index[i * tile.zyx_stride]) * static_cast<T>(size) + first;
    }
  }
}

// kColumns is the width of a point, or 0 for any.
template <class T, std::int64_t kColumns>
void decorate(RowView points, const MemberBlock& block, const Xyz<T>* means, const Xyz<T>* centres,
              std::int64_t max_points, PillarLayout layout, T* out) {
  constexpr std::int64_t kAhead = 16;  // An old pillar has left L2 by the time it gains a point.
  const std::int64_t columns = kColumns > 0 ? kColumns : points.columns;
  const std::int64_t width = pillar_columns(columns, layout);
  const std::int64_t count = block.count;
  std::array<T*, MemberBlock::kSize + kSpareLanes + kAhead> places;
  for (std::int64_t j = 0; j < count; ++j) {
    places[j] = out + (block.group[j] * max_points + block.slot[j]) * width;
  }
  std::fill_n(places.begin() + count, kAhead, out);

  for (std::int64_t j = 0; j < count; ++j) {
    __builtin_prefetch(places[j + kAhead]);
    __builtin_prefetch(places[j + kAhead] + width - 1);
    const std::byte* const raw = points[block.row[j]];
    prefetch_later_rows(raw);
    const std::int64_t pillar = block.group[j];
    Xyz<T> point;
    std::array<T, 6> offsets;
    for (int axis = 0; axis < 3; ++axis) {
      point[axis] = load_unaligned<T>(raw, axis);
      offsets[axis] = point[axis] - means[pillar][axis];
      offsets[axis + 3] = point[axis] - centres[pillar][axis];
    }
    T* const row = places[j];
    std::memcpy(row, raw, columns * sizeof(T));
    for (int i = 0; i < 6; ++i) row[columns + i] = offsets[i];
    for (int axis = 0; layout.legacy && axis < 3; ++axis)
      row[axis] = point[axis] = offsets[axis + 3];
    if (layout.with_distance) {
      row[columns + 6] = std::sqrt(point[0] * point[0] + point[1] * point[1] + point[2] * point[2]);
    }
  }
}

template <class T>
void write(const VoxelTile& tile, const VoxelSettings& settings, PillarLayout layout, T* out) {
  const Tensor memory(dtype_of<T>(), {2, tile.groups.count, 3});
  auto* const means = static_cast<Xyz<T>*>(memory.data());
  Xyz<T>* const centres = means + tile.groups.count;
  RowView xyz = tile.points;
  xyz.columns = 3;
  reduce_rows(xyz, tile.groups, settings.max_points, Reduce::mean, means, tile.num_points);
  find_centres(tile, settings, centres);

  const std::int64_t columns = tile.points.columns;
  const auto kernel = columns == 3   ? decorate<T, 3>
                      : columns == 4 ? decorate<T, 4>
                      : columns == 5 ? decorate<T, 5>
                                     : decorate<T, 0>;
  const std::int64_t bytes = settings.max_points * pillar_columns(columns, layout) * sizeof(T);
  for_each_cleared_block(
      tile.groups, settings.max_points, bytes, out, tile.num_points, [&](const MemberBlock& block) {
        kernel(tile.points, block, means, centres, settings.max_points, layout, out);
      });
}

}  // namespace

void write_pillars(const VoxelTile& tile, const VoxelSettings& settings, PillarLayout layout,
                   void* out) {
  with_wide_type(tile.points.dtype,
                 [&]<class T>(T) { write(tile, settings, layout, static_cast<T*>(out)); });
}

}  // namespace lanewise::detail
