"""Raw files: rows of numbers with no header.

The layout comes from the user, the name or a preset. The values never choose a layout beyond
those; they only confirm or contradict one.
"""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._fields import (
    XYZ,
    choose,
    choose_all,
    from_matrix,
    from_records,
    implausible,
    matches,
)
from lanewise.io._request import Array, ReadError, Request, value_fields

_KITTI_COLUMNS = 4
_NUSCENES_COLUMNS = 5
_SAMPLE_VALUES = 4096
_DESCRIBE = (
    "describe the file with columns and dtype (--columns, --dtype), or a point of mixed types with "
    "a dtype such as 'x:f4,y:f4,z:f4,ring:u2'"
)
_BEGINNINGS = {
    rb"\x93NUMPY": "a .npy file",
    rb"PK\x03\x04.\0": "a .npz file",
    rb"# \.PCD|VERSION 0?\.": "a .pcd file",
    rb"ply[\r\n]": "a .ply file",
    rb"LASF": "a .las file",
    rb"ASTM-E57": "an .e57 file",
    rb"ARROW1": "a .feather file",
}
_TEXT = re.compile(rb"(?s)(?=[^\1-\10\16-\31]*\Z).*?\d[ ,;|\t]+-?\d[\d.eE+-]*[ ,;|\t]+-?\d")
_TITLES = re.compile(rb"(?=.*[a-z] .*\n)[ -~\t\r\n]{1024}", re.DOTALL | re.IGNORECASE)


def other_format(path: Path) -> str:
    """Why a file is not raw, if it shows what else it is; otherwise ""."""
    with path.open("rb") as file:
        head = file.read(1024)
    for pattern, kind in _BEGINNINGS.items():
        if re.match(pattern, head):
            return f"begins like {kind}, not a raw one; give it that suffix"
    # Without its zero bytes, UTF-16 matches too.
    if _TEXT.match(head.replace(b"\0", b"")) or _TITLES.match(head):
        return "is text, not a raw file; if each line is a point, give it the suffix .txt"
    return ""


def read_raw(path: Path, request: Request) -> Array:
    data = np.fromfile(path, np.uint8)
    dtype = np.dtype("<f4") if request.dtype is None else request.dtype
    if dtype.names:
        return _read_records(data, dtype, request)
    sample = _sample(data, dtype)
    period = _period(sample)
    columns = request.columns or _usual_columns(path, request, period, data.size // dtype.itemsize)
    layout = f"{columns} columns of {dtype.name}"
    first = sample[: sample.size // columns * columns].reshape(-1, columns)

    doubt = None
    if dtype.kind == "f" and implausible(first[:, :3]):
        doubt = f"read as {layout}, the coordinates are implausible"
    elif period and period % columns == 0:
        # Longer rows, or just a sensor whose beams take turns.
        if period != columns and request.columns is None:
            request.doubts.append(
                f"the layout is ambiguous: read as {layout}, but the values repeat every "
                f"{period}; if that is a point, {_advice(data, dtype)}. If not, give "
                f"columns={columns}"
            )
    elif period and not (request.columns and columns % period == 0):
        doubt = f"read as {layout}, the columns are mixed up"
    if doubt:
        doubt += f"; {_advice(data, dtype)}"
        if request.columns is None:
            raise ReadError(doubt)
        request.doubts.append(doubt)

    rows = _whole_points(data, columns * dtype.itemsize, layout).view(dtype).reshape(-1, columns)
    told = request.columns or request.likely_columns or _named_nuscenes(path)
    others = [str(n) for n in (3, _NUSCENES_COLUMNS) if rows.size and rows.size % n == 0]
    if doubt:
        pass
    elif not period and _stored_by_column(rows):
        request.doubts.append(
            f"read as {layout}, but the values look like all x, then all y, and so on; if they "
            "are, save the transposed array"
        )
    elif request.dtype is None and _holds_16_bits(first):
        halves = _fits(sample.view("<f2")[:, None])
        request.doubts.append(
            f"read as {layout}, but the values look like "
            + ("float16; give dtype (--dtype)" if halves else f"16-bit numbers; {_DESCRIBE}")
        )
    elif request.dtype is None and request.fields is None and _has_junk(_spread(rows)):
        request.doubts.append(
            f"read as {layout}, but a column is not floats; {_advice(data, dtype)}"
        )
    elif not told and not period and others:
        request.doubts.append(
            f"the layout is ambiguous: read as {layout}, but {' or '.join(others)} columns "
            "would fit too; give columns (--columns)"
        )
    return from_matrix(rows, request.fields)


def _whole_points(data: Array, size: int, layout: str) -> Array:
    count, extra = divmod(data.size, size)
    if extra:
        raise ReadError(
            f"ends at byte {data.size}, {extra} bytes into point {count}: it is truncated, or is "
            f"not {layout}; {_DESCRIBE}"
        )
    return data


def _read_records(data: Array, dtype: np.dtype[Any], request: Request) -> Array:
    records = _whole_points(data, dtype.itemsize, f"records of {dtype.itemsize} bytes").view(dtype)
    names, fields = value_fields(dtype), request.fields
    if all(matches(names, axis) for axis in XYZ):
        points = from_records(records, [names[i] for i in choose_all(names, fields)])
    elif fields and all(field in names for field in fields):
        points = from_records(records, [names[i] for i in choose(names, fields)])
    else:
        points = from_matrix(from_records(records, names), fields)
    if fields is None and (points.shape[1] < 3 or implausible(_spread(points)[:, :3])):
        request.doubts.append(f"read as {dtype}, the coordinates are implausible")
    return points


def _named_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def _usual_columns(path: Path, request: Request, period: int | None, values: int) -> int:
    if _named_nuscenes(path):
        return _NUSCENES_COLUMNS
    likely = request.likely_columns
    # A preset is only a hint: a KITTI scan may well be put on the nuScenes grid.
    if likely and (period or values) % likely == 0:
        return likely
    return _KITTI_COLUMNS


def _sample(data: Array, dtype: np.dtype[Any]) -> Array:
    count = min(_SAMPLE_VALUES, data.size // dtype.itemsize)
    return data[: count * dtype.itemsize].view(dtype)


def _spread(rows: Array) -> Array:
    """A sample of rows from the whole file."""
    return rows[:: 1 + rows.size // _SAMPLE_VALUES]


def _blank(values: Array) -> bool:
    """Whether these could be the low halves of float64 values that came from float32."""
    return values.dtype == np.float32 and not (values.view(np.uint32) % 2**29).any()


def _has_junk(rows: Array) -> bool:
    """Whether any column looks like the bits of another type. A time may well be large."""
    halves = len(rows) > 30 and _blank(rows[:, :3:2]) and not _blank(rows[:, 1])
    return halves or any(implausible(column, 1e20) for column in rows.T[:16])


def _stored_by_column(rows: Array) -> bool:
    """Whether equal parts of the file differ as columns do, while its rows show no columns."""
    return not _period(_spread(rows).ravel()) and any(
        _period(_spread(rows.reshape(n, -1).T).ravel()) == n
        for n in range(3, 7)
        if rows.size % n == 0
    )


def _holds_16_bits(rows: Array) -> bool:
    """Whether the low halves of float32 coordinates, which should be noise, are coordinates too.

    Two 16-bit values make a plausible float32, so no other check sees this.
    """
    for axis in range(3):
        size = np.abs(np.unique(rows[:, axis].view("<u4").astype(np.uint16)).view(np.float16))
        # Noise falls in this range 5 times in 8.
        if size.size < 30 or ((size > 1e-3) & (size < 1e3)).mean() < 0.95:
            return False
    return True


def _period(sample: Array) -> int | None:
    """The row length that the values show, if they show one clearly.

    Columns differ in sign and magnitude, so the right row length explains much of the variance
    of both, whether or not the points are in scan order. Its multiples explain no more.
    """
    values = sample.astype(np.float64)
    index = np.flatnonzero(np.isfinite(values))
    if index.size < 60:
        return None
    values = values[index]
    traits = [np.sign(values), np.log(np.abs(values).clip(1e-3, 1e9))]
    traits = [(t - t.mean()) / t.std() for t in traits if t.std() > 1e-6]
    explained = {}
    for length in range(3, 17):
        column = index % length
        sizes = np.maximum(np.bincount(column), 1)
        by_chance = length - 1
        explained[length] = sum(
            (np.bincount(column, trait) ** 2 / sizes).sum() - by_chance for trait in traits
        )
    best = max(explained.values())
    if best < max(50, 0.05 * index.size):  # columns that are all alike stay far below either
        return None
    return next(length for length, share in explained.items() if share > 0.8 * best)


def _fits(rows: Array) -> bool:
    """Whether every column is believable, which is what advice must ensure."""
    if rows.dtype.kind != "f":
        return False
    if rows.itemsize > 2:
        # Two narrow values make a believable wide one, but then its low half is not noise.
        low = np.ascontiguousarray(rows[:, 0]).view("<f4")[::2]
        wide = rows.itemsize == 8
        paired = not (_blank(low) or implausible(low)) if wide else _holds_16_bits(rows)
        return not (paired or implausible(rows[:, :3]) or _has_junk(rows))
    # Stray bits make float16 NaN one time in 32. Unsigned integers pass for it, but seldom have
    # the sign bit set, whereas a scan has points on both sides of its sensor.
    tiny = (rows != 0) & (np.abs(rows) < 1e-4)
    signed = (rows[:, :3] < 0).mean() > 0.05
    return bool(signed and np.isnan(rows).mean() < 0.002 and tiny.mean(axis=0).max() < 0.05)


def _advice(data: Array, tried: np.dtype[Any]) -> str:
    for dtype in (tried, *map(np.dtype, ("<f4", "<f8", "<f2"))):
        columns = _period(_sample(data, dtype))
        if not columns or data.size % (columns * dtype.itemsize):
            continue
        if _fits(_spread(data.view(dtype).reshape(-1, columns))):
            name = dtype.name if dtype.isnative else dtype.str
            return (
                f"the values suggest columns={columns}, dtype='{name}' "
                f"(--columns {columns} --dtype {shlex.quote(name)})"
            )
    return _DESCRIBE
