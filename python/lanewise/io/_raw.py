"""Raw files: rows of numbers with no header.

The layout comes from the user, the name or a preset. The values never choose a layout beyond
those; they only confirm or contradict one.
"""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._bytes import FileBytes
from lanewise.io._fields import (
    XYZ,
    Batch,
    choose,
    choose_all,
    choose_unnamed,
    default_names,
    from_matrix,
    from_records,
    gather,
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
    """Return why a file is not raw, or "" if it does not show what else it is."""
    with path.open("rb") as file:
        head = file.read(1024)
    for pattern, kind in _BEGINNINGS.items():
        if re.match(pattern, head):
            return f"begins like {kind}, not a raw one; give it that suffix"
    # Without its zero bytes, UTF-16 matches too.
    if _TEXT.match(head.replace(b"\0", b"")) or _TITLES.match(head):
        return "is text, not a raw file; if each line is a point, give it the suffix .txt"
    return ""


def read_raw(path: Path, request: Request) -> Iterator[Batch]:
    dtype = np.dtype("<f4") if request.dtype is None else request.dtype
    with path.open("rb") as file:
        data = FileBytes(file, request)
        if dtype.names:
            yield from _read_records(data, dtype, request)
            return
        row = np.dtype((dtype, (_find_columns(path, data, dtype, request),)))
        request.count = count = data.size // row.itemsize
        yield from (from_matrix(rows, request) for rows in data.chunks(row, 0, count))


def _find_columns(path: Path, data: FileBytes, dtype: np.dtype[Any], request: Request) -> int:
    """Return the number of values in a point, after checking it against a sample of the file."""
    sample = _sample(data, dtype)
    period = _period(sample)
    columns = request.columns or _usual_columns(path, request, period, data.size // dtype.itemsize)
    layout = f"{columns} columns of {dtype.name}"
    first = sample[: sample.size // columns * columns].reshape(-1, columns)

    doubt = None
    if dtype.kind == "f" and implausible(first[:, :3]):
        doubt = f"read as {layout}, the coordinates are implausible"
    elif period and period % columns == 0:
        # A longer period may be the true row length, or only the cycle of the sensor's beams.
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

    values = _count_points(data, columns * dtype.itemsize, layout) * columns
    if doubt:
        return columns

    # The layout is plausible, so the remaining checks only warn.
    told = request.columns or request.likely_columns or _named_nuscenes(path)
    others = [str(n) for n in (3, _NUSCENES_COLUMNS) if values and values % n == 0]
    untyped = request.dtype is None
    if not period and _stored_by_column(data, dtype, columns):
        request.doubts.append(
            f"read as {layout}, but the values look like all x, then all y, and so on; if they "
            "are, save the transposed array"
        )
    elif untyped and _holds_16_bits(first):
        halves = _fits(sample.view("<f2")[:, None])
        request.doubts.append(
            f"read as {layout}, but the values look like "
            + ("float16; give dtype (--dtype)" if halves else f"16-bit numbers; {_DESCRIBE}")
        )
    elif untyped and request.fields is None and _has_junk(_sample_rows(data, dtype, columns)):
        request.doubts.append(
            f"read as {layout}, but a column is not floats; {_advice(data, dtype)}"
        )
    elif not told and not period and others:
        request.doubts.append(
            f"the layout is ambiguous: read as {layout}, but {' or '.join(others)} columns "
            "would fit too; give columns (--columns)"
        )
    return columns


def _count_points(data: FileBytes, size: int, layout: str) -> int:
    count, extra = divmod(data.size, size)
    if extra:
        raise ReadError(
            f"ends at byte {data.size}, {extra} bytes into point {count}: it is truncated, or is "
            f"not {layout}; {_DESCRIBE}"
        )
    return count


def _read_records(data: FileBytes, dtype: np.dtype[Any], request: Request) -> Iterator[Batch]:
    request.count = count = _count_points(
        data, dtype.itemsize, f"records of {dtype.itemsize} bytes"
    )
    names, fields = value_fields(dtype), request.fields

    def batch(records: Array) -> Batch:
        if all(matches(names, axis) for axis in XYZ):
            return from_records(records, [names[i] for i in choose_all(names, fields)])
        if fields and all(field in names for field in fields):
            return from_records(records, [names[i] for i in choose(names, fields)])
        # Without names for x, y and z, the record's values are bare columns.
        parts = from_records(records, names).columns()
        columns = [
            c for part in parts for c in part.reshape(len(part), math.prod(part.shape[1:])).T
        ]
        chosen = range(len(columns)) if fields is None else choose_unnamed(len(columns), fields)
        if not request.every_field:
            return from_matrix(gather(columns), request)
        bare = default_names(len(columns))
        return Batch([bare[i] for i in chosen], [columns[i] for i in chosen])

    if fields is None:
        step = 1 + count * len(names) // _SAMPLE_VALUES
        sample = batch(data.every(step, dtype, 0, count)).floats()
        if sample.shape[1] < 3 or implausible(sample[:, :3]):
            request.doubts.append(f"read as {dtype}, the coordinates are implausible")
    yield from map(batch, data.chunks(dtype, 0, count))


def _named_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def columns_by_name(path: Path) -> int:
    """Return the number of columns that a raw file of this name is taken to have."""
    return _NUSCENES_COLUMNS if _named_nuscenes(path) else _KITTI_COLUMNS


def _usual_columns(path: Path, request: Request, period: int | None, values: int) -> int:
    if _named_nuscenes(path):
        return _NUSCENES_COLUMNS
    likely = request.likely_columns
    # A preset is only a hint: a KITTI scan may well be put on the nuScenes grid.
    if likely and (period or values) % likely == 0:
        return likely
    return _KITTI_COLUMNS


def _sample(data: FileBytes, dtype: np.dtype[Any]) -> Array:
    return data.array(dtype, 0, min(_SAMPLE_VALUES, data.size // dtype.itemsize))


def _sample_rows(data: FileBytes, dtype: np.dtype[Any], columns: int) -> Array:
    """Return a sample of rows from the whole file."""
    values = data.size // dtype.itemsize
    row = np.dtype((dtype, (columns,)))
    return data.every(1 + values // _SAMPLE_VALUES, row, 0, values // columns)


def _are_low_halves(values: Array) -> bool:
    """Whether these could be the low halves of float64 values that came from float32."""
    return values.dtype == np.float32 and not (values.view(np.uint32) % 2**29).any()


def _has_junk(rows: Array) -> bool:
    """Whether any column looks like the bits of another type. The bound allows for timestamps."""
    halves = len(rows) > 30 and _are_low_halves(rows[:, :3:2]) and not _are_low_halves(rows[:, 1])
    return halves or any(implausible(column, 1e20) for column in rows.T[:16])


def _stored_by_column(data: FileBytes, dtype: np.dtype[Any], columns: int) -> bool:
    """Whether the file seems to hold all x, then all y, and so on.

    Its rows then show no period, but its equal parts do when they are laid side by side.
    """
    values = data.size // dtype.itemsize

    def side_by_side(parts: int) -> Array:
        step, starts = 1 + values // _SAMPLE_VALUES, (i * data.size // parts for i in range(parts))
        return np.stack([data.every(step, dtype, at, values // parts) for at in starts], axis=1)

    return not _period(_sample_rows(data, dtype, columns).ravel()) and any(
        _period(side_by_side(n).ravel()) == n for n in range(3, 7) if values % n == 0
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
    """Return the row length that the values show, if they show one clearly.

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
    if best < max(50, 0.05 * index.size):  # Columns that are alike stay far below both.
        return None
    return next(length for length, share in explained.items() if share > 0.8 * best)


def _fits(rows: Array) -> bool:
    """Whether every column is plausible, so that this layout may be suggested to the user."""
    if rows.dtype.kind != "f":
        return False
    if rows.itemsize > 2:
        # Two narrow values make a believable wide one, but then its low half is not noise.
        low = np.ascontiguousarray(rows[:, 0]).view("<f4")[::2]
        wide = rows.itemsize == 8
        paired = not (_are_low_halves(low) or implausible(low)) if wide else _holds_16_bits(rows)
        return not (paired or implausible(rows[:, :3]) or _has_junk(rows))
    # Stray bits make float16 NaN one time in 32. Unsigned integers pass for it, but seldom have
    # the sign bit set, whereas a scan has points on both sides of its sensor.
    tiny = (rows != 0) & (np.abs(rows) < 1e-4)
    signed = (rows[:, :3] < 0).mean() > 0.05
    return bool(signed and np.isnan(rows).mean() < 0.002 and tiny.mean(axis=0).max() < 0.05)


def _advice(data: FileBytes, tried: np.dtype[Any]) -> str:
    """Suggest a layout that fits the values, or else say how to describe the file."""
    for dtype in (tried, *map(np.dtype, ("<f4", "<f8", "<f2"))):
        columns = _period(_sample(data, dtype))
        if not columns or data.size % (columns * dtype.itemsize):
            continue
        if _fits(_sample_rows(data, dtype, columns)):
            name = dtype.name if dtype.isnative else dtype.str
            return (
                f"the values suggest columns={columns}, dtype='{name}' "
                f"(--columns {columns} --dtype {shlex.quote(name)})"
            )
    return _DESCRIBE
