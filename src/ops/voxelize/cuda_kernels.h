#pragma once

// The GPU kernels that find one cloud's cells and write its features. Those for features take a
// thread to an element, so writes are sequential and the padding needs no pass of its own.

#include <array>
#include <cmath>

#include "grouping/cuda_reduce.h"
#include "ops/voxelize/request.h"

namespace lanewise::detail::gpu {

template <class T>
struct Cells {
  using Real = Wide<T>;

  Cells(const TensorView& cloud, const VoxelGrid& grid) : points(cloud) {
    for (int axis = 0; axis < 3; ++axis) {
      min[axis] = static_cast<Real>(grid.min[axis]);
      size[axis] = static_cast<Real>(grid.size[axis]);
      count[axis] = static_cast<Real>(grid.cells[axis]);
    }
  }

  // Whether the point lies in the grid. Only then does `zyx` mean anything.
  LANEWISE_DEVICE bool find(std::int64_t row, std::int32_t (&zyx)[3]) const {
    bool inside = true;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Real cell = (points.value(row, axis) - min[axis]) / size[axis];
      inside = inside && cell >= 0 && cell < count[axis];
      zyx[2 - axis] = static_cast<std::int32_t>(inside ? cell : 0);
    }
    return inside;
  }

  Matrix<T> points;
  Real min[3]{};
  Real size[3]{};
  Real count[3]{};
};

template <class T>
struct MakeKeys {
  Cells<T> cells;
  KeyLayout layout;
  Runs runs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t row = thread.in_grid();
    if (row >= runs.count) return;
    std::int32_t zyx[3];
    const bool inside = cells.find(row, zyx);
    std::uint64_t key = 0;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      key |= static_cast<std::uint64_t>(zyx[axis]) << layout.shift[axis];
    }
    runs.enter(row, inside ? key : runs.no_key);
  }
};

// Rows of z, y, x, each after the cloud's index in a batch.
struct Coordinates {
  std::int32_t* data;
  int width;
  std::int32_t cloud;

  LANEWISE_DEVICE std::int32_t* zyx(std::int64_t row) const { return data + (row + 1) * width - 3; }

  LANEWISE_DEVICE void write(std::int64_t row, const std::int32_t (&cell)[3]) const {
    if (width == 4) data[row * width] = cloud;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) zyx(row)[axis] = cell[axis];
  }
};

template <class T>
struct WriteDynamic {
  Cells<T> cells;
  Coordinates coors;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t row = thread.in_grid();
    if (row >= cells.points.count) return;
    std::int32_t zyx[3];
    if (!cells.find(row, zyx)) zyx[0] = zyx[1] = zyx[2] = -1;
    coors.write(row, zyx);
  }
};

struct WriteCoordinatesAndCounts {
  GroupList voxels;
  KeyLayout layout;
  Coordinates coors;
  std::int32_t* num_points;  // May be null.

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t voxel = thread.in_grid();
    if (voxel >= voxels.count) return;
    const Members members = voxels.members[voxel];
    const std::uint64_t key = voxels.pairs.keys[members.start];
    std::int32_t zyx[3];
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) zyx[axis] = layout.unpack(key, axis);
    coors.write(voxel, zyx);
    if (num_points != nullptr) num_points[voxel] = static_cast<std::int32_t>(members.count);
  }
};

struct WriteCount {
  std::int32_t value;
  std::int32_t* out;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    if (thread.in_grid() == 0) *out = value;
  }
};

// Writes [voxels, max_points, columns]. `Feature` gives the bits of a column of a kept point.
template <class Feature>
struct WritePadded {
  using Word = typename Feature::Word;

  Feature feature;
  GroupList voxels;
  std::uint64_t max_points;
  std::uint64_t columns;
  Word* out;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::uint64_t element = thread.in_grid();
    const std::uint64_t line = element / columns;
    const auto voxel = static_cast<std::int64_t>(line / max_points);
    if (voxel >= voxels.count) return;
    const std::uint64_t slot = line - voxel * max_points;
    const Members members = voxels.members[voxel];
    out[element] = slot < members.count ? feature(voxel, voxels.pairs.values[members.start + slot],
                                                  element - line * columns)
                                        : Word{0};
  }
};

template <class T, class Out>
struct RawColumn {
  using Word = WordOf<Out>;

  Matrix<T> points;

  LANEWISE_DEVICE Word operator()(std::int64_t /*voxel*/, std::int64_t row,
                                  std::int64_t column) const {
    if constexpr (std::is_same_v<T, Out>) {
      return points.bits(row, column);
    } else {
      return nearest<Out>(points.value(row, column));
    }
  }
};

template <class T, class Out>
struct PillarColumn {
  using Word = WordOf<Out>;
  using Real = Wide<T>;

  Matrix<T> points;
  std::int64_t point_columns;
  int centre_axes;    // The offsets from the cell's centre: 2 or 3.
  int replaced_axes;  // Those of them that also replace the raw columns.
  std::array<Real, 3> size;
  std::array<Real, 3> first_centre;
  const WordOf<Real>* means;  // [voxels, 3]
  Coordinates coors;

  LANEWISE_DEVICE Real from_centre(std::int64_t voxel, std::int64_t row, std::int64_t axis) const {
    const auto index = static_cast<Real>(coors.zyx(voxel)[2 - axis]);
    return points.value(row, axis) - (index * size[axis] + first_centre[axis]);
  }

  LANEWISE_DEVICE Real leading(std::int64_t voxel, std::int64_t row, std::int64_t column) const {
    return column < replaced_axes ? from_centre(voxel, row, column) : points.value(row, column);
  }

  LANEWISE_DEVICE Word operator()(std::int64_t voxel, std::int64_t row, std::int64_t column) const {
    const std::int64_t added = column - point_columns;
    if (added < 0) return nearest<Out>(leading(voxel, row, column));
    if (added < 3) {
      return nearest<Out>(points.value(row, added) - value_of<Real>(means[voxel * 3 + added]));
    }
    if (added < 3 + centre_axes) return nearest<Out>(from_centre(voxel, row, added - 3));
    const Real x = leading(voxel, row, 0);
    const Real y = leading(voxel, row, 1);
    const Real z = leading(voxel, row, 2);
    return nearest<Out>(std::sqrt(x * x + y * y + z * z));
  }
};

}  // namespace lanewise::detail::gpu
