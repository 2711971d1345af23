"""Combines the rows of arrays, with bits that depend on the values and their order alone.

Rows are float32, int32, which wraps, or float64 that holds 8- or 16-bit integers.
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


def _scatter(how: Any, rows: Any, coors: Any) -> tuple[Any, Any]:
    """The library's own sums, so that there is one order of summation."""
    result = lw.scatter_reduce(rows.reshape(len(rows), rows[0].size), coors, how)
    return result.coors[:, 0], result.features.reshape(len(result.coors), *rows.shape[1:])


def all_rows(how: str, rows: Any) -> Any:
    """Returns the sum, mean, prod, max or min of the rows, and may write over them."""
    if len(rows) == 0:
        return np.full(rows.shape[1:], how == "prod", rows.dtype)
    if rows.dtype != np.float32:  # The order of integers makes no difference.
        with np.errstate(all="ignore"):
            if how == "mean":
                return np.trunc(rows.mean(0, np.float64)).astype(rows.dtype)
            return _UFUNCS[how].reduce(rows, 0, rows.dtype)
    if how not in _FUSED:
        return _scatter(how, rows, np.broadcast_to(np.int32(0), (len(rows), 3)))[1][0]
    while half := len(rows) // 2:
        _FUSED[how](rows[:half], rows[-half:], out=rows[:half])
        rows = rows[:-half]
    return rows[0, ...]


def rows_by_id(how: str, rows: Any, ids: Any, out: Any) -> None:
    """Sets ``out[i]`` to ``all_rows`` of those with id ``i``, for each id that is not negative."""
    if rows.dtype == np.float32 and how not in _FUSED and len(rows):
        present, results = _scatter(how, rows, np.broadcast_to(ids[:, None], (len(ids), 3)))
        out[present] = results
        return
    order = np.argsort(ids, kind="stable")
    present, starts = np.unique(ids[order], return_index=True)
    for i, members in zip(present, np.split(order, starts)[1:], strict=True):
        if i >= 0:
            out[i] = all_rows(how, rows[members])
