"""A cloud that is about to be written, and what the writers share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lanewise.io._fields import XYZ, Fields, default_names
from lanewise.io._request import Array, quote, value_fields

_BLOCK_VALUES = 1 << 19


class WriteError(ValueError):
    """A format cannot hold the points. `writing` puts the file's name in front."""


@dataclass
class Cloud:
    """Named fields of equal length and native dtypes, among which are x, y and z."""

    fields: Fields
    header: dict[str, Any] = field(default_factory=dict)  # what a reader left in its request
    doubts: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.fields["x"])

    @classmethod
    def checked(cls, points: Any, names: Sequence[str] | None) -> Cloud:
        """Build a cloud from the arguments of `write_points`."""
        if isinstance(names, str):
            raise TypeError(f"write_points: fields is {names!r}, expected a list of names")
        header = {}
        if not isinstance(points, Mapping):
            array = _array("points", points)
            if array.dtype.names:
                points = {name: array.reshape(-1)[name] for name in value_fields(array.dtype)}
            elif array.ndim != 2 or array.shape[1] < 3:
                raise ValueError(
                    f"write_points: points has shape {array.shape}, expected [N, C] with C >= 3"
                )
            else:
                header["bare"] = names is None
                names = default_names(array.shape[1]) if names is None else names
                if len(names) != array.shape[1]:
                    raise ValueError(
                        f"write_points: fields has {len(names)} names for {array.shape[1]} columns"
                    )
                points = dict(zip(names, array.T, strict=True))
        return cls(_named_fields(points, list(points) if names is None else names), header)


def _array(what: str, value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"write_points: {what} is a masked array; fill it or drop its masked rows")
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def _named_fields(points: Mapping[str, Any], names: Sequence[str]) -> Fields:
    fields: Fields = {}
    for given in names:
        if not isinstance(given, str) or not given:
            raise TypeError(f"write_points: a field is named {given!r}, expected a word")
        if given not in points:
            raise ValueError(f"write_points: points has no field {given!r}, only {list(points)}")
        name = given.lower() if given.lower() in XYZ else given
        if name in fields:
            raise ValueError(f"write_points: two fields are named {name!r}")
        values = _array(f"the field {name!r}", points[given])
        if values.dtype.kind not in "fiub" or values.itemsize > 8:
            raise TypeError(
                f"write_points: the field {name!r} has dtype {values.dtype}, expected a real number"
                " of at most 64 bits"
            )
        native = "u1" if values.dtype.kind == "b" else values.dtype.newbyteorder("=")
        fields[name] = values.astype(native, copy=False)
    if not set(XYZ) <= set(fields):
        raise ValueError(f"write_points: the fields are {list(fields)}, expected x, y and z too")
    rows = fields["x"].shape[:1]
    for name, values in fields.items():
        ranks = (1,) if name in XYZ else (1, 2)
        if values.ndim not in ranks or values.shape[:1] != rows or 0 in values.shape[1:]:
            raise ValueError(
                f"write_points: the field {name!r} has shape {values.shape}, and x has"
                f" {fields['x'].shape}; expected [N] for x, y and z, and [N] or [N, K] for others"
            )
    return fields


def scalar_fields(fields: Fields) -> Fields:
    """Split each `[N, K]` field into `K` fields, whose names end in _0, _1 and so on."""
    scalars: Fields = {}
    for name, values in fields.items():
        if values.ndim == 1:
            scalars[name] = values
            continue
        for i, column in enumerate(values.T):
            if (part := f"{name}_{i}") in fields:
                raise WriteError(
                    f"column {i} of field {quote(name)} and another field share a name"
                )
            scalars[part] = column
    return scalars


def holds(dtype: Any, values: Array) -> bool:
    """Whether every value survives a cast to `dtype`."""
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        same = (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
        return bool((same | (np.isnan(cast) & np.isnan(values))).all())


def blocks(fields: Fields) -> Iterator[Fields]:
    """Yield the fields a few megabytes at a time, so that a writer needs no copy of them all."""
    rows = 1 + _BLOCK_VALUES // sum(v[:1].size or 1 for v in fields.values())
    for first in range(0, len(fields["x"]), rows):
        yield {name: values[first : first + rows] for name, values in fields.items()}
