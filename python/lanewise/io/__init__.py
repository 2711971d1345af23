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
) -> NDArray[np.floating[Any]]:
    """Read a point cloud as a contiguous ``[N, C]`` floating-point array.

    The suffix gives the format: raw ``.bin``, ``.npy``, ``.npz``, ``.pcd``, ``.ply``, ``.las``,
    ``.laz``, ``.csv``, ``.tsv``, ``.xyz`` or ``.txt``. The result has the narrowest floating-point
    type that holds the chosen fields, so float64 coordinates stay float64. Text gives float64.

    Args:
        path: The file.
        fields: The columns to return, by name in any letter case or by position from 0. The
            default is x, y, z, then intensity if there is one; raw and NumPy files keep all theirs.
        columns: Values per point in a raw file. The default is 5 for ``.pcd.bin``, otherwise 4.
            With ``columns``, a file of any unknown suffix is read as raw.
        dtype: The type of a raw file's values; float32 by default.

    Raises:
        ValueError: The file is truncated, inconsistent or ambiguous, or lacks a field. The message
            names the file and the place.
        OSError: The file cannot be opened.
        ImportError: A LAS or LAZ file needs ``pip install 'lanewise[las]'``.

    Warns:
        UserWarning: The file was read, but something in it is doubtful.
    """
    # Imported on first use, to keep `import lanewise` quick.
    from lanewise.io._formats import read
    from lanewise.io._request import Request

    request = Request.checked(fields, columns, dtype)
    points = read(path, request)
    for doubt in request.doubts:
        warnings.warn(f"{os.fspath(path)}: {doubt}", stacklevel=2)
    return points
