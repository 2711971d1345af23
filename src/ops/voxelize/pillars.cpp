#include "ops/voxelize/pillars.h"

#include <array>
#include <cmath>

#include "grouping/rows.h"

namespace lanewise::detail {
namespace {

template <class T>
void decorate(RawPillars pillars, const VoxelSettings& settings, PillarLayout layout) {
  using Xyz = std::array<T, 3>;
  Xyz size;
  Xyz first_centre;
  for (int axis = 0; axis < 3; ++axis) {
    size[axis] = static_cast<T>(settings.voxel_size[axis]);
    first_centre[axis] = static_cast<T>(first_centre_of(settings, axis));
  }
  const std::int64_t width = pillar_columns(pillars.point_columns, layout);
  const std::int64_t max_points = settings.max_points;

  for (std::int64_t pillar = 0; pillar < pillars.count; ++pillar) {
    T* const begin = static_cast<T*>(pillars.features) + pillar * max_points * width;
    const std::int32_t points = pillars.num_points[pillar];
    T* const end = begin + points * width;
    Xyz mean{};
    for (const T* row = begin; row != end; row += width) {
      for (int axis = 0; axis < 3; ++axis) mean[axis] += row[axis];
    }
    Xyz centre;
    for (int axis = 0; axis < 3; ++axis) {
      mean[axis] /= static_cast<T>(points);
      const auto index = static_cast<T>(pillars.zyx[pillar * pillars.zyx_stride + 2 - axis]);
      centre[axis] = index * size[axis] + first_centre[axis];
    }
    for (T* row = begin; row != end; row += width) {
      T* const added = row + pillars.point_columns;
      const Xyz point{row[0], row[1], row[2]};
      for (int axis = 0; axis < 3; ++axis) {
        added[axis] = point[axis] - mean[axis];
        added[axis + 3] = point[axis] - centre[axis];
        if (layout.legacy) row[axis] = point[axis] - centre[axis];
      }
      if (layout.with_distance) {
        added[6] = std::sqrt(row[0] * row[0] + row[1] * row[1] + row[2] * row[2]);
      }
    }
  }
}

}  // namespace

void decorate_pillars(const RawPillars& pillars, const VoxelSettings& settings,
                      PillarLayout layout) {
  with_wide_type(pillars.dtype, [&]<class T>(T) { decorate<T>(pillars, settings, layout); });
}

}  // namespace lanewise::detail
