"""`lanewise swap`: the last two axes of a .npy file, in bounded memory.

The files are read and written with explicit calls, not mapped: the pages of a mapping count as
resident memory, and the kernel would fetch them in an order that suits neither file.
"""

from __future__ import annotations

import argparse
import errno
import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lanewise import swap_last2_axes
from lanewise.cli._console import progress, size_text
from lanewise.io._atomic import atomic_write, check_output, nearest_existing
from lanewise.io._numpy import NpyHeader, read_npy_header
from lanewise.io._request import Array, ReadError

SUMMARY = "Swap the last two axes of a .npy file, which may be larger than memory."

_BITS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64, 16: np.complex128}
# A block is transposed and written in this many strips, so that nearly all the memory holds input.
_STRIPS = 16
# This many reads, about 8 MB with the default memory, are prefetched to keep the disk's queue full.
_RUNS_AHEAD = 64


class Shape(NamedTuple):
    batch: int
    rows: int
    columns: int


class _Stack(NamedTuple):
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
        for index, piece in enumerate(pieces):
            yield (
                piece.view(np.uint8).data,
                self.offset + (first + index * columns) * block.itemsize,
            )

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


def _memory(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG])(?:I?B)?", text.upper())
    if not match or float(match[1]) == 0:
        raise argparse.ArgumentTypeError(f"wanted a size such as 500M or 2G, got {text!r}")
    return int(float(match[1]) * 1024 ** ("KMG".index(match[2]) + 1))


def _file_name(text: str) -> Path:
    if text.endswith(os.sep):
        raise argparse.ArgumentTypeError(f"wanted the name of a file, got the folder {text!r}")
    return Path(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN.npy")
    parser.add_argument("output", type=_file_name, metavar="OUT.npy")
    parser.add_argument(
        "--memory",
        type=_memory,
        default="2G",
        metavar="SIZE",
        help="for buffers; more gives longer reads and writes (default: 2G)",
    )


def run(args: argparse.Namespace) -> int:
    source, target = args.input, args.output
    check_output(source, target)
    started = time.monotonic()
    with source.open("rb") as file:
        header = _read_header(source, file)
        shape = (*header.shape[:-2], header.shape[-1], header.shape[-2])
        size = math.prod(shape) * header.dtype.itemsize
        _require_space(target, size)
        with atomic_write(target) as out, progress(size, "B") as advance:
            offset = _start_output(out, shape, header.dtype, size)
            if size:
                batch, rows, columns = stored = _stored_shape(header)
                reader = _Stack(source, file.fileno(), header.offset, stored)
                writer = _Stack(target, out.fileno(), offset, Shape(batch, columns, rows))
                _transpose(reader, writer, header.dtype.itemsize, args.memory, advance)
    seconds = time.monotonic() - started
    print(f"wrote {target}: {header.dtype} {list(shape)}, {size_text(size)} in {seconds:.1f} s")
    return 0


def _read_header(path: Path, file: BinaryIO) -> NpyHeader:
    try:
        header = read_npy_header(file, path.stat().st_size)
        if len(header.shape) < 2:
            raise ReadError(f"has shape {header.shape}; swapping needs at least two axes")
        if header.dtype.kind not in "biufc" or header.dtype.itemsize not in _BITS:
            raise ReadError(f"holds {header.dtype}; wanted numbers of 1, 2, 4, 8 or 16 bytes")
        if header.fortran_order and len(header.shape) > 3:
            raise ReadError("is in Fortran order with more than three axes; save it in C order")
    except ReadError as error:
        raise ReadError(f"{path}: {error}") from None
    return header


def _stored_shape(header: NpyHeader) -> Shape:
    """Return the row-major matrices whose transposes, one after another, are the output's bytes."""
    *leading, rows, columns = header.shape
    if header.fortran_order:  # stored as [columns, rows, batch], wanted as [batch, columns, rows]
        return Shape(1, columns * rows, math.prod(leading))
    return Shape(math.prod(leading), rows, columns)


def _require_space(target: Path, size: int) -> None:
    folder = nearest_existing(target)
    if (free := shutil.disk_usage(folder).free) < size:
        raise OSError(f"{target} needs {size_text(size)}, but {folder} has {size_text(free)} free")


def _start_output(file: BinaryIO, shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> int:
    """Write the header and reserve the rest. Returns the offset of the data."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.flush()
    if size and hasattr(os, "posix_fallocate"):
        try:
            # Reserving the space at once keeps the scattered writes from fragmenting the file.
            os.posix_fallocate(file.fileno(), file.tell(), size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
    return file.tell()


def block_shape(shape: Shape, capacity: int) -> Shape:
    """Return a block of at most `capacity` elements, with the longest runs in both files.

    Reads are as long as a block's rows and writes as long as its columns, so it is square unless
    it can span a whole side.
    """
    batch, rows, columns = shape
    if rows * columns <= capacity:
        return Shape(min(batch, capacity // (rows * columns)), rows, columns)
    height = min(rows, max(math.isqrt(capacity), capacity // columns))
    height = _even_part(rows, height)
    return Shape(1, height, _even_part(columns, min(columns, capacity // height)))


def _even_part(length: int, at_most: int) -> int:
    """Return the size of the fewest near-equal parts, which leaves no sliver at the end."""
    return -(-length // -(-length // at_most))


def _corners(whole: Shape, part: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Yield the corner and size of each part, in the order of the output's rows."""
    batches, rows, columns = (range(0, n, step) for n, step in zip(whole, part, strict=True))
    for batch, column, row in product(batches, columns, rows):
        corner = Shape(batch, row, column)
        yield corner, Shape(*(min(p, n - c) for p, n, c in zip(part, whole, corner, strict=True)))


def _strip_shape(block: Shape) -> Shape:
    """Return a part of a block, cut along the output's outermost axis that is long enough."""
    if block.batch >= _STRIPS:
        return block._replace(batch=block.batch // _STRIPS)
    if block.columns >= _STRIPS:
        return Shape(1, block.rows, block.columns // _STRIPS)
    return Shape(1, max(1, block.rows // _STRIPS), block.columns)


def _transpose(
    reader: _Stack, writer: _Stack, itemsize: int, memory: int, advance: Callable[[int], object]
) -> None:
    largest = block_shape(reader.shape, max(1, memory // itemsize * _STRIPS // (_STRIPS + 1)))
    strip_shape = _strip_shape(largest)
    inbox: Array = np.empty(math.prod(largest), _BITS[itemsize])
    outbox: Array = np.empty(math.prod(strip_shape), _BITS[itemsize])

    for corner, size in _corners(reader.shape, largest):
        block = inbox[: math.prod(size)].reshape(size)
        reader.read(block, corner)
        for (batch, row, column), part in _corners(size, strip_shape):
            strip = block[batch:, row:, column:][: part.batch, : part.rows, : part.columns]
            transposed = outbox[: strip.size].reshape(part.batch, part.columns, part.rows)
            swap_last2_axes(strip, out=transposed)
            writer.write(
                transposed, Shape(corner.batch + batch, corner.columns + column, corner.rows + row)
            )
            advance(transposed.nbytes)
