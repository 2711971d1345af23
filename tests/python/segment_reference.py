"""segment_reduce and quantize in plain NumPy and Python."""

import collections

import numpy as np
from voxel_reference import blocked_sum, wide


def _mode(column):
    """The lowest of the most frequent values, where NaN is one value above all."""
    counts = collections.Counter((x != x, 0 if x != x else x + 0) for x in column.tolist())
    nan, value = min(counts, key=lambda key: (-counts[key], key))
    return np.nan if nan else value


def _reduce(rows, reduce):
    """Returns one segment's result, and for the selecting reductions the rows that hold it."""
    integer = rows.dtype.kind in "iu"
    values = rows if integer else wide(rows)
    if reduce in ("sum", "mean") and integer:
        totals = [sum(column) for column in rows.T.tolist()]
        exact = [total // len(rows) if reduce == "mean" else total for total in totals]
        return np.array(exact, rows.dtype), None
    if reduce in ("sum", "mean"):
        return blocked_sum(values) / values.dtype.type(len(rows) if reduce == "mean" else 1), None
    if reduce == "mode":
        modes = np.array([_mode(column) for column in values.T], values.dtype)
        return modes, ((values == modes) | ((values != values) & (modes != modes))).argmax(axis=0)
    holders = getattr(values, f"arg{reduce}")(axis=0)  # The first NaN, or else the first extreme.
    return values[holders, np.arange(values.shape[1])], holders


def segment_reduce(values, ids, count, reduce):
    """Returns the result, and the first row that holds each entry of it."""
    matrix = values if values.ndim == 2 else values[:, None]
    out = np.zeros((count, matrix.shape[1]), values.dtype)
    holders = np.full(out.shape, len(values), np.int64)
    order = np.argsort(ids, kind="stable")
    starts = np.searchsorted(ids[order], np.arange(count + 1))
    for segment in np.flatnonzero(np.diff(starts)):
        members = order[starts[segment] : starts[segment + 1]]
        out[segment], own = _reduce(matrix[members], reduce)
        if own is not None:
            holders[segment] = members[own]
    shape = (count, *values.shape[1:])
    return out.reshape(shape), holders.reshape(shape)


def quantize(points, voxel_size, origin=0, order="first_seen"):
    xyz = points[:, :3].astype(np.float64)
    (finite,) = np.nonzero(np.isfinite(xyz).all(axis=1))
    cells = np.floor((xyz[finite] - origin) / voxel_size).astype(np.int32)
    cells, first, ids, counts = np.unique(cells, True, True, True, axis=0)
    places = np.argsort(first) if order == "first_seen" else np.arange(len(first))
    inverse = np.full(len(points), -1, np.int64)
    inverse[finite] = np.argsort(places)[ids.ravel()]
    return cells[places], finite[first[places]], inverse, counts[places]
