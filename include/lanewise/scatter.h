#pragma once

// These operators move features between points, voxels and the bird's-eye-view canvas.
//
// An integer index that is out of range is an error. A GPU could throw it only by synchronizing, so
// there it fails an assertion on the device.

#include <array>
#include <cstdint>

#include "lanewise/context.h"
#include "lanewise/scalar.h"
#include "lanewise/segment.h"
#include "lanewise/tensor.h"

namespace lanewise {

struct Scattered {
  Tensor features;    ///< [M, C]: the features keep the input's dtype.
  Tensor coors;       ///< int32 [M, 3] or [M, 4]: the rows are in ascending order.
  Tensor num_points;  ///< int32 [M]: each entry counts the input rows of a voxel.
  Tensor voxel_ids;   ///< int64 [N]: each entry is an input row's result row, or -1.
};

/// Reduces the rows of `features` [N, C] that have equal `coors`, which are [N, 3] or [N, 4] in
/// int32 or int64, by their sum, mean or maximum. Rows with a negative coordinate are ignored.
LANEWISE_API Scattered scatter_reduce(const TensorView& features, const TensorView& coors,
                                      Reduce reduce = Reduce::max, const Context& context = {});

/// Returns the gradient [N, C] of scatter_reduce() with respect to `features`, given that of its
/// result, [M, C]. Among equal maxima, the first row gets all of it.
LANEWISE_API Tensor scatter_reduce_backward(const TensorView& grad, const TensorView& features,
                                            const TensorView& voxel_ids,
                                            Reduce reduce = Reduce::max,
                                            const Context& context = {});

/// Returns `features[voxel_ids[i]]` for each point, and `fill` where the id is -1. `features` is
/// [M, C] or [M], of any real dtype.
LANEWISE_API Tensor gather_to_points(const TensorView& features, const TensorView& voxel_ids,
                                     Scalar fill = 0, const Context& context = {});

/// Places `features` [M, C] on a zeroed [batch_size, C, ny, nx], where `grid_size` is (nx, ny).
/// `coors` rows are (b, z, y, x), or (z, y, x) for b = 0, and z is ignored. They are int32 or
/// int64, or whole numbers in float32 or float64. If rows share a cell, the last one wins.
LANEWISE_API Tensor bev_canvas(const TensorView& features, const TensorView& coors,
                               std::int64_t batch_size, std::array<std::int64_t, 2> grid_size,
                               const Context& context = {});

/// Says what the canvas does with a row whose y and x are -1, which is how Voxelizer::into() marks
/// unused rows.
enum class UnusedRows : std::uint8_t { refuse, skip };

LANEWISE_API Tensor bev_canvas(const TensorView& features, const TensorView& coors,
                               std::int64_t batch_size, std::array<std::int64_t, 2> grid_size,
                               UnusedRows unused, const Context& context = {});

/// Writes the canvas to a contiguous `out`, and overwrites all of it.
LANEWISE_API void bev_canvas(const TensorView& features, const TensorView& coors,
                             std::int64_t batch_size, std::array<std::int64_t, 2> grid_size,
                             UnusedRows unused, const TensorView& out, const Context& context = {});

/// Returns the gradient [M, C] of bev_canvas() with respect to `features`, given that of the
/// canvas.
LANEWISE_API Tensor bev_canvas_backward(const TensorView& grad, const TensorView& coors,
                                        const Context& context = {});
LANEWISE_API Tensor bev_canvas_backward(const TensorView& grad, const TensorView& coors,
                                        UnusedRows unused, const Context& context = {});

}  // namespace lanewise
