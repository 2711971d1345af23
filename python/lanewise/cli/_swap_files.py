"""Transposing the matrices of one file into another, a block at a time.

The files are read and written with explicit calls, not mapped: the pages of a mapping count as
resident memory, and the kernel would fetch them in an order that suits neither file.
"""

import math
import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lanewise import swap_last2_axes
from lanewise.cli._swap_blocks import STRIPS, Shape, block_shape, corners, strip_shape
from lanewise.io.fields import Array

BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
# This many reads, about 8 MB with the default memory, are prefetched to keep the disk's queue full.
_RUNS_AHEAD = 64


class Stack(NamedTuple):
    """A stack of row-major matrices in a file."""

    path: Path
    descriptor: int
    offset: int
    shape: Shape

    def runs(self, block: Array, corner: Shape) -> Iterator[tuple[memoryview, int]]:
        """Yield the contiguous pieces of a block at `corner`, each with its offset in the file."""
        _, rows, columns = self.shape
        first = (corner.batch * rows + corner.rows) * columns + corner.columns
        # A block spans several matrices only when it holds them whole.
        pieces = block.reshape(1, -1) if block.shape[2] == columns else block[0]
        for i, piece in enumerate(pieces):
            yield piece.view(np.uint8).data, self.offset + (first + i * columns) * block.itemsize

    def read(self, block: Array, corner: Shape) -> None:
        scattered = block.shape[2] < self.shape.columns and hasattr(os, "posix_fadvise")
        if scattered:
            # The kernel's read-ahead would fetch the rest of each row, which is not wanted yet.
            os.posix_fadvise(self.descriptor, 0, 0, os.POSIX_FADV_RANDOM)
        upcoming = islice(self.runs(block, corner), _RUNS_AHEAD, None)
        for run, offset in self.runs(block, corner):
            if scattered and (later := next(upcoming, None)):
                os.posix_fadvise(self.descriptor, later[1], len(later[0]), os.POSIX_FADV_WILLNEED)
            while run:
                count = os.preadv(self.descriptor, [run], offset)
                if count == 0:
                    raise ValueError(f"{self.path}: shrank to {offset} bytes while it was read")
                run, offset = run[count:], offset + count

    def write(self, block: Array, corner: Shape) -> None:
        for run, offset in self.runs(block, corner):
            while run:
                count = os.pwrite(self.descriptor, run, offset)
                run, offset = run[count:], offset + count


def transpose(
    reader: Stack, writer: Stack, itemsize: int, memory: int, advance: Callable[[int], object]
) -> None:
    largest = block_shape(reader.shape, max(1, memory // itemsize * STRIPS // (STRIPS + 1)))
    largest_strip = strip_shape(largest)
    inbox: Array = np.empty(math.prod(largest), BITS[itemsize])
    outbox: Array = np.empty(math.prod(largest_strip), BITS[itemsize])

    for corner, size in corners(reader.shape, largest):
        block = inbox[: math.prod(size)].reshape(size)
        reader.read(block, corner)
        for (batch, row, column), part in corners(size, largest_strip):
            strip = block[batch:, row:, column:][: part.batch, : part.rows, : part.columns]
            transposed = outbox[: strip.size].reshape(part.batch, part.columns, part.rows)
            swap_last2_axes(strip, out=transposed)
            place = Shape(corner.batch + batch, corner.columns + column, corner.rows + row)
            writer.write(transposed, place)
            advance(transposed.nbytes)
