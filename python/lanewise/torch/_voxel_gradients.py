"""The gradients of voxels, means and pillar features with respect to the points.

A point's cell is piecewise constant, so gradients flow through the stored values alone, and a point
that was dropped gets zero. Each point reads its own entries, so no sum depends on an order of
writes, on any device. A point's place is ``voxel * max_points + slot``, or -1 if it was dropped.
"""

import torch
from torch import Tensor


def _rows_at(values: Tensor, rows: Tensor) -> Tensor:
    """Return these rows of a matrix, and zeros for -1."""
    count = values.shape[0]
    if not isinstance(count, int) or count == 0:  # The compiler cannot tell if there is a row 0.
        values = torch.nn.functional.pad(values, (0, 0, 0, 1))
    return values.index_select(0, rows.clamp(min=0)).masked_fill_((rows < 0)[:, None], 0)


def by_points_of_voxels(grad: Tensor, places: Tensor) -> Tensor:
    """Return the row of ``grad`` at each point's place."""
    return _rows_at(grad.flatten(0, 1), places)


def by_points_of_means(grad: Tensor, num_points: Tensor, places: Tensor, max_points: int) -> Tensor:
    """Share the gradient of each voxel's mean equally among its stored points."""
    return _rows_at(grad / num_points.clamp(min=1)[:, None], places // max_points)


def by_points_of_pillars(
    grad: Tensor, pillars: Tensor | None, num_points: Tensor, places: Tensor, *, offsets: int
) -> Tensor:
    """Add up what reaches a point through its raw columns, both offsets and any distance.

    ``pillars`` is given if the features end in a distance, and ``offsets`` counts those from the
    cell's centre. The legacy layout only subtracts constants, so it has the same gradient.
    """
    columns = grad.shape[2] - 3 - offsets - int(pillars is not None)
    own = by_points_of_voxels(grad, places)
    stored = torch.arange(grad.shape[1], device=grad.device) < num_points[:, None]
    through_mean = grad[:, :, columns : columns + 3].masked_fill(~stored[:, :, None], 0).sum(1)
    xyz = (
        own[:, :3]
        + own[:, columns : columns + 3]
        - by_points_of_means(through_mean, num_points, places, grad.shape[1])
    )
    xyz = xyz + torch.nn.functional.pad(
        own[:, columns + 3 : columns + 3 + offsets], (0, 3 - offsets)
    )
    if pillars is not None:
        rows = by_points_of_voxels(pillars, places)
        distance = rows[:, -1:]
        xyz = xyz + own[:, -1:] * (rows[:, :3] / distance.masked_fill(distance == 0, 1))
    return torch.cat([xyz, own[:, 3:columns]], 1)
