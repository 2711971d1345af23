"""Reading point clouds from files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

__all__: list[str] = []  # The public name is lanewise.read_points.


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
        ValueError: The file is truncated, inconsistent or ambiguous, or lacks a field. The message
            names the file and the place.
        OSError: The file cannot be opened.
        ImportError: The format needs one of the extras ``las``, ``e57`` and ``feather``.

    Warns:
        UserWarning: The file was read, but something in it is doubtful.
    """
    # Imported on first use, to keep `import lanewise` quick.
    from lanewise.io._formats import read
    from lanewise.io._request import Request

    request = Request.checked(
        fields,
        columns,
        dtype,
        max_line_length=max_line_length,
        max_expanded_bytes=max_expanded_bytes,
    )
    points = read(path, request)
    for doubt in request.doubts:
        warnings.warn(f"{os.fspath(path)}: {doubt}", stacklevel=2)
    return points
