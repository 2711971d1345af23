"""E57 files, through pye57. All the scans are joined, each moved by its pose."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._fields import XYZ, Batch, choose_for
from lanewise.io._request import Array, ReadError, Request, need, quote

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STATES = ("cartesianInvalidState", "sphericalInvalidState")
_BATCH_POINTS = 1 << 16


def read_e57(path: Path, request: Request) -> Iterator[Batch]:
    libe57 = need("pye57", "e57", f"{path}: reading E57 files").libe57
    with path.open("rb") as file:  # This gives the usual error for a file that cannot be opened.
        if file.read(8) != b"ASTM-E57":
            raise ReadError("byte 0: not an E57 file, which would begin with 'ASTM-E57'")
    try:
        image = libe57.ImageFile(os.fsencode(path), "r")
        try:
            yield from _read(libe57, image, path.stat().st_size, request)
        finally:
            image.close()
    except ReadError:
        raise
    except (
        libe57.E57Exception,
        RuntimeError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ReadError(f"is truncated, damaged or not a valid E57 file: {quote(cause)}") from None


def _read(libe57: Any, image: Any, size: int, request: Request) -> Iterator[Batch]:
    listed = image.root()["data3D"]
    scans = [listed[i] for i in range(len(listed))]
    scans = [scan for scan in scans if scan["points"].childCount()]
    stored = [_field_types(libe57, scan) for scan in scans]
    # x, y and z take the place of the stored coordinates, and all the points that remain are valid.
    hidden = [
        *_CARTESIAN,
        *(_SPHERICAL + _STATES if request.every_field and not request.fields else ()),
    ]
    names = [*XYZ, *dict.fromkeys(n for n in chain(*stored) if n not in hidden)]
    chosen = [names[i] for i in choose_for(names, request)]
    request.count = count = sum(scan["points"].childCount() for scan in scans)
    request.allow_expansion(count * len(chosen) * 8, size)
    dtypes = [
        np.result_type(*[s.get(n, np.float64) for s in stored] or [np.float64]) for n in chosen
    ]

    def batch(columns: list[Array]) -> Batch:
        if not request.every_field:
            return Batch(chosen, np.stack(columns, axis=1))
        return Batch(chosen, [c.astype(d) for c, d in zip(columns, dtypes, strict=True)])

    yield batch([np.empty(0)] * len(chosen))
    for number, (scan, present) in enumerate(zip(scans, stored, strict=True)):
        if absent := [name for name in chosen if name not in (*XYZ, *present)]:
            request.doubts.append(f"scan {number} has no {quote(absent[0])}; it was read as NaN")
        for values in _scan(libe57, image, scan, list(present), chosen):
            gap = np.full(len(values["x"]), np.nan)
            yield batch([values.get(name, gap) for name in chosen])


def _field_types(libe57: Any, scan: Any) -> dict[str, np.dtype[Any]]:
    """Return the narrowest dtype that holds each of a scan's numeric fields."""
    prototype, types = libe57.StructureNode(scan["points"].prototype()), {}
    for node in map(prototype.get, range(prototype.childCount())):
        if node.type() == libe57.NodeType.E57_INTEGER:
            low, high = libe57.IntegerNode(node).minimum(), libe57.IntegerNode(node).maximum()
            narrowest = np.min_scalar_type(high if low >= 0 else min(low, -high - 1))
            types[node.elementName()] = narrowest
        elif node.type() == libe57.NodeType.E57_FLOAT:
            single = libe57.FloatNode(node).precision() == libe57.FloatPrecision.E57_SINGLE
            types[node.elementName()] = np.dtype(np.float32 if single else np.float64)
        elif node.type() == libe57.NodeType.E57_SCALED_INTEGER:
            types[node.elementName()] = np.dtype(np.float64)
    return types


def _scan(
    libe57: Any, image: Any, scan: Any, present: list[str], chosen: list[str]
) -> Iterator[dict[str, Array]]:
    """Yield the valid points of a scan in batches, with x, y and z in the file's common frame."""
    axes = next((axes for axes in (_CARTESIAN, _SPHERICAL) if set(axes) <= set(present)), None)
    if axes is None:
        raise ReadError(f"a scan has no coordinates among {quote(', '.join(present))}")
    state = _STATES[axes is _SPHERICAL]
    arrays = {name: np.empty(_BATCH_POINTS) for name in (*axes, state, *chosen) if name in present}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, _BATCH_POINTS, True, True))
    rotation, shift = _pose(scan)
    left = scan["points"].childCount()
    reader = scan["points"].reader(buffers)
    try:
        while count := reader.read():
            left -= count
            valid = arrays[state][:count] == 0 if state in arrays else slice(None)
            values = {name: array[:count][valid] for name, array in arrays.items()}
            a, b, c = (values[axis] for axis in axes)
            if axes is _SPHERICAL:
                a, b, c = a * np.cos(c) * np.cos(b), a * np.cos(c) * np.sin(b), a * np.sin(c)
            # The sums are written out, since the bits of a matrix product differ by machine.
            for axis, row, offset in zip(XYZ, rotation, shift, strict=True):
                values[axis] = row[0] * a + row[1] * b + row[2] * c + offset
            yield values
    finally:
        reader.close()
    if left:
        raise ReadError(f"truncated: a scan lacks {left} of the points that it promises")


def _pose(scan: Any) -> tuple[Array, list[float]]:
    """Return a scan's rotation matrix and translation. Either may be left out."""

    def part(name: str, default: dict[str, float]) -> list[float]:
        if not (scan.isDefined("pose") and scan["pose"].isDefined(name)):
            return list(default.values())
        return [float(scan["pose"][name][key].value()) for key in default]

    w, x, y, z = part("rotation", {"w": 1, "x": 0, "y": 0, "z": 0})
    if not 0 < (square := w * w + x * x + y * y + z * z) < np.inf:
        raise ReadError(f"a scan's pose has the quaternion {w, x, y, z}, which is no rotation")
    half = [
        [-y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, -x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, -x * x - y * y],
    ]
    return np.eye(3) + np.array(half) * (2 / square), part("translation", dict.fromkeys(XYZ, 0))
