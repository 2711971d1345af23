#pragma once

// These operators work on voxel grids that have no fixed range, as maps and segmentation need.

#include <array>
#include <cstdint>

#include "lanewise/context.h"
#include "lanewise/tensor.h"
#include "lanewise/voxelize.h"

namespace lanewise {

/// A point's cell is floor((p - origin) / voxel_size), computed in float64. It may be negative, and
/// must fit int32. A point with a coordinate that is NaN or infinite has no cell.
struct UnboundedGrid {
  UnboundedGrid(double edge, std::array<double, 3> corner = {})
      : voxel_size{edge, edge, edge}, origin(corner) {}
  UnboundedGrid(std::array<double, 3> edges, std::array<double, 3> corner = {})
      : voxel_size(edges), origin(corner) {}

  std::array<double, 3> voxel_size;
  std::array<double, 3> origin;
};

struct LANEWISE_API Quantized {
  /// Returns, as int64 [M], the index of point `k % count` of each cell, counting in the order of
  /// the points. A negative `k` counts from the cell's last point.
  Tensor pick(std::int64_t k, const Context& context = {}) const;
  /// Picks the same way, with an int32 or int64 `k` for each cell.
  Tensor pick(const TensorView& k, const Context& context = {}) const;

  Tensor cells;    ///< int32 [M, 3]: each row is a cell's x, y and z.
  Tensor index;    ///< int64 [M]: each entry is the index of a cell's first point.
  Tensor inverse;  ///< int64 [N]: each entry is a point's row in `cells`, or -1.
  Tensor counts;   ///< int64 [M]: each entry is the number of points in a cell.
};

/// Finds the occupied cells of `points`, which are [N, C] floats with x, y, z first. The sorted
/// order is by ascending x, then y, then z.
LANEWISE_API Quantized quantize(const TensorView& points, const UnboundedGrid& grid,
                                VoxelOrder order = VoxelOrder::first_seen,
                                const Context& context = {});

/// Chooses the point that represents a cell. The mean is summed in float64, in the order that the
/// comment on Reduce describes.
enum class Downsample : std::uint8_t { mean, first };

/// Returns [M, C] in the dtype of `points`, with a row for each cell that has at least `min_points`
/// points, in the order in which the cells first appear.
LANEWISE_API Tensor downsample(const TensorView& points, const UnboundedGrid& grid,
                               Downsample reduce = Downsample::mean, std::int64_t min_points = 1,
                               const Context& context = {});

}  // namespace lanewise
