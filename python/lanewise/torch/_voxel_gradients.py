"""The gradients of voxels, means and pillar features with respect to the points.

A point's cell is piecewise constant, so gradients flow through the stored values alone, and a point
that was dropped gets zero. Each point reads its own entries, so no sum depends on an order of
writes, on any device.
"""

import torch
from torch import Tensor

from lanewise.torch._scatter import gather_to_points


def kept_slots(voxel_ids: Tensor, max_points: int) -> tuple[Tensor, Tensor]:
    """Return each point's voxel and its slot there, or -1 and 0 for a point that was dropped."""
    ascending, order = voxel_ids.sort(stable=True)
    rows = torch.arange(voxel_ids.shape[0], device=voxel_ids.device)
    slots = rows.scatter(0, order, rows - torch.searchsorted(ascending, ascending))
    dropped = (voxel_ids < 0) | (slots >= max_points)
    return voxel_ids.masked_fill(dropped, -1), slots.masked_fill(dropped, 0)


def by_points_of_voxels(grad: Tensor, ids: Tensor, slots: Tensor) -> Tensor:
    """Return the row of ``grad`` at each point's voxel and slot, or zeros for a dropped point."""
    return torch.cat([grad.new_zeros((1, *grad.shape[1:])), grad])[ids + 1, slots]


def by_points_of_means(grad: Tensor, num_points: Tensor, ids: Tensor) -> Tensor:
    """Share the gradient of each voxel's mean equally among its stored points."""
    return gather_to_points(grad / num_points.clamp(min=1)[:, None], ids)


def by_points_of_pillars(
    grad: Tensor,
    pillars: Tensor | None,
    num_points: Tensor,
    ids: Tensor,
    slots: Tensor,
    *,
    offsets: int,
) -> Tensor:
    """Add up what reaches a point through its raw columns, both offsets and any distance.

    ``pillars`` is given if the features end in a distance, and ``offsets`` counts those from the
    cell's centre. The legacy layout only subtracts constants, so it has the same gradient.
    """
    columns = grad.shape[2] - 3 - offsets - int(pillars is not None)
    own = by_points_of_voxels(grad, ids, slots)
    stored = torch.arange(grad.shape[1], device=grad.device) < num_points[:, None]
    through_mean = grad[:, :, columns : columns + 3].masked_fill(~stored[:, :, None], 0).sum(1)
    xyz = (
        own[:, :3]
        + own[:, columns : columns + 3]
        - by_points_of_means(through_mean, num_points, ids)
    )
    xyz = xyz + torch.nn.functional.pad(
        own[:, columns + 3 : columns + 3 + offsets], (0, 3 - offsets)
    )
    if pillars is not None:
        rows = by_points_of_voxels(pillars, ids, slots)
        distance = rows[:, -1:]
        xyz = xyz + own[:, -1:] * (rows[:, :3] / distance.masked_fill(distance == 0, 1))
    return torch.cat([xyz, own[:, 3:columns]], 1)
