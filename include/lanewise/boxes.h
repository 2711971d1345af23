#pragma once

// These operators work on boxes that are rotated about z.

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Returns, as int32 [N], the index of the first box that holds each point, or -1 if none does.
///
/// `points` is [N, 3 or more] and begins with x, y and z. `boxes` is [B, 7 or more] and begins with
/// the centre, the size and the heading, in radians about z. Both hold floats in CPU memory.
///
/// A box holds a point if |z - cz| <= dz / 2, and the point's offset from the centre, rotated by
/// minus the heading, is strictly within half the size plus `margin` on x and y. The boxes and the
/// margin are first rounded to the type of the arithmetic, which is float64 for float64 points and
/// float32 for any others, but a centre keeps its precision where rounding would move it by more
/// than 1/4096 of the box's shortest edge. A NaN in a point or a box matches nothing.
LANEWISE_API Tensor points_in_boxes(const TensorView& points, const TensorView& boxes,
                                    double margin = 0, const Context& context = {});

/// Writes the same result to `out`, which is int32 [N].
LANEWISE_API void points_in_boxes(const TensorView& points, const TensorView& boxes, double margin,
                                  const TensorView& out, const Context& context = {});

/// Returns, as int64 [K], the rows that non-maximum suppression keeps, with the best score first.
///
/// `boxes` is [N, 5]: x, y, dx, dy and the heading. It may also be [N, 7 or more] as above, and z
/// and dz are then ignored. `scores` is [N] without a NaN. Both hold floats in CPU memory.
///
/// A box is dropped if its intersection over union with a better box that was kept is above
/// `threshold`, which is from 0 to 1. Of equal scores, the lower row is the better. A box whose
/// size is not positive, or that has a value that is not finite, overlaps nothing.
LANEWISE_API Tensor nms_rotated(const TensorView& boxes, const TensorView& scores, double threshold,
                                const Context& context = {});

}  // namespace lanewise
