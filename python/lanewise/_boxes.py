"""Operators on boxes that are rotated about z."""

from typing import Any

from lanewise import _core
from lanewise._types import Number, Tensor


def points_in_boxes(points: Tensor, boxes: Tensor, *, margin: Number = 0.0) -> Any:
    """Return int32 [N]: for each point, the index of the first box that holds it, or -1.

    A box holds a point if ``|z - cz| <= dz / 2``, and the point's offset from the centre, rotated
    by minus the heading, is strictly within half the size plus ``margin`` on x and y. A NaN in a
    point or a box matches nothing.

    Args:
        points: [N, 3 or more] floats that begin with x, y and z. The arithmetic is in float64 for
            float64 points, and in float32 for any others.
        boxes: [B, 7 or more] floats that begin with the centre, the size, and the heading in
            radians about z.
        margin: Widens each box on its four sides. OpenPCDet's ``points_in_boxes_cpu`` uses 0.01.
    """
    return _core.points_in_boxes(points, boxes, margin)


def nms_rotated(boxes: Tensor, scores: Tensor, threshold: Number) -> Any:
    """Return int64 [K]: the rows that non-maximum suppression keeps, with the best score first.

    Args:
        boxes: [N, 5] floats: x, y, dx, dy and the heading. They may also be [N, 7 or more], as for
            `points_in_boxes`, and z and dz are then ignored. A box whose size is not positive, or
            that has a value that is not finite, overlaps nothing.
        scores: [N] floats without a NaN. Of equal scores, the lower row is the better.
        threshold: A box is dropped if its intersection over union with a better box that was kept
            is above this number, which is from 0 to 1.
    """
    return _core.nms_rotated(boxes, scores, threshold)
