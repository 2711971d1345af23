"""The choice of a reader by a file's suffix."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lanewise.io._e57 import read_e57
from lanewise.io._feather import read_feather
from lanewise.io._fields import Batch, stack
from lanewise.io._las import read_las
from lanewise.io._numpy import read_npy, read_npz
from lanewise.io._pcd import read_pcd
from lanewise.io._ply import read_ply
from lanewise.io._raw import other_format, read_raw
from lanewise.io._request import Array, ReadError, Request, printable
from lanewise.io._text import read_text

# A reader yields at least one batch, even if the file holds no points.
READERS: dict[str, Callable[[Path, Request], Iterator[Batch]]] = {
    ".bin": read_raw,
    ".npy": read_npy,
    ".npz": read_npz,
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".las": read_las,
    ".laz": read_las,
    ".e57": read_e57,
    ".feather": read_feather,
    **dict.fromkeys((".csv", ".tsv", ".xyz", ".txt", ".pts", ".asc"), read_text),
}


def is_raw(path: Path, request: Request) -> bool:
    """Whether `columns` and `dtype` apply to this file."""
    if path.suffix.lower() in (".pts", ".asc"):  # Some programs give these to raw files too.
        return request.describes_a_point and path.is_file() and not other_format(path)
    return READERS.get(path.suffix.lower(), read_raw) is read_raw


def is_text(path: Path, request: Request) -> bool:
    """Whether this file is a table, which declares no types."""
    return READERS.get(path.suffix.lower()) is read_text and not is_raw(path, request)


def read(name: str | os.PathLike[str], request: Request) -> Array:
    """Read any supported file as one matrix of floats."""
    with unchanged(path := Path(name), opened_once=True), _quiet_casts():
        return stack(batch.floats() for batch in read_batches(path, request))


@contextlib.contextmanager
def unchanged(path: Path, opened_once: bool = False) -> Iterator[None]:
    """Refuse a file that is written during the block, whatever else its reader made of that.

    A file that is `opened_once` may be replaced meanwhile, since the old one stays as it was.
    """
    before = path.stat()

    def check() -> None:
        with contextlib.suppress(OSError):
            now = path.stat()
            written = (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
            if written if now.st_ino == before.st_ino else not opened_once:
                raise ReadError(f"{printable(path)}: changed while it was read") from None

    try:
        yield
    except Exception:
        check()
        raise
    check()


def _quiet_casts() -> np.errstate:
    """Let the signalling NaNs that files may hold pass through casts without a warning."""
    return np.errstate(invalid="ignore", over="ignore")


def read_batches(path: Path, request: Request) -> Iterator[Batch]:
    """Read any supported file in batches. A fault may come to light after the last of them."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ReadError("is a folder, not a file" if path.is_dir() else "is not a regular file")
        raw = is_raw(path, request)
        if raw and (complaint := other_format(path)):
            raise ReadError(complaint)
        if path.suffix.lower() not in READERS and not request.describes_a_point:
            raise ReadError(
                f"unknown format; the known suffixes are {', '.join(READERS)}. "
                "For bare binary numbers, give columns or a record dtype (--columns, --dtype)"
            )
        if not raw and (request.columns is not None or request.dtype is not None):
            raise ReadError(
                f"columns and dtype describe raw files, and a {path.suffix} file describes "
                "itself; choose its columns with fields (--fields)"
            )
        batches = (read_raw if raw else READERS[path.suffix.lower()])(path, request)
        while True:
            with _quiet_casts():
                batch = next(batches, None)
            if batch is None:
                return
            yield batch
    except ReadError as error:
        raise ReadError(printable(f"{path}: {error}")) from None
