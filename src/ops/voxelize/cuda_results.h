#pragma once

// The GPU kernels that write one cloud's results. Those for features take a thread to an element,
// so writes are sequential and the padding needs no pass of its own.

#include <cmath>

#include "ops/voxelize/cuda_grouping.h"

namespace lanewise::detail::gpu {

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
  Points<T> points;
  Cells<T> cells;
  Coordinates coors;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t row = thread.in_grid();
    if (row >= points.count) return;
    std::int32_t zyx[3];
    if (!cells.find(points, row, zyx)) zyx[0] = zyx[1] = zyx[2] = -1;
    coors.write(row, zyx);
  }
};

struct WriteIds {
  Runs runs;
  std::int64_t first_voxel;
  std::int64_t* ids;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place >= runs.count) return;
    std::int64_t id = -1;
    if (const std::uint64_t key = runs.pairs.keys[place]; key != runs.outside) {
      const std::int64_t start = runs.search(0, place, key);
      if (runs.is_kept(start)) id = first_voxel + runs.voxel_of(start);
    }
    ids[runs.pairs.values[place]] = id;
  }
};

// A cloud's voxels, in the order of the result.
struct VoxelList {
  Pairs pairs;
  const Members* members;
  std::int64_t count;
};

struct WriteCoordinatesAndCounts {
  VoxelList voxels;
  KeyLayout layout;
  Coordinates coors;
  std::int32_t* num_points;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t voxel = thread.in_grid();
    if (voxel >= voxels.count) return;
    const Members members = voxels.members[voxel];
    const std::uint64_t key = voxels.pairs.keys[members.start];
    std::int32_t zyx[3];
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) zyx[axis] = layout.unpack(key, axis);
    coors.write(voxel, zyx);
    num_points[voxel] = static_cast<std::int32_t>(members.count);
  }
};

// Writes [voxels, max_points, columns]. `Feature` gives the bits of a column of a kept point.
template <class Feature>
struct WritePadded {
  using Word = typename Feature::Word;

  Feature feature;
  VoxelList voxels;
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

template <class T>
struct RawColumn {
  using Word = WordOf<T>;

  Points<T> points;

  LANEWISE_DEVICE Word operator()(std::int64_t /*voxel*/, std::int64_t row,
                                  std::int64_t column) const {
    return points.bits(row, column);
  }
};

// Writes [voxels, columns] of type Out. One thread adds a column's points in order, as the CPU
// does.
template <class T, class Out>
struct WriteMeans {
  Points<T> points;
  VoxelList voxels;
  std::int64_t columns;
  WordOf<Out>* out;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t voxel = thread.in_grid() / columns;
    if (voxel >= voxels.count) return;
    const Members members = voxels.members[voxel];
    Wide<T> sum = 0;
    for (std::uint32_t i = 0; i < members.count; ++i) {
      sum += points.value(voxels.pairs.values[members.start + i], thread.in_grid() % columns);
    }
    out[thread.in_grid()] = nearest<Out>(sum / static_cast<Wide<T>>(members.count));
  }
};

template <class T>
struct PillarColumn {
  using Word = WordOf<T>;
  using Real = Wide<T>;

  Points<T> points;
  std::int64_t point_columns;
  bool legacy;
  std::array<Real, 3> size;
  std::array<Real, 3> first_centre;
  const WordOf<Real>* means;  // [voxels, 3]
  Coordinates coors;

  LANEWISE_DEVICE Real from_centre(std::int64_t voxel, std::int64_t row, std::int64_t axis) const {
    const auto index = static_cast<Real>(coors.zyx(voxel)[2 - axis]);
    return points.value(row, axis) - (index * size[axis] + first_centre[axis]);
  }

  LANEWISE_DEVICE Real leading(std::int64_t voxel, std::int64_t row, std::int64_t column) const {
    return legacy && column < 3 ? from_centre(voxel, row, column) : points.value(row, column);
  }

  LANEWISE_DEVICE Word operator()(std::int64_t voxel, std::int64_t row, std::int64_t column) const {
    const std::int64_t added = column - point_columns;
    if (added < 0) return nearest<T>(leading(voxel, row, column));
    if (added < 3) {
      return nearest<T>(points.value(row, added) - value_of<Real>(means[voxel * 3 + added]));
    }
    if (added < 6) return nearest<T>(from_centre(voxel, row, added - 3));
    const Real x = leading(voxel, row, 0);
    const Real y = leading(voxel, row, 1);
    const Real z = leading(voxel, row, 2);
    return nearest<T>(std::sqrt(x * x + y * y + z * z));
  }
};

}  // namespace lanewise::detail::gpu
