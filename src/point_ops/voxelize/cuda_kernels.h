#pragma once

// These GPU kernels find the points' cells and write a voxelizer's products. A batch is one Stack
// of clouds, so each kernel takes all of it. Real is the type of the arithmetic.

#include <array>
#include <cmath>

#include "grouping/cuda_groups.h"
#include "point_ops/voxelize/request.h"

namespace lanewise::detail::gpu {

// Copies clouds' descriptions from a kernel's arguments to device memory. Unlike a copy from the
// host, this needs no pinned buffer that would have to outlive a CUDA graph.
struct WriteClouds {
  static constexpr int kMost = 120;

  std::array<Matrix, kMost> clouds;
  Matrix* table;

  LANEWISE_DEVICE void operator()(std::int64_t i) const { table[i] = clouds[i]; }
};

template <class Real>
struct Cells {
  Cells(const Stack& clouds, const VoxelGrid& grid) : clouds(clouds) {
    for (int axis = 0; axis < 3; ++axis) {
      min[axis] = static_cast<Real>(grid.min[axis]);
      size[axis] = static_cast<Real>(grid.size[axis]);
      count[axis] = static_cast<Real>(grid.cells[axis]);
    }
  }

  // Returns whether the point lies in the grid. Only then does `zyx` mean anything.
  LANEWISE_DEVICE bool find(int cloud, std::int64_t row, std::int32_t (&zyx)[3]) const {
    const Matrix points = clouds.part(cloud);
    bool inside = true;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Real cell = (points.value<Real>(row, axis) - min[axis]) / size[axis];
      inside = inside && cell >= 0 && cell < count[axis];
      zyx[2 - axis] = static_cast<std::int32_t>(inside ? cell : 0);
    }
    return inside;
  }

  Stack clouds;
  Real min[3]{};
  Real size[3]{};
  Real count[3]{};
};

template <class Real>
struct VoxelKey {
  Cells<Real> cells;
  KeyLayout layout;

  LANEWISE_DEVICE bool operator()(std::int64_t row, Key& key) const {
    const int cloud = cells.clouds.part_of(row);
    std::int32_t zyx[3];
    const bool inside = cells.find(cloud, row, zyx);
    key.major = cloud;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      key.minor |= static_cast<std::uint64_t>(zyx[axis]) << layout.shift[axis];
    }
    return inside;
  }
};

// Holds rows of z, y, x. In a batch, each row starts with the cloud's index.
struct Coordinates {
  std::int32_t* data;
  int width;

  LANEWISE_DEVICE std::int32_t* zyx(std::int64_t row) const { return data + (row + 1) * width - 3; }

  LANEWISE_DEVICE void write(std::int64_t row, int cloud, const std::int32_t (&cell)[3]) const {
    if (width == 4) data[row * width] = cloud;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) zyx(row)[axis] = cell[axis];
  }
};

template <class Real>
struct WriteDynamic {
  Cells<Real> cells;
  Coordinates coors;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    const int cloud = cells.clouds.part_of(row);
    std::int32_t zyx[3];
    if (!cells.find(cloud, row, zyx)) zyx[0] = zyx[1] = zyx[2] = -1;
    coors.write(row, cloud, zyx);
  }
};

// Writes every row of `coors` and `num_points`, the unused ones too, and the number of voxels.
template <class Real>
struct DescribeVoxels {
  Cells<Real> cells;
  GroupList voxels;
  std::int64_t rows;
  Coordinates coors;
  std::int32_t* num_points;  // This and `count` may be null.
  std::int32_t* count;

  LANEWISE_DEVICE void operator()(std::int64_t voxel) const {
    if (voxel == 0 && count != nullptr) *count = static_cast<std::int32_t>(voxels.size());
    if (voxel >= rows) return;
    int cloud = -1;
    std::int32_t zyx[3]{-1, -1, -1};
    std::uint32_t points = 0;
    if (voxel < voxels.size()) {
      const std::uint32_t leader = voxels.leader(voxel);
      cloud = cells.clouds.part_of(leader);
      cells.find(cloud, leader, zyx);
      points = voxels.members[voxel].count;
    }
    coors.write(voxel, cloud, zyx);
    if (num_points != nullptr) num_points[voxel] = static_cast<std::int32_t>(points);
  }
};

// Calls `write_point(points, row, voxel, line)` for each kept point, with a thread for each that a
// voxel may keep. The line is the point's row in [voxels * max_points, columns].
template <class WritePoint>
struct WriteKeptPoints {
  WritePoint write_point;
  Stack clouds;
  GroupList voxels;
  std::int64_t max_points;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t voxel = index / voxels.longest;
    const std::int64_t slot = index - voxel * voxels.longest;
    if (voxel >= voxels.size()) return;
    const Members members = voxels.members[voxel];
    if (slot >= members.count) return;
    const std::uint32_t row = voxels.rows[members.start + slot];
    write_point(clouds.holding(row), row, voxel, voxel * max_points + slot);
  }
};

struct PointPlace {
  std::int64_t* places;

  LANEWISE_DEVICE void operator()(const Matrix& /*points*/, std::int64_t row,
                                  std::int64_t /*voxel*/, std::int64_t line) const {
    places[row] = line;
  }
};

struct RawPoint {
  std::int64_t columns;
  Output out;

  LANEWISE_DEVICE void operator()(const Matrix& points, std::int64_t row, std::int64_t /*voxel*/,
                                  std::int64_t line) const {
    for (std::int64_t column = 0; column < columns; ++column) {
      if (out.dtype == points.dtype) {
        out.set_bits(line * columns + column, points.bits(row, column));
      } else {
        out.set(line * columns + column, points.value<float>(row, column));
      }
    }
  }
};

template <class Real>
struct PillarPoint {
  std::int64_t point_columns;
  std::int64_t columns;
  PillarLayout layout;
  std::array<Real, 3> size;
  std::array<Real, 3> first_centre;
  const Real* means;  // [voxels, 3]
  Coordinates coors;
  Output out;

  LANEWISE_DEVICE void operator()(const Matrix& points, std::int64_t row, std::int64_t voxel,
                                  std::int64_t line) const {
    const std::int64_t raw = line * columns;
    const std::int64_t added = raw + point_columns;
    Real xyz[3];
    Real from_mean[3];
    Real from_centre[3];
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const auto index = static_cast<Real>(coors.zyx(voxel)[2 - axis]);
      xyz[axis] = points.value<Real>(row, axis);
      from_mean[axis] = xyz[axis] - means[voxel * 3 + axis];
      from_centre[axis] = xyz[axis] - (index * size[axis] + first_centre[axis]);
    }
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (axis < 2 || layout.with_z_offset) {
        out.set(added + 3 + axis, from_centre[axis]);
        if (layout.legacy) xyz[axis] = from_centre[axis];
      }
      out.set(raw + axis, xyz[axis]);
      out.set(added + axis, from_mean[axis]);
    }
    for (std::int64_t column = 3; column < point_columns; ++column) {
      out.set(raw + column, points.value<Real>(row, column));
    }
    if (layout.with_distance) {
      out.set(raw + columns - 1, std::sqrt(xyz[0] * xyz[0] + xyz[1] * xyz[1] + xyz[2] * xyz[2]));
    }
  }
};

// Threads add to different copies of the counts, which the host then sums.
struct Tally {
  std::uint32_t finite;
  std::uint32_t inside;
  std::uint32_t in_voxels;  // These points have a voxel, which may have been full.
  std::uint32_t kept;
};
using Tallies = std::array<Tally, 64>;

template <class Real>
struct CountPoints {
  Cells<Real> cells;
  GroupList voxels;
  const std::int64_t* ids;
  std::int64_t points;
  std::int64_t threads;
  Tallies* tallies;

  LANEWISE_DEVICE void operator()(std::int64_t thread) const {
    Tally own{};
    for (std::int64_t row = thread; row < points; row += threads) {
      const int cloud = cells.clouds.part_of(row);
      std::int32_t zyx[3];
      const Matrix matrix = cells.clouds.part(cloud);
      own.finite += std::isfinite(matrix.value<Real>(row, 0)) &&
                    std::isfinite(matrix.value<Real>(row, 1)) &&
                    std::isfinite(matrix.value<Real>(row, 2));
      own.inside += cells.find(cloud, row, zyx);
      own.in_voxels += ids[row] >= 0;
      if (row < voxels.size()) own.kept += voxels.members[row].count;
    }
    Tally& total = (*tallies)[thread % tallies->size()];
    atomic_add(&total.finite, own.finite);
    atomic_add(&total.inside, own.inside);
    atomic_add(&total.in_voxels, own.in_voxels);
    atomic_add(&total.kept, own.kept);
  }
};

}  // namespace lanewise::detail::gpu
