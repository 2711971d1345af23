"""E57 files, through pye57. All the scans are joined, each moved by its pose."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from lanewise.io._source import Batch, FormatError, Source
from lanewise.io.fields import XYZ, Array, Limits, normal_sets, rescaled
from lanewise.io.messages import need, quote

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STATES = ("cartesianInvalidState", "sphericalInvalidState")
_COLOURS = ("colorRed", "colorGreen", "colorBlue")
_FLAGS = {"intensity": "isIntensityInvalid", "timeStamp": "isTimeStampInvalid"}
_FLAGS |= dict.fromkeys(_COLOURS, "isColorInvalid")
_BATCH_POINTS = 1 << 16


def read_e57(source: Source) -> Iterator[Batch]:
    libe57 = need("pye57", "e57", "reading E57 files").libe57
    if bytes(source.read(0, 8)) != b"ASTM-E57":
        raise FormatError("byte 0: not an E57 file, which would begin with 'ASTM-E57'")
    faults = libe57.E57Exception, RuntimeError, AttributeError, LookupError, TypeError, ValueError
    try:
        image = libe57.ImageFile(source.path, "r")
        try:
            yield from _read(libe57, image, source)
        finally:
            image.close()
    except FormatError:
        raise
    except faults as error:
        cause = quote(str(error).strip().partition("\n")[0])
        raise FormatError(f"is truncated, damaged or not a valid E57 file: {cause}") from None


def _read(libe57: Any, image: Any, source: Source) -> Iterator[Batch]:
    root, facts = image.root(), source.facts
    scans = [root["data3D"][i] for i in range(len(root["data3D"]))]
    scans = [scan for scan in scans if scan["points"].childCount()]
    stored = [_field_types(libe57, scan) for scan in scans]
    if root.isDefined("coordinateMetadata"):
        facts.crs = root["coordinateMetadata"].value().strip() or None
    # x, y and z take the place of the stored coordinates, and NaN that of a flag for a value.
    spent = () if source.options.fields else (*_SPHERICAL, *_STATES, *_FLAGS.values())
    names = [*XYZ, *dict.fromkeys(n for n in chain(*stored) if n not in (*_CARTESIAN, *spent))]
    chosen = [names[i] for i in source.choose(names)]
    facts.header["count"] = count = sum(scan["points"].childCount() for scan in scans)
    source.allow_expansion(count * len(chosen) * 8)
    dtypes, limits = [], [_limits(scan) for scan in scans]
    for field, name in zip(source.names, chosen, strict=True):
        dtype = np.result_type(*[own[name] for own in stored if name in own] or [np.dtype(float)])
        gaps = name not in XYZ and any(name not in t or _FLAGS.get(name) in t for t in stored)
        dtype = np.promote_types(dtype, "f4") if gaps and dtype.itemsize < 8 else dtype
        dtypes.append(dtype if source.typed else np.dtype(float))
        if gaps:
            source.allow_gaps(field, dtypes[-1])
        if stated := [own[name] for own in limits if name in own]:
            facts.limits[field] = max(stated, key=lambda pair: pair[1] - pair[0])
    yield [np.empty(0, dtype) for dtype in dtypes]
    for scan, types, own in zip(scans, stored, limits, strict=True):
        for values in _scan(libe57, image, scan, types, chosen):
            batch, nowhere = [], np.zeros(len(values["x"]), bool)
            for field, name, dtype in zip(source.names, chosen, dtypes, strict=True):
                column = values.get(name, nowhere)
                if name in own and own[name] != facts.limits[field]:  # All scans get one scale.
                    column = rescaled(column, own[name], facts.limits[field], dtype.kind != "f")
                invalid = (values.get(_FLAGS.get(name, ""), nowhere) != 0) | (name not in values)
                batch.append(source.with_gaps(field, column.astype(dtype), invalid))
            yield batch


def _limits(scan: Any) -> dict[str, Limits]:
    """Return the range that a scan states for its intensity and for each colour."""
    limits = {}
    for name in ("intensity", *_COLOURS):
        group = "colorLimits" if name in _COLOURS else "intensityLimits"
        if all(scan.isDefined(f"{group}/{name}{end}") for end in ("Minimum", "Maximum")):
            nodes = (scan[group][name + end] for end in ("Minimum", "Maximum"))
            low, high = (n.scaledValue() if hasattr(n, "scaledValue") else n.value() for n in nodes)
            if 0 < high - low < 1e30:
                limits[name] = low, high
    return limits


def _field_types(libe57: Any, scan: Any) -> dict[str, np.dtype[Any]]:
    """Return the narrowest dtype that holds each of a scan's numeric fields."""
    prototype, types = libe57.StructureNode(scan["points"].prototype()), {}
    for node in map(prototype.get, range(prototype.childCount())):
        if node.type() == libe57.NodeType.E57_INTEGER:
            low, high = libe57.IntegerNode(node).minimum(), libe57.IntegerNode(node).maximum()
            types[node.elementName()] = np.min_scalar_type(min(low, ~high) if low < 0 else high)
        elif node.type() == libe57.NodeType.E57_FLOAT:
            single = libe57.FloatNode(node).precision() == libe57.FloatPrecision.E57_SINGLE
            types[node.elementName()] = np.dtype(np.float32 if single else np.float64)
        elif node.type() == libe57.NodeType.E57_SCALED_INTEGER:
            types[node.elementName()] = np.dtype(np.float64)
    return types


def _scan(
    libe57: Any, image: Any, scan: Any, present: dict[str, Any], chosen: list[str]
) -> Iterator[dict[str, Array]]:
    """Yield the valid points of a scan in batches, with x, y, z and normals in the file's frame."""
    axes = next((axes for axes in (_CARTESIAN, _SPHERICAL) if set(axes) <= set(present)), None)
    if axes is None:
        raise FormatError(f"a scan has no coordinates among {quote(', '.join(present))}")
    state = _STATES[axes is _SPHERICAL]
    normals = [names for names in normal_sets(present) if names[1:] and set(names) & set(chosen)]
    wanted = {*axes, state, *chosen, *map(_FLAGS.get, chosen), *chain(*normals)}
    codes = {name: "d" if present[name].kind == "f" else "q" for name in present if name in wanted}
    arrays = {name: np.empty(_BATCH_POINTS, code) for name, code in codes.items()}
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
            for names in normals:
                a, b, c = map(values.pop, names)
                for name, row in zip(names, rotation, strict=True):
                    turned = row[0] * a + row[1] * b + row[2] * c
                    values[name] = turned if codes[name] == "d" else np.rint(turned)
            yield values
    finally:
        reader.close()
    if left:
        raise FormatError(f"truncated: a scan lacks {left} of the points that it promises")


def _pose(scan: Any) -> tuple[Array, list[float]]:
    """Return a scan's rotation matrix and translation. Either may be left out."""

    def part(name: str, default: dict[str, float]) -> list[float]:
        if not (scan.isDefined("pose") and scan["pose"].isDefined(name)):
            return list(default.values())
        return [float(scan["pose"][name][key].value()) for key in default]

    w, x, y, z = part("rotation", {"w": 1, "x": 0, "y": 0, "z": 0})
    if not 0 < (square := w * w + x * x + y * y + z * z) < np.inf:
        raise FormatError(f"a scan's pose has the quaternion {w, x, y, z}, which is no rotation")
    half = [
        [-y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, -x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, -x * x - y * y],
    ]
    return np.eye(3) + np.array(half) * (2 / square), part("translation", dict.fromkeys(XYZ, 0))
