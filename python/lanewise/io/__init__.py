"""Reading and writing point clouds."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__: list[str] = []  # The public names are lanewise.read_points and lanewise.write_points.


def read_points(
    path: str | os.PathLike[str],
    *,
    fields: Sequence[str | int] | None = None,
    columns: int | None = None,
    dtype: DTypeLike | None = None,
    max_line_length: int | None = None,
    max_expanded_bytes: int | None = None,
) -> NDArray[np.floating[Any]]:
    """Read a point cloud as a contiguous ``[N, C]`` floating-point array.

    The suffix gives the format: raw ``.bin``, ``.npy``, ``.npz``, ``.pcd``, ``.ply``, ``.las``,
    ``.laz``, ``.e57``, ``.feather``, or text as ``.csv``, ``.tsv``, ``.xyz``, ``.txt``, ``.pts`` or
    ``.asc``. The result has the narrowest floating-point type that holds the chosen fields, so
    float64 coordinates stay float64. Text gives float64.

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

    Warns:
        UserWarning: The file was read, but something in it is doubtful.
    """
    # The readers are imported on first use, to keep `import lanewise` quick.
    from lanewise.io._formats import read
    from lanewise.io._request import Request, printable

    request = Request.checked(
        fields,
        columns,
        dtype,
        max_line_length=max_line_length,
        max_expanded_bytes=max_expanded_bytes,
    )
    points = read(path, request)
    for doubt in request.doubts:
        warnings.warn(printable(f"{os.fspath(path)}: {doubt}"), stacklevel=2)
    return points


def write_points(
    path: str | os.PathLike[str],
    points: ArrayLike | Mapping[str, ArrayLike],
    *,
    fields: Sequence[str] | None = None,
) -> None:
    """Write a point cloud to a file, which appears whole or not at all.

    The suffix gives the format: binary ``.pcd`` or ``.ply``, ``.las``, ``.laz``, ``.npy``, raw
    ``.bin`` or ``.csv``. Every value is stored exactly, except that LAS and LAZ round x, y and z to
    the scale in the file's header. Missing folders are created.

    Args:
        path: The file.
        points: An ``[N, C]`` array or CPU tensor. Fields of different dtypes come as a structured
            array, or as a mapping from names to ``[N]`` or ``[N, K]`` arrays.
        fields: The name of each column of an ``[N, C]`` array; by default x, y, z, intensity,
            column4 and so on. For named fields, it chooses and orders those to write. The names
            must include x, y and z.

    Raises:
        ValueError: The format is unknown, or cannot hold a name or a value.
        OSError: The file cannot be written.
        ImportError: LAS and LAZ need the extra ``las``.

    Warns:
        UserWarning: A raw file does not have the layout that its name suggests.
    """
    from pathlib import Path

    from lanewise.io._cloud import Cloud
    from lanewise.io._request import printable
    from lanewise.io._write import writing

    cloud = Cloud.checked(points, fields)
    with writing(Path(path), cloud):
        for doubt in cloud.doubts:  # A warning that is turned into an error leaves no file.
            warnings.warn(printable(f"{os.fspath(path)}: {doubt}"), stacklevel=2)


Cloud = NotImplemented
iter_cloud = NotImplemented
read_cloud = NotImplemented
