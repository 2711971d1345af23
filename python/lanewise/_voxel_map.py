"""A voxel map that grows."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lanewise import _core
from lanewise._arguments import floats, for_each_axis, whole_number
from lanewise._quantize import Triple
from lanewise._types import Tensor

Points: TypeAlias = Tensor | Mapping[str, Tensor]
# This is a name for error messages, or None for a matrix, with the values and their mask.
_Field: TypeAlias = tuple[str | None, Any, Any]

_FORMAT_VERSION = 1
_ADD = "VoxelMap.add"


class _Locks:
    """A fork waits for every map's lock, so that the child gets whole maps and can enter them.

    The locks are re-entrant, since a signal's handler runs as soon as a native call has returned.
    """

    def __init__(self) -> None:
        self._guard = threading.RLock()
        self._all: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
        self._held: list[threading.RLock] = []
        os.register_at_fork(
            before=self._hold, after_in_parent=self._release, after_in_child=self._release
        )

    def new(self) -> threading.RLock:
        lock = threading.RLock()
        with self._guard:
            self._all.add(lock)
        return lock

    def _hold(self) -> None:
        self._guard.acquire()
        self._held.append(self._guard)
        for lock in list(self._all):
            lock.acquire()
            self._held.append(lock)

    def _release(self) -> None:
        held, self._held = self._held, []
        for lock in held:
            lock.release()


_locks = _Locks()


class _Form(NamedTuple):
    """How the first points came, which is how the results go."""

    kind: str = "matrix"  # It may also be "records" or "mapping".
    names: tuple[str, ...] = ()
    torch: bool = False


def _taken_apart(points: Any) -> tuple[_Form, dict[str, Any]]:
    if isinstance(points, Mapping):
        return _Form("mapping", tuple(points)), dict(points)
    if not isinstance(points, np.ndarray) or not points.dtype.names:
        return _Form(), {}
    bases = {name: points.dtype[name].base for name in points.dtype.names}
    # Plain bytes are padding. The kind "V" would not tell them from bfloat16.
    names = tuple(name for name, base in bases.items() if base.type is not np.void or base.names)
    records = points.reshape(-1)
    return _Form("records", names), {name: records[name] for name in names}


def _xyz_first(op: str, names: tuple[str, ...]) -> list[str]:
    xyz = [axis if axis in names else axis.upper() for axis in "xyz"]
    if not set(xyz) <= set(names):
        raise ValueError(f"{op}: points has the fields {list(names)}, expected x, y and z too")
    return xyz + [name for name in names if name not in xyz]


def _field(name: str | None, values: Any) -> _Field:
    mask = None
    # The first test spares plain arrays the import of numpy.ma.
    if hasattr(values, "_mask") and isinstance(values, np.ma.MaskedArray):
        values, mask = values.data, np.ma.getmaskarray(values)
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    return name, values, mask


def _fields(op: str, named: dict[str, Any], order: list[str]) -> list[_Field]:
    for name in order[:3]:
        if len(shape := getattr(named[name], "shape", ())) > 1:
            raise ValueError(f"{op}: the field {name!r} has shape {list(shape)}, expected [N]")
    return [_field(f"the field {name!r}", named[name]) for name in order]


def _pose(pose: Any) -> list[float]:
    matrix = np.asarray(pose.tolist() if hasattr(pose, "detach") else pose)
    if matrix.dtype.kind not in "fiu":
        raise TypeError(f"{_ADD}: pose has dtype {matrix.dtype}, expected real numbers")
    if matrix.shape != (4, 4):
        raise ValueError(f"{_ADD}: pose has shape {list(matrix.shape)}, expected [4, 4]")
    return [float(entry) for entry in matrix.flat]


def _records(fields: dict[str, Any]) -> Any:
    dtype = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in fields.items()])
    masked = any(hasattr(values, "_mask") for values in fields.values())
    records = (np.ma.empty if masked else np.empty)(len(next(iter(fields.values()))), dtype)
    for name, values in fields.items():
        records[name] = values
    return records


class VoxelMap:
    """One reduced point for each occupied cell of `quantize`'s grid, in first-seen order.

    No result depends on how the points are cut into calls, and memory grows with the cells, not
    with the points. A call that raises leaves the map as it was. Threads may share a map.

    Args:
        voxel_size: The edge of a cell, or its three edges.
        origin: The corner of cell (0, 0, 0).
        reduce: "mean", "sum", "min", "max", "mode" or "first". A list has one for each column of a
            matrix, or for each field. A mapping names the fields that do not take the mean.
    """

    def __init__(
        self,
        voxel_size: Triple,
        *,
        origin: Triple = (0, 0, 0),
        reduce: str | Iterable[str] | Mapping[str, str] = "mean",
    ) -> None:
        size = for_each_axis("VoxelMap", "voxel_size", voxel_size)
        self._grid = size, for_each_axis("VoxelMap", "origin", origin)
        self._reduce: Any = reduce
        given: list[Any] = [reduce]
        if isinstance(reduce, Mapping):
            self._reduce, given = dict(reduce), ["mean", *reduce.values()]
        elif isinstance(reduce, Iterable) and not isinstance(reduce, str | set | frozenset):
            self._reduce = given = list(reduce)
        self._map = _core.VoxelMap(*self._grid, given)  # The first points replace it.
        self._form: _Form | None = None
        self._lock = _locks.new()

    def add(self, points: Points, *, pose: ArrayLike | None = None) -> None:
        """Add points, of which the first call fixes the columns and their dtypes.

        Args:
            points: [N, C] floats with x, y, z first; or a structured array or a mapping, whose
                fields are [N] or [N, K] and include x, y and z. The masked values of a NumPy
                masked array stay out of the reductions.
            pose: A 4 x 4 matrix that moves x, y and z, in float64.
        """
        form, named = _taken_apart(points)
        matrix = None if pose is None else _pose(pose)
        with self._lock:
            held = self._form or form
            if set(form.names) != set(held.names):
                given, wanted = (
                    f"the fields {list(f.names)}" if f.names else "a matrix" for f in (form, held)
                )
                raise ValueError(f"{_ADD}: got {given}, but the map holds {wanted}")
            order = [] if form.kind == "matrix" else _xyz_first(_ADD, held.names)
            fields = _fields(_ADD, named, order) or [_field(None, points)]
            if self._form:
                self._map.add(fields, matrix)
                return
            first = _core.VoxelMap(*self._grid, self._reductions(form.names, order, fields))
            self._form, self._map = form._replace(torch=first.add(fields, matrix)), first

    def _reductions(
        self, names: tuple[str, ...], order: list[str], fields: list[_Field]
    ) -> list[str]:
        """Return the reduction of each column, or one for all."""
        rules = self._reduce
        if isinstance(rules, str):
            return [rules]
        if isinstance(rules, list):
            if not names and len(rules) > 1:
                return rules
            if len(rules) != len(names):
                raise ValueError(
                    f"{_ADD}: reduce has {len(rules)} entries, expected one for each "
                    + (f"of the fields {list(names)}" if names else "column")
                )
            rules = dict(zip(names, rules, strict=True))
        if unknown := [name for name in rules if name not in names]:
            known = f"has the fields {list(names)}" if names else "is a matrix"
            raise ValueError(f"{_ADD}: reduce names {unknown[0]!r}, but points {known}")
        widths = (math.prod(getattr(values, "shape", ())[1:2]) for _, values, _ in fields)
        each = zip(order, widths, strict=False)
        return [rules.get(name, "mean") for name, width in each for _ in range(width)] or ["mean"]

    def points(self, min_points: SupportsIndex = 1) -> Any:
        """Return a row for each cell with at least ``min_points`` points, in the points' form.

        A field that was added as a masked array is masked where a cell has no value.
        """
        least = whole_number("VoxelMap.points", "min_points", min_points)
        with self._lock:
            form = self._form or _Form()
            fields = self._map.fields(least, form.torch)
        arrays = [data if mask is None else np.ma.MaskedArray(data, mask) for data, mask in fields]
        if not form.names:
            return arrays[0]
        found = dict(zip(_xyz_first(_ADD, form.names), arrays, strict=True))
        named = {name: found[name] for name in form.names}
        return _records(named) if form.kind == "records" else named

    @property
    def cells(self) -> Any:
        """A new int32 [M, 3] array of the cells, as x, y, z."""
        with self._lock:
            return self._map.cells((self._form or _Form()).torch)

    @property
    def counts(self) -> Any:
        """A new int64 [M] array of the cells' numbers of points."""
        with self._lock:
            return self._map.counts((self._form or _Form()).torch)

    def __len__(self) -> int:
        with self._lock:
            return self._map.size()

    def find(self, points: Points) -> Any:
        """Return int64 [N], with the row of each point's cell, or -1 if the map lacks that cell."""
        op = "VoxelMap.find"
        form, named = _taken_apart(points)
        order = [] if form.kind == "matrix" else _xyz_first(op, form.names)[:3]
        fields = _fields(op, named, order) or [_field(None, points)]
        with self._lock:
            return self._map.find(fields)

    def remove_far(self, center: Iterable[SupportsFloat], radius: SupportsFloat) -> None:
        """Remove the cells whose centres are beyond ``radius``. The others keep their order."""
        op = "VoxelMap.remove_far"
        if not isinstance(radius, SupportsFloat):
            raise TypeError(f"{op}: radius is {radius!r}, expected a number")
        ball = floats(op, "center", center, 3), float(radius)
        with self._lock:
            self._map.remove_far(*ball)

    def __repr__(self) -> str:
        size, origin = self._grid
        return f"<VoxelMap of {len(self)} cells, voxel_size={size}, origin={origin}>"

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {
                "format_version": _FORMAT_VERSION,
                "grid": self._grid,
                "reduce": self._reduce,
                "form": self._form and tuple(self._form),
                "map": self._map.save(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["format_version"]) != _FORMAT_VERSION:
            raise ValueError(
                f"VoxelMap: the saved state has format version {version}, and this release of"
                f" Lanewise reads version {_FORMAT_VERSION}"
            )
        self._grid, self._reduce = state["grid"], state["reduce"]
        self._form = state["form"] and _Form(*state["form"])
        self._map = _core.VoxelMap.load(state["map"])
        self._lock = _locks.new()
