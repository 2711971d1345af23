"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = "/proc/self/fd"


def require_regular(target: Path) -> None:
    """Refuse a target that a file should not replace, such as a folder or a device."""
    try:
        status = target.stat()  # This raises for a looping link, where `exists` would say no.
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{target}: exists and is not a regular file; choose another output")


def refuse_overwrite(source: Path, target: Path) -> None:
    """Refuse a target that is the input itself, or that a file should not replace."""
    require_regular(target)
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
            with open(target.parent / temporary if unnamed is None else unnamed, "w+b") as file:
                _copy_permissions(target, file.fileno())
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


def _copy_permissions(old: Path, new: int) -> None:
    """Give a file the owner, group and mode of the one that it replaces, as far as we may."""
    try:
        status = old.stat()
    except FileNotFoundError:
        return
    for owner in (-1, status.st_uid):  # Only root may give a file away, but others may set a group.
        with contextlib.suppress(OSError):
            os.fchown(new, owner, status.st_gid)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(new, stat.S_IMODE(status.st_mode))


def _open_unnamed(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None
