"""The bytes of a binary file, which is either held in memory or read piece by piece."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from lanewise.io._request import Array, Request, require_bytes

_BLOCK_BYTES = 1 << 20


class FileBytes:
    """Gives access to any part of a file. The file is loaded unless the request is for chunks.

    A memory map would be simpler, but its pages count as resident memory, and a file that shrinks
    under a map kills the process.
    """

    def __init__(self, file: IO[bytes], request: Request) -> None:
        self._file, self._request = file, request
        self.size = os.fstat(file.fileno()).st_size
        self._whole = self._load(0, self.size) if request.chunk_points is None else None

    def read(self, start: int, size: int) -> memoryview:
        """Return `size` bytes from `start`, or fewer at the end of the file."""
        if self._whole is not None:
            return self._whole[start : start + size]
        return self._load(min(start, self.size), max(0, min(size, self.size - start)))

    def array(self, dtype: np.dtype[Any], start: int, count: int) -> Array:
        return np.frombuffer(self.read(start, count * dtype.itemsize), dtype, count)

    def chunks(self, dtype: np.dtype[Any], start: int, count: int) -> Iterator[Array]:
        """Yield `count` records in one or more chunks."""
        for first, length in self._request.chunks(count, dtype.itemsize):
            yield self.array(dtype, start + first * dtype.itemsize, length)

    def every(self, step: int, dtype: np.dtype[Any], start: int, count: int) -> Array:
        """Return every `step`th of `count` records."""
        if self._whole is not None or step == 1:
            return self.array(dtype, start, count)[::step]
        size = dtype.itemsize
        picked = (self.read(start + i * size, size) for i in range(0, count, step))
        return np.frombuffer(b"".join(picked), dtype)

    def is_blank(self, start: int, padding: bytes) -> bool:
        """Whether the file holds nothing but bytes of `padding` from `start` on."""
        blocks = (self.read(at, _BLOCK_BYTES) for at in range(start, self.size, _BLOCK_BYTES))
        return not any(bytes(block).strip(padding) for block in blocks)

    def _load(self, start: int, size: int) -> memoryview:
        self._file.seek(start)
        return read_exactly(self._file, size, "the data", start).data


def read_exactly(file: IO[bytes], size: int, what: str, start: int) -> Array:
    """Read `size` bytes from the file's position, which is `start`."""
    data = np.empty(size, np.uint8)
    # An archive's member copies what it reads, so it is asked for one block at a time.
    for at in range(0, size, _BLOCK_BYTES << 4):
        block = data[at : at + (_BLOCK_BYTES << 4)]
        got = file.readinto(block)  # type: ignore[attr-defined]
        require_bytes(what, block.size, start + at, start + at + got)
    return data
