"""Files that appear whole or not at all, and that stay as they are while they are read."""

import contextlib
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from lanewise.io._permissions import copy_permissions
from lanewise.io.messages import printable

__all__ = ["atomic_write", "check_output", "make_folder", "nearest_existing", "unchanged"]
__all__ += ["refuse_overwrite", "require_regular", "require_writable"]

# It is given the finished file, and its context surrounds the step that puts that file in place.
Commit = Callable[[BinaryIO], contextlib.AbstractContextManager[object]]

_OPEN_FILES = "/proc/self/fd"
_PART_PREFIX, _PART_SUFFIX = ".lanewise-", ".part"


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
                raise ValueError(f"{printable(path)}: changed while it was read") from None

    try:
        yield
    except Exception:
        check()
        raise
    check()


def require_regular(target: Path) -> None:
    """Refuse a target that a file should not replace, such as a folder or a device."""
    try:
        status = target.stat()  # This raises for a looping link, where `exists` would say no.
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(
            f"{printable(target)}: exists and is not a regular file; choose another output"
        )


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


def make_folder(path: Path) -> None:
    """Make a folder and those above it. `Path.mkdir` would recurse once for each."""
    if not os.path.isdir(path):
        missing = takewhile(lambda above: not os.path.lexists(above), path.parents)
        for folder in reversed([path, *missing]):
            folder.mkdir(exist_ok=True)


@contextlib.contextmanager
def atomic_write(path: Path, commit: Commit = contextlib.nullcontext) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended well.

    Where the file system allows, the file has no name until then, so that even a killed process
    leaves nothing behind.
    """
    require_regular(path)
    target = Path(os.path.realpath(path))
    temporary = target.parent / (_PART_PREFIX + secrets.token_hex(8) + _PART_SUFFIX)
    with contextlib.ExitStack() as cleanup:
        try:
            make_folder(target.parent)
            folder = os.open(target.parent, os.O_RDONLY)
            cleanup.callback(os.close, folder)
            cleanup.callback(temporary.unlink, missing_ok=True)
            old = None
            with contextlib.suppress(FileNotFoundError):
                old = target.stat()
            mode = 0o600 if old else 0o666  # Nobody may open it before it has the old one's rights.
            unnamed = _open_unnamed(target.parent, mode)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            descriptor = os.open(temporary, flags, mode) if unnamed is None else unnamed
            with open(descriptor, "w+b") as file:
                if old:
                    copy_permissions(target, old, file.fileno())
                yield file
                file.flush()
                os.fsync(file.fileno())
                with commit(file):
                    if unnamed is not None:
                        os.link(f"{_OPEN_FILES}/{unnamed}", temporary.name, dst_dir_fd=folder)
                    file.close()
                    os.replace(temporary, target)
        except OSError as error:
            if error.filename is None or temporary.name in str(error.filename):
                error.filename = str(path)
            raise


def _open_unnamed(folder: Path, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None
