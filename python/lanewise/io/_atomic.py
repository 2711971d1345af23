"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = "/proc/self/fd"
_PART_PREFIX, _PART_SUFFIX = ".lanewise-", ".part"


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


def nearest_existing(target: Path) -> Path:
    """Return the deepest path above `target` that exists, once links are followed."""
    return next(above for above in Path(os.path.realpath(target)).parents if above.exists())


def require_writable(target: Path) -> None:
    """Refuse a target whose folder takes no new file or cannot be made. This leaves no trace."""
    try:
        folder = nearest_existing(target)
        tempfile.TemporaryFile(prefix=_PART_PREFIX, suffix=_PART_SUFFIX, dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot be written ({error.strerror})", str(target)) from None


def check_output(source: Path, target: Path) -> None:
    """Fail before the work on `source` if its result could not be written after it."""
    refuse_overwrite(source, target)
    require_writable(target)


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended well.

    Where the file system allows, the file has no name until then, so that even a killed process
    leaves nothing behind.
    """
    target = Path(os.path.realpath(path))
    temporary = _PART_PREFIX + secrets.token_hex(8) + _PART_SUFFIX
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
