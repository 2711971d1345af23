"""Raw files: rows of numbers with no header.

The layout comes from the user, the name or a preset. The values never choose a layout beyond
those; they only confirm or contradict one.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._fields import from_matrix, implausible
from lanewise.io._request import Array, ReadError, Request

_KITTI_COLUMNS = 4
_NUSCENES_COLUMNS = 5
_SAMPLE_VALUES = 4096
_MAGIC = {b"\x93NUMPY": ".npy", b"# .PCD": ".pcd", b"ply\n": ".ply", b"LASF": ".las"}


def read_raw(path: Path, request: Request) -> Array:
    data = np.fromfile(path, np.uint8)
    for magic, suffix in _MAGIC.items():
        if data[: len(magic)].tobytes() == magic:
            raise ReadError(f"begins like a {suffix} file, not a raw one; give it that suffix")
    dtype = np.dtype("<f4") if request.dtype is None else request.dtype
    sample = _sample(data, dtype)
    period = _period(sample)
    columns = request.columns or _usual_columns(path, request, period, data.size // dtype.itemsize)
    layout = f"{columns} columns of {dtype.name}"

    doubt = None
    if _wild(sample, columns):
        doubt = f"read as {layout}, the coordinates are implausible"
    elif period and period % columns == 0:
        # Longer rows, or just a sensor whose beams take turns.
        if period != columns and request.columns is None:
            request.doubts.append(
                f"the layout is ambiguous: read as {layout}, but the values repeat every "
                f"{period}; give columns (--columns)"
            )
    elif period and not (request.columns and columns % period == 0):
        doubt = f"read as {layout}, the columns are mixed up"
    if doubt:
        doubt += f"; {_advice(data, dtype)}"
        if request.columns is None:
            raise ReadError(doubt)
        request.doubts.append(doubt)

    if not doubt and request.dtype is None and _holds_float16(sample, columns):
        request.doubts.append(
            f"read as {layout}, but the values look like float16; give dtype (--dtype)"
        )

    count, extra = divmod(data.size, columns * dtype.itemsize)
    if extra:
        raise ReadError(
            f"ends at byte {data.size}, {extra} bytes into point {count}: it is truncated, or is "
            f"not {layout}; describe it with columns and dtype (--columns, --dtype)"
        )
    told = request.columns or request.likely_columns or _named_nuscenes(path)
    if count and not told and not period:
        others = [str(n) for n in (3, _NUSCENES_COLUMNS) if count * columns % n == 0]
        if others:
            request.doubts.append(
                f"the layout is ambiguous: read as {layout}, but {' or '.join(others)} columns "
                "would fit too; give columns (--columns)"
            )
    return from_matrix(data.view(dtype).reshape(count, columns), request.fields)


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


def _wild(sample: Array, columns: int) -> bool:
    rows = sample[: sample.size // columns * columns].reshape(-1, columns)
    return sample.dtype.kind == "f" and implausible(rows[:, :3])


def _holds_float16(sample: Array, columns: int) -> bool:
    """Whether the low halves of float32 coordinates, which should be noise, are coordinates too.

    Two float16 values make a plausible float32, so no other check sees this.
    """
    rows = sample[: sample.size // columns * columns].reshape(-1, columns)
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


def _advice(data: Array, tried: np.dtype[Any]) -> str:
    for dtype in (tried, *map(np.dtype, ("<f4", "<f8", "<f2"))):
        sample = _sample(data, dtype)
        # float16 is never wild by its size, but stray bits make it NaN one time in 32.
        if dtype.itemsize == 2 and np.isnan(sample).sum() > 0.005 * sample.size:
            continue
        columns = _period(sample)
        if columns and not _wild(sample, columns) and data.size % (columns * dtype.itemsize) == 0:
            return (
                f"the values suggest columns={columns}, dtype='{dtype.name}' "
                f"(--columns {columns} --dtype {dtype.name})"
            )
    return "describe the file with columns and dtype (--columns, --dtype)"
