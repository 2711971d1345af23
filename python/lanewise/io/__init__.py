"""Reading and writing point clouds. The formats are imported on first use."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lanewise.io._cloud import Cloud, checked_cloud

__all__ = ["Cloud", "iter_cloud", "read_cloud", "read_points", "write_points"]


def read_points(
    path: str | os.PathLike[str],
    *,
    fields: Sequence[str | int] | None = None,
    columns: int | None = None,
    dtype: DTypeLike | None = None,
    max_line_length: int | None = None,
    max_expanded_bytes: int | None = None,
) -> NDArray[np.floating[Any]]:
    """Read a point cloud as a contiguous ``[N, C]`` array of the narrowest float type for it.

    The suffix gives the format: raw ``.bin``, ``.npy``, ``.npz``, ``.pcd``, ``.ply``, ``.las``,
    ``.laz``, ``.e57``, ``.feather``, or text as ``.csv``, ``.tsv``, ``.xyz``, ``.txt``, ``.pts`` or
    ``.asc``. Missing values are NaN. `read_cloud` gives each field in its own dtype instead.

    Args:
        path: The file.
        fields: The columns to return, by name in any letter case or by position from 0. The
            default is x, y, z, then intensity if there is one; raw and NumPy files keep all theirs.
        columns: Values per point in a raw file. The default is 5 for ``.pcd.bin``, otherwise 4.
            With ``columns``, a file of any unknown suffix is read as raw.
        dtype: The type of a raw file's values; float32 by default. A structured type describes one
            whole point of mixed types, and takes the place of ``columns``.
        max_line_length: The most characters in a line of text; 1,048,576 by default.
        max_expanded_bytes: The most that a compressed file may expand to. The default is 200 times
            the file's size, and at least 256 MiB.

    Raises:
        ValueError: The file is truncated, inconsistent or ambiguous, lacks a field, or changed
            while it was read. The message names the file and the place.
        OSError: The file cannot be opened.
        ImportError: The format needs one of the extras ``las``, ``e57`` and ``feather``.
    """
    from lanewise.io.formats import ReadOptions, read_matrix

    options = ReadOptions(fields, columns, dtype, max_line_length, max_expanded_bytes)
    notes: list[str] = []
    points, _ = read_matrix(Path(path), options, notes.append)
    _warn(notes)
    return points


def read_cloud(path: str | os.PathLike[str], **options: Any) -> Cloud:
    """Read every field of a point cloud in its own dtype, with the facts of the file's header.

    The options and the errors are those of `read_points`. The first three ``fields`` are the
    coordinates, and are named x, y and z.
    """
    from lanewise.io.formats import ReadOptions, read_chunks

    notes: list[str] = []
    [cloud] = read_chunks(Path(path), ReadOptions(**options), notes.append, None)
    _warn(notes)
    return cloud


def iter_cloud(
    path: str | os.PathLike[str], chunk_points: int | None = None, **options: Any
) -> Iterator[Cloud]:
    """Yield what `read_cloud` returns, in one or more chunks with the same fields and dtypes.

    A chunk has at most ``chunk_points`` points, and by default takes a few megabytes. A fault in
    the file may come to light after the last chunk.
    """
    from lanewise.io._source import count
    from lanewise.io.formats import ReadOptions, read_chunks

    size = 0 if chunk_points is None else count("chunk_points", chunk_points)
    return read_chunks(Path(path), ReadOptions(**options), warnings.warn, size)


def write_points(
    path: str | os.PathLike[str],
    points: Cloud | ArrayLike | Mapping[str, ArrayLike],
    *,
    fields: Sequence[str] | None = None,
) -> None:
    """Write a point cloud to a file, which appears whole or not at all.

    The suffix gives the format: binary ``.pcd`` or ``.ply``, ``.las``, ``.laz``, ``.npy``, raw
    ``.bin`` or ``.csv``. Missing folders are created.

    Args:
        path: The file.
        points: A `Cloud`, which is converted to what the format's usual readers expect, unless it
            was read from that format. An ``[N, C]`` array or CPU tensor, a structured array, or a
            mapping from names to ``[N]`` or ``[N, K]`` arrays is stored as it is given.
        fields: The name of each column of an ``[N, C]`` array; by default x, y, z, intensity,
            column4 and so on. For named fields, it chooses and orders those to write. The names
            must include x, y and z.

    Raises:
        ValueError: The format is unknown, or cannot hold a name or a value.
        OSError: The file cannot be written.
        ImportError: LAS and LAZ need the extra ``las``.
    """
    from lanewise.io.files import atomic_write
    from lanewise.io.formats import write_cloud

    cloud = checked_cloud(points, fields)
    notes: list[str] = []
    with atomic_write(Path(path)) as file:
        write_cloud(file, Path(path), cloud, notes.append)
        _warn(notes)  # A warning that is turned into an error leaves no file.


def _warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)
