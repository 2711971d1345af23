"""Telling a table of poses from a table of points."""

import numpy as np

from lanewise.io._source import NotACloudError
from lanewise.io.fields import Array


def refuse_poses(rows: Array) -> None:
    """Refuse rows that each, or each few, are a rigid transform or end in a unit quaternion."""
    rows, width = rows[:50].astype(np.float64).clip(-9, 9), rows.shape[1]
    size = {4: 16 if len(rows) > 3 else 12, 12: 12, 13: 12, 16: 16, 17: 16}.get(width, 0)
    values, found = rows[:, width % 4 :].ravel(), False
    if width in (7, 8) and len(rows):
        parts = rows[:, -4:], rows[:, -3:], rows[:, -4:-1]
        four, *three = (np.allclose(np.linalg.norm(p, axis=1), 1, atol=1e-3) for p in parts)
        # Four values of unit length may also be a surface normal beside a column of zeros.
        found = four and not (any(three) and rows[:, -3].any())
    elif size and values.size >= size:
        turns = values[: values.size // size * size].reshape(-1, size // 4, 4)[:, :3, :3]
        found = np.allclose(turns @ turns.transpose(0, 2, 1), np.eye(3), atol=1e-3)
    if found:
        raise NotACloudError(
            "holds rotations, so it looks like poses or a calibration; if it holds points, give "
            "the positions of x, y and z in fields (--fields)"
        )
