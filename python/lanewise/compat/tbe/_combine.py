"""Reduces the rows of arrays, with results that depend only on the values and their order.

The rows are float32, integers whose result must fit int32, or float64 that holds 8-bit or 16-bit
integers.
"""

from typing import Any

import numpy as np

import lanewise as lw

_FUSED = {
    "prod": lw.fuse(lambda a, b: a * b),
    "max": lw.fuse(lambda a, b: lw.maximum(a, b)),
    "min": lw.fuse(lambda a, b: lw.minimum(a, b)),
}
_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _sum_or_mean(how: Any, rows: Any, ids: Any, count: int) -> Any:
    """Reduce float32 rows of any rank by id, in the library's usual order of summation."""
    result = lw.segment_reduce(rows.reshape(len(rows), rows[0].size), ids, count, how)
    return result.reshape(count, *rows.shape[1:])


def _exact(how: str, rows: Any) -> Any:
    """Return the sum, mean or prod of integer rows, or raise OverflowError if it exceeds int32."""
    if how == "prod":
        # float64 is exact until a product has left int32 for good, unless a 0 follows. That gives
        # NaN if the product has become infinite.
        with np.errstate(all="ignore"):
            result = np.nan_to_num(rows.prod(0, np.float64)).clip(-(2**32), 2**32).astype(np.int64)
    else:
        result = rows.sum(0, np.int64)
    if how == "mean":
        return (np.sign(result) * (abs(result) // len(rows))).astype(np.int32)
    narrow = result.astype(np.int32)
    if (narrow != result).any():
        raise OverflowError(f"a {'product' if how == 'prod' else 'sum'} does not fit int32")
    return narrow


def all_rows(how: str, rows: Any) -> Any:
    """Return the sum, mean, prod, max or min of the rows, which may be overwritten."""
    if len(rows) == 0:
        return np.full(rows.shape[1:], how == "prod", rows.dtype)
    if rows.dtype.kind == "i" and how not in ("min", "max"):
        return _exact(how, rows)
    if rows.dtype != np.float32:  # The order of integers makes no difference.
        with np.errstate(all="ignore"):
            if how == "mean":
                return np.trunc(rows.mean(0, np.float64)).astype(rows.dtype)
            return _UFUNCS[how].reduce(rows, 0, rows.dtype)
    if how not in _FUSED:
        return _sum_or_mean(how, rows, np.broadcast_to(np.int32(0), len(rows)), 1)[0]
    while half := len(rows) // 2:
        _FUSED[how](rows[:half], rows[-half:], out=rows[:half])
        rows = rows[:-half]
    return rows[0, ...]


def rows_by_id(how: str, rows: Any, ids: Any, out: Any) -> None:
    """Set ``out[i]`` to the reduction of the rows whose id is ``i``, if there are any.

    Rows with a negative id are ignored.
    """
    if rows.dtype == np.float32 and how not in _FUSED and len(rows):
        has_rows = np.zeros(len(out) + 1, bool)  # The last element takes the negative ids.
        has_rows[np.maximum(ids, -1)] = True
        present = np.flatnonzero(has_rows[:-1])
        out[present] = _sum_or_mean(how, rows, ids, len(out))[present]
        return
    order = np.argsort(ids, kind="stable")
    present, starts = np.unique(ids[order], return_index=True)
    for i, members in zip(present, np.split(order, starts)[1:], strict=True):
        if i >= 0:
            out[i] = all_rows(how, rows[members])
