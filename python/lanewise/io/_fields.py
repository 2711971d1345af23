"""Finding fields by name, and the batches in which readers deliver them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lanewise import pack_points
from lanewise.io._request import Array, ReadError, Request, quote

Fields = dict[str, Array]  # Each field is an `[N]` or `[N, K]` array.

XYZ = ("x", "y", "z")
XYZI = (*XYZ, "intensity")

# These are the other spellings of each name, with the most certain first.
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
    """Return a name without its letter case, unit or prefix: 'X [m]' is 'x'."""
    return _DECORATION.sub("", _UNIT.sub("", name.strip("#/%,;\"' \t").lower()).strip())


def matches(names: Sequence[str], wanted: str) -> list[int]:
    """Return the positions of the names that fit `wanted` best."""
    for spell in (str.strip, lambda name: name.strip().lower()):
        if found := [i for i, name in enumerate(names) if spell(name) == spell(wanted)]:
            return found
    plain = [plain_name(name) for name in names]
    for spelling in (plain_name(wanted), *_ALIASES.get(wanted.lower(), ())):
        if found := [i for i, name in enumerate(plain) if name == spelling]:
            return found
    return []


def choose(names: Sequence[str], fields: Sequence[str | int] | None) -> list[int]:
    """Return the positions in `names` of `fields`, or of x, y, z and any intensity."""
    if fields is None:
        fields = XYZI if matches(names, "intensity") else XYZ
    return [_position(names, len(names), wanted) for wanted in fields]


def choose_all(names: Sequence[str], fields: Sequence[str | int] | None) -> list[int]:
    """Do as `choose` does, but by default the other fields follow x, y, z and intensity."""
    chosen = choose(names, fields)
    return chosen + [i for i in range(len(names)) if fields is None and i not in chosen]


def choose_for(names: Sequence[str], request: Request) -> list[int]:
    """Return the positions in `names` of the fields that a request asks for."""
    return (choose_all if request.every_field else choose)(names, request.fields)


def default_names(width: int) -> list[str]:
    """Return the names that bare columns get."""
    return [*XYZI[:width], *(f"column{i}" for i in range(len(XYZI), width))]


def choose_unnamed(width: int, fields: Sequence[str | int]) -> list[int]:
    """Do as `choose` does for bare columns, whose first four answer to x, y, z and intensity."""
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
    """Return the narrowest float type that holds all of `dtypes`. It is float16 only if all are."""
    widened = {d if d.kind == "f" else np.promote_types(d, np.float32) for d in dtypes}
    return np.dtype(f"f{min(8, max(d.itemsize for d in widened))}")


def gather(parts: Sequence[Array]) -> Array:
    """Put `[N]` and `[N, K]` arrays side by side in a new float array."""
    blocks = [part[:, None] if part.ndim == 1 else part for part in parts]
    shape = (len(blocks[0]), sum(block.shape[1] for block in blocks))
    points = np.empty(shape, float_type(block.dtype for block in blocks))
    return np.concatenate(blocks, axis=1, out=points)


class Batch(NamedTuple):
    """Consecutive points of a file, with the chosen fields as the file stores them."""

    names: Sequence[str]
    data: Array | list[Array]  # a matrix, a structured array, or one array for each name

    def columns(self) -> list[Array]:
        """Return an `[N]` or `[N, K]` array for each name."""
        if isinstance(self.data, list):
            return self.data
        keys = self.data.dtype.names
        return [self.data[key] for key in keys] if keys else list(self.data.T)

    def floats(self) -> Array:
        """Return all the fields side by side, in the narrowest float type that holds them."""
        if isinstance(self.data, list):
            return gather(self.data)
        if not (keys := self.data.dtype.names):
            return np.ascontiguousarray(self.data, float_type([self.data.dtype]))
        types = [self.data.dtype[key].base for key in keys]
        if max(kind.itemsize for kind in types) > 8:  # pack_points takes no long doubles.
            return gather(self.columns())
        points: Array = pack_points(self.data, keys, dtype=float_type(types))
        return points


def record_type(fields: Sequence[tuple[Any, int]], stride: int) -> np.dtype[Any]:
    """Return a record of `stride` bytes that shows these fields, each a type and an offset."""
    names = [f"f{i}" for i in range(len(fields))]
    formats, offsets = [kind for kind, _ in fields], [offset for _, offset in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": stride})


def from_records(records: Array, names: Sequence[str]) -> Batch:
    """Return the named fields of a structured array, without copying them."""
    known: Any = records.dtype.fields
    return Batch(names, records.view(record_type([known[n][:2] for n in names], records.itemsize)))


def from_matrix(matrix: Array, request: Request) -> Batch:
    """Return the chosen columns of a bare matrix, or all of them."""
    names = default_names(matrix.shape[1])
    request.header["bare"] = True
    if request.fields is None:
        return Batch(names, matrix)
    chosen = choose_unnamed(matrix.shape[1], request.fields)
    return Batch([names[i] for i in chosen], matrix[:, chosen])


def stack(batches: Iterable[Array]) -> Array:
    """Join one or more batches of rows. The result grows in place, so it is never held twice."""
    rest = iter(batches)
    points = next(rest)
    if (second := next(rest, None)) is None:
        return points
    points = points.copy()
    for batch in chain([second], rest):
        points.resize((len(points) + len(batch), points.shape[1]), refcheck=False)
        points[len(points) - len(batch) :] = batch
    return points


def implausible(coordinates: Array, largest: float = 1e8) -> bool:
    """Whether these look like bytes read with the wrong type or offset, not like positions."""
    size = np.abs(coordinates[np.isfinite(coordinates)].astype(np.float64))
    # Earth-centred coordinates in metres stay below 1e8. Stray bits spread over all exponents.
    wild = (size > largest) | ((size > 0) & (size < 1e-20))
    return bool(wild.sum() > 0.05 * size.size)
