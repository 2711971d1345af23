"""Telling whether a stored result was made from a given input."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any, BinaryIO

_CHUNK_BYTES = 1 << 20


def identity(source: Path) -> dict[str, Any]:
    """Return what a result records about its input."""
    return {**_status(source), "sha256": _digest(source)}


def spellings(path: Path) -> set[Path]:
    """Return the absolute path as it is written, and as it is once links are followed."""
    return {Path(os.path.abspath(path)), Path(os.path.realpath(path))}


def same_place(recorded: dict[str, Any], source: Path) -> bool:
    """Whether the recorded path leads to `source`."""
    earlier = str(recorded.get("path"))
    return os.path.exists(earlier) and source.samefile(earlier)


def same_content(recorded: dict[str, Any], source: Path) -> bool:
    """Whether `source` holds what the recorded input held, wherever it lies now."""
    now = _status(source)

    def agree(*keys: str) -> bool:
        return all(recorded.get(key) == now[key] for key in keys)

    if "sha256" not in recorded:
        moved = not os.path.exists(str(recorded.get("path")))
        return agree("size", "mtime_ns") and (moved or same_place(recorded, source))
    # No program can set the inode or its time of change, so an untouched file need not be read.
    return agree(*now) or (agree("size") and recorded["sha256"] == _digest(source))


def _status(source: Path) -> dict[str, Any]:
    status = source.stat()
    return {
        "path": os.path.abspath(source),
        "size": status.st_size,
        "mtime_ns": status.st_mtime_ns,
        "ctime_ns": status.st_ctime_ns,
        "inode": status.st_ino,
    }


def digest(file: BinaryIO) -> str:
    """Return the SHA-256 digest of the rest of a file."""
    state = hashlib.sha256()
    while chunk := file.read(_CHUNK_BYTES):
        state.update(chunk)
    return state.hexdigest()


def _digest(source: Path) -> str:
    # Opening a pipe would block, so it gets the digest of no bytes. The reader then refuses it.
    with source.open("rb") if source.is_file() else io.BytesIO() as file:
        return digest(file)
