"""Reading a cloud in chunks, with every field in its own dtype."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._colours import PACKED_NAMES, channel_of
from lanewise.io._fields import XYZ, Fields
from lanewise.io._formats import is_text, read_batches
from lanewise.io._request import ReadError, Request, quote

_PACKED_FLOAT_LIMIT = 2.0**-125  # The bits 0x00RRGGBB are a float32 below this value.


def read_chunks(path: Path, request: Request) -> Generator[Fields]:
    """Yield one or more chunks, which all have the same names and native dtypes.

    The first three fields are named x, y and z. A format with batches of its own, such as text or
    Feather, gives those, whatever `request.chunk_points` is.
    """
    request.every_field = True
    dtypes = _text_dtypes(path, request) if is_text(path, request) else None
    for batch in read_batches(path, request):
        names, columns = _distinct([*XYZ, *batch.names[3:]]), batch.columns()
        if len(columns) < 3 or any(column.ndim > 1 for column in columns[:3]):
            raise ReadError(
                f"{path}: its first fields, {quote(', '.join(batch.names[:3]))}, are not one "
                "number each for x, y and z; choose those with fields (--fields)"
            )
        wanted = dtypes or [_native(column.dtype) for column in columns]
        yield {n: c.astype(d, copy=False) for n, c, d in zip(names, columns, wanted, strict=True)}


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("u1" if dtype.kind == "b" else f"{dtype.kind}{min(dtype.itemsize, 8)}")


def _distinct(names: Sequence[str]) -> list[str]:
    """Give a name to a field that has none, and a number to one that repeats another's."""
    result: dict[str, None] = {}
    for position, name in enumerate(names):
        name = name or f"column{position}"
        while name in result:
            name += f"_{position}"
        result[name] = None
    return list(result)


def _text_dtypes(path: Path, request: Request) -> list[np.dtype[Any]]:
    """Read a table once to find its columns of whole numbers, since text declares no types."""
    low: Any = 0.0
    high: Any = 0.0
    whole: Any = True
    gaps: Any = False
    request.count = 0
    for batch in read_batches(path, replace(request, doubts=[])):
        values = batch.floats()
        low = np.minimum(low, values.min(axis=0, initial=0))
        high = np.maximum(high, values.max(axis=0, initial=0))
        missing = np.isnan(values)
        whole &= (missing | (values == np.rint(values))).all(axis=0)
        gaps |= missing.any(axis=0)
        request.count += len(values)
    request.gapped_integers = frozenset(compress(batch.names, whole & gaps))
    dtypes: list[np.dtype[Any]] = [np.dtype(np.float64)] * len(batch.names)
    for i in np.flatnonzero(whole & ~gaps & (np.maximum(-low, high) <= 2**53)).tolist():
        # Viewers expect colours to be bytes, unless they need 16 bits.
        codes = ["u1", "u2"] * bool(channel_of(batch.names[i])) + ["i4", "u4", "i8"]
        fits = (c for c in codes if np.iinfo(c).min <= low[i] and high[i] <= np.iinfo(c).max)
        dtypes[i] = np.dtype(next(fits) if i >= 3 else np.float64)
    for i, name in enumerate(batch.names):
        if name.lower() in PACKED_NAMES and low[i] == 0 < high[i] < _PACKED_FLOAT_LIMIT:
            dtypes[i] = np.dtype(np.float32)
    return dtypes
