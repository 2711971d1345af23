"""Letting one process at a time put a result in its place."""

import contextlib
import errno
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextlib.contextmanager
def locked(target: Path) -> Iterator[None]:
    """Hold the lock of `target`, whose folder must exist. A process that dies holds no lock.

    The lock is on a hidden file, because one on the folder would not reach NFS's other clients.
    """
    folder, name = os.path.split(os.path.realpath(target))
    digest = hashlib.sha256(os.fsencode(name.casefold())).hexdigest()
    path = Path(folder, f".lanewise-{digest[:16]}.lock")
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            if _acquire(descriptor, path):
                try:
                    yield
                finally:
                    with contextlib.suppress(OSError):
                        path.unlink()
                return
        finally:
            os.close(descriptor)


def _acquire(descriptor: int, path: Path) -> bool:
    """Wait for the lock. Returns False if its last holder has removed the file meanwhile."""
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, 0o666)  # Other users may share the folder.
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE, *_NO_LOCKS):
            raise
        return error.errno in _NO_LOCKS
