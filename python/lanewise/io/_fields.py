"""Finding fields by name, and gathering them into one array."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lanewise import pack_points
from lanewise.io._request import Array, ReadError, quote

XYZ = ("x", "y", "z")
XYZI = (*XYZ, "intensity")

# Other spellings, the most certain first.
_ALIASES = {
    "x": ("easting", "east", "points:0", "points_0", "points_m_xyz:0", "x1"),
    "y": ("northing", "north", "points:1", "points_1", "points_m_xyz:1", "y1"),
    "z": ("elevation", "height", "altitude", "points:2", "points_2", "points_m_xyz:2", "z1"),
    "intensity": ("intensities", "reflectance", "reflectivity", "remission", "i"),
}
_UNIT = re.compile(r"(\([^()]*\)|\[[^\[\]]*\]|[_/ ](m|cm|mm|ft))$")
_DECORATION = re.compile(
    r"^(scalar|field|pos|position|point|coord)[_. ]|[_. -](coord|coordinate|pos)$"
)


def plain_name(name: str) -> str:
    """A name without its letter case, unit or prefix: 'X [m]' is 'x'."""
    return _DECORATION.sub("", _UNIT.sub("", name.strip('#/%,;" \t').lower()).strip())


def matches(names: Sequence[str], wanted: str) -> list[int]:
    """The positions of the names that fit `wanted` best."""
    for spell in (str.strip, lambda name: name.strip().lower()):
        if found := [i for i, name in enumerate(names) if spell(name) == spell(wanted)]:
            return found
    plain = [plain_name(name) for name in names]
    for spelling in (plain_name(wanted), *_ALIASES.get(wanted.lower(), ())):
        if found := [i for i, name in enumerate(plain) if name == spelling]:
            return found
    return []


def choose(names: Sequence[str], fields: Sequence[str | int] | None) -> list[int]:
    """The positions in `names` of `fields`, or of x, y, z and any intensity."""
    if fields is None:
        fields = XYZI if matches(names, "intensity") else XYZ
    return [_position(names, len(names), wanted) for wanted in fields]


def choose_all(names: Sequence[str], fields: Sequence[str | int] | None) -> list[int]:
    """Like `choose`, but by default the other fields follow x, y, z and intensity."""
    chosen = choose(names, fields)
    return chosen + [i for i in range(len(names)) if fields is None and i not in chosen]


def choose_unnamed(width: int, fields: Sequence[str | int]) -> list[int]:
    """Like `choose`, for bare columns, whose first four answer to x, y, z and intensity."""
    return [_position(XYZI[:width], width, wanted) for wanted in fields]


def _position(names: Sequence[str], width: int, wanted: str | int) -> int:
    if isinstance(wanted, int):
        if not 0 <= wanted < width:
            raise ReadError(f"has no column {wanted}; its columns are 0 to {width - 1}")
        return wanted
    found = matches(names, wanted)
    if len(found) == 1:
        return found[0]
    problem = f"{len(found)} fields named" if found else "no field"
    listed = ", ".join(quote(name) for name in names[:30]) + (
        ", ..." if width > len(names[:30]) else ""
    )
    raise ReadError(
        f"has {problem} {wanted!r} among {listed}; "
        "choose columns by name or by position from 0 with fields (--fields)"
    )


def float_type(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """The narrowest float type that holds all of `dtypes`; float16 only if all are."""
    widened = {d if d.kind == "f" else np.promote_types(d, np.float32) for d in dtypes}
    return np.dtype(f"f{min(8, max(d.itemsize for d in widened))}")


def gather(parts: Sequence[Array]) -> Array:
    """Put `[N]` and `[N, K]` arrays side by side in a new float array."""
    blocks = [part[:, None] if part.ndim == 1 else part for part in parts]
    shape = (len(blocks[0]), sum(block.shape[1] for block in blocks))
    points = np.empty(shape, float_type(block.dtype for block in blocks))
    return np.concatenate(blocks, axis=1, out=points)


def from_records(records: Array, names: Sequence[str]) -> Array:
    """The named fields of a structured array, as floats."""
    types = [records.dtype[name].base for name in names]
    if max(kind.itemsize for kind in types) > 8:  # pack_points takes no long doubles.
        return gather([records[name] for name in names])
    points: Array = pack_points(records, names, dtype=float_type(types))
    return points


def from_bytes(
    data: bytes, start: int, count: int, stride: int, fields: Sequence[tuple[Any, int]]
) -> Array:
    """The fields, each a type and an offset, of `count` records that lie in `data`."""
    names = [f"f{i}" for i in range(len(fields))]
    formats, offsets = zip(*fields, strict=True)
    record = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": stride})
    return from_records(np.frombuffer(data, record, count, start), names)


def stack(batches: Iterable[Array]) -> Array:
    """Join one or more batches of rows. The result grows in place, so it is never held twice."""
    rest = iter(batches)
    points = next(rest).copy()
    for batch in rest:
        points.resize((len(points) + len(batch), points.shape[1]), refcheck=False)
        points[len(points) - len(batch) :] = batch
    return points


def from_matrix(matrix: Array, fields: Sequence[str | int] | None) -> Array:
    """The chosen columns of a bare matrix, or all of them, as floats."""
    if fields is not None:
        matrix = matrix[:, choose_unnamed(matrix.shape[1], fields)]
    return np.ascontiguousarray(matrix, float_type([matrix.dtype]))


def implausible(coordinates: Array, largest: float = 1e8) -> bool:
    """Whether these look like bytes read with the wrong type or offset, not like positions."""
    size = np.abs(coordinates[np.isfinite(coordinates)].astype(np.float64))
    # Earth-centred coordinates in metres stay below 1e8. Stray bits spread over all exponents.
    wild = (size > largest) | ((size > 0) & (size < 1e-20))
    return bool(wild.sum() > 0.05 * size.size)
