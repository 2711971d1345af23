"""Converts a sensor's records to a matrix of points."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lanewise import _core
from lanewise._types import Tensor


def _columns(record: np.dtype[Any], fields: Iterable[str] | None) -> list[tuple[int, Any]]:
    """Return the offset and dtype of each column."""
    known: Mapping[str, Any] = record.fields or {}
    if fields is None:
        bases = {name: record[name].base for name in record.names or ()}
        fields = [name for name, base in bases.items() if base.kind != "V" or base.names]
    elif isinstance(fields, str):
        raise TypeError(f"pack_points: fields is {fields!r}, expected a list of names")
    columns = []
    for name in fields:
        if name not in known:
            raise ValueError(f"pack_points: records has no field {name!r}, only {record.names}")
        field, offset = known[name][:2]
        if field.base.kind not in "biuf" or field.base.itemsize > 8:
            raise TypeError(
                f"pack_points: the field {name!r} has dtype {field.base}, expected a real number"
                " of at most 64 bits; name the others in fields"
            )
        columns += [
            (offset + i * field.base.itemsize, field.base) for i in range(math.prod(field.shape))
        ]
    return columns


def pack_points(
    records: NDArray[np.void],
    fields: Iterable[str] | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Any:
    """Return [N, C] floats, with a row for each record and a column for each field.

    Args:
        records: A NumPy structured array of any shape, with fields in either byte order.
        fields: The names of the columns. By default all fields are taken, apart from raw padding.
            A field that is an array gives a column for each element.
        dtype: float16, float32 or float64. The default is that of ``out``, or else float32, unless
            a field is a float64 or an integer of more than 16 bits, which needs float64.
        out: Receives the result and is returned. It is refused if it would round float64 x, y, z
            beyond 65,536, such as survey coordinates.
    """
    if isinstance(records, np.ma.MaskedArray):
        raise TypeError("pack_points: records is a masked array; fill it or drop its masked rows")
    if (
        not isinstance(records, np.ndarray | np.void)
        or not records.dtype.names
        or records.dtype.hasobject
    ):
        found = getattr(records, "dtype", type(records).__name__)
        raise TypeError(
            f"pack_points: records is of type {found}, expected a NumPy structured array"
            " without Python objects"
        )
    columns = _columns(records.dtype, fields)
    rows = np.reshape(records, (-1, 1))
    if abs(rows.strides[0]) < rows.itemsize:
        rows = rows.copy()
    # The binding learns each dtype from an empty array of that dtype.
    return _core.pack_points(
        rows.view(np.uint8),
        [
            (offset, np.empty(0, kind.newbyteorder("=")), kind.byteorder == ">")
            for offset, kind in columns
        ],
        None if dtype is None else np.empty(0, dtype),
        out,
    )
