"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = "/proc/self/fd"


def refuse_overwrite(source: Path, target: Path) -> None:
    """Refuse a target that is the input itself, or that a file should not replace."""
    if target.exists() and not target.is_file():
        raise ValueError(f"{target}: exists and is not a regular file; choose another output")
    if target.exists() and source.exists() and target.samefile(source):
        raise ValueError(f"{target}: the output would replace the input; choose another name")


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended well.

    Where the file system allows, the file has no name until then, so that even a killed process
    leaves nothing behind.
    """
    target = Path(os.path.realpath(path))
    temporary = f".lanewise-{secrets.token_hex(8)}.part"
    with contextlib.ExitStack() as cleanup:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            folder = os.open(target.parent, os.O_RDONLY)
            cleanup.callback(os.close, folder)
            cleanup.callback((target.parent / temporary).unlink, missing_ok=True)
            unnamed = _open_unnamed(target.parent)
            with open(target.parent / temporary if unnamed is None else unnamed, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if unnamed is not None:
                    os.link(f"{_OPEN_FILES}/{unnamed}", temporary, dst_dir_fd=folder)
            os.replace(target.parent / temporary, target)
        except OSError as error:
            if error.filename is None or temporary in str(error.filename):
                error.filename = str(path)
            raise


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None
