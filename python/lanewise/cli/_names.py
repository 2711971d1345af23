"""Keeping the names that the commands derive within the limit of the file system."""

import hashlib
import os
import sys
from pathlib import Path

# The limit is a constant, so that a result has the same name on every machine.
_MAX_NAME_BYTES = 255
_HEAD_BYTES, _TAIL_BYTES, _DIGEST_DIGITS = 200, 32, 16


def fitting_path(folder: Path, name: str) -> Path:
    """Return `folder / name`, with a digest in place of the middle of a name that is too long.

    The end of the name is kept, because it holds the suffixes and often a frame number.
    """
    encoded = os.fsencode(name)
    # A file system that counts characters, not bytes, may already hold a longer name.
    if len(encoded) <= _MAX_NAME_BYTES or os.path.lexists(folder / name):
        return folder / name
    head, tail = (
        part.decode(sys.getfilesystemencoding(), "ignore")  # A cut may split a character.
        for part in (encoded[:_HEAD_BYTES], encoded[-_TAIL_BYTES:])
    )
    return folder / f"{head}~{hashlib.sha256(encoded).hexdigest()[:_DIGEST_DIGITS]}~{tail}"
