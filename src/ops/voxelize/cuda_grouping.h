#pragma once

// The GPU kernels that group one cloud's points. A stable sort by cell puts each voxel's points
// side by side and in order, and a running sum over the voxels' first points numbers the voxels.
// No two threads write one place, so no result depends on timing.

#include <array>

#include "cuda/pack.h"
#include "cuda/primitives.h"
#include "ops/voxelize/grid.h"

namespace lanewise::detail::gpu {

template <class T>
struct Points {
  explicit Points(const TensorView& view)
      : data(static_cast<const std::byte*>(view.data())),
        count(view.shape()[0]),
        row_stride(view.byte_strides()[0]),
        column_stride(view.byte_strides()[1]) {}

  LANEWISE_DEVICE WordOf<T> bits(std::int64_t row, std::int64_t column) const {
    return load_anywhere<WordOf<T>>(data + (row * row_stride + column * column_stride));
  }
  LANEWISE_DEVICE Wide<T> value(std::int64_t row, std::int64_t column) const {
    return value_of<T>(bits(row, column));
  }

  const std::byte* data;
  std::int64_t count;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

template <class T>
struct Cells {
  using Real = Wide<T>;

  explicit Cells(const VoxelGrid& grid) {
    for (int axis = 0; axis < 3; ++axis) {
      min[axis] = static_cast<Real>(grid.min[axis]);
      size[axis] = static_cast<Real>(grid.size[axis]);
      count[axis] = static_cast<Real>(grid.cells[axis]);
    }
  }

  // Whether the point lies in the grid. Only then does `zyx` mean anything.
  LANEWISE_DEVICE bool find(const Points<T>& points, std::int64_t row,
                            std::int32_t (&zyx)[3]) const {
    bool inside = true;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Real cell = (points.value(row, axis) - min[axis]) / size[axis];
      inside = inside && cell >= 0 && cell < count[axis];
      zyx[2 - axis] = static_cast<std::int32_t>(inside ? cell : 0);
    }
    return inside;
  }

  Real min[3]{};
  Real size[3]{};
  Real count[3]{};
};

// Pairs each point's key with its row. Points outside the grid get a key above all others.
template <class T>
struct MakeKeys {
  Points<T> points;
  Cells<T> cells;
  KeyLayout layout;
  Pairs pairs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t row = thread.in_grid();
    if (row >= points.count) return;
    std::int32_t zyx[3];
    const bool inside = cells.find(points, row, zyx);
    std::uint64_t key = 0;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      key |= static_cast<std::uint64_t>(zyx[axis]) << layout.shift[axis];
    }
    pairs.keys[row] = inside ? key : layout.largest + 1;
    pairs.values[row] = static_cast<std::uint32_t>(row);
  }
};

// A cloud's pairs after the sort. A place is an index into them, and a cell's points are a run.
struct Runs {
  Pairs pairs;
  std::int64_t count;
  std::uint64_t outside;
  std::uint32_t max_voxels;
  std::uint32_t* opened;  // By row: the cells that this point and earlier ones lie in.
  std::uint32_t* kept;    // By place: the voxels up to here. Null in first-seen order.

  LANEWISE_DEVICE bool starts_at(std::int64_t place) const {
    const std::uint64_t key = pairs.keys[place];
    return key != outside && (place == 0 || pairs.keys[place - 1] != key);
  }

  LANEWISE_DEVICE bool is_kept(std::int64_t start) const {
    return opened[pairs.values[start]] <= max_voxels;
  }

  // For a run that is kept.
  LANEWISE_DEVICE std::uint32_t voxel_of(std::int64_t start) const {
    return (kept != nullptr ? kept[start] : opened[pairs.values[start]]) - 1;
  }

  // The first place in [low, high) whose key is at least `key`, or else `high`.
  LANEWISE_DEVICE std::int64_t search(std::int64_t low, std::int64_t high,
                                      std::uint64_t key) const {
    while (low < high) {
      const std::int64_t middle = (low + high) / 2;
      if (pairs.keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// These two write the ones and zeros whose running sums are `opened` and `kept`.
struct MarkOpened {
  Runs runs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place < runs.count) runs.opened[runs.pairs.values[place]] = runs.starts_at(place);
  }
};

struct MarkKept {
  Runs runs;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place < runs.count) runs.kept[place] = runs.starts_at(place) && runs.is_kept(place);
  }
};

// The places of the points that a voxel keeps.
struct alignas(8) Members {
  std::uint32_t start;
  std::uint32_t count;
};

struct ListVoxels {
  Runs runs;
  std::int64_t max_points;
  Members* members;
  std::uint32_t* total;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t place = thread.in_grid();
    if (place == 0) {
      const std::uint32_t cells = runs.count > 0 ? runs.opened[runs.count - 1] : 0;
      *total = std::min(cells, runs.max_voxels);
    }
    if (place >= runs.count || !runs.starts_at(place) || !runs.is_kept(place)) return;
    const std::int64_t end = runs.search(place + 1, std::min(place + max_points, runs.count),
                                         runs.pairs.keys[place] + 1);
    members[runs.voxel_of(place)] = {static_cast<std::uint32_t>(place),
                                     static_cast<std::uint32_t>(end - place)};
  }
};

}  // namespace lanewise::detail::gpu
