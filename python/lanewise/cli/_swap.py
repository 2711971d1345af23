"""`lanewise swap`: the last two axes of a .npy file, in bounded memory."""

import argparse
import errno
import math
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise.cli._console import output_name, progress, size_text
from lanewise.cli._memory import free_memory
from lanewise.cli._swap_blocks import Shape
from lanewise.cli._swap_files import BITS, Stack, transpose
from lanewise.io.files import atomic_write, check_output, nearest_existing, unchanged
from lanewise.io.formats import NpyHeader, read_npy_header
from lanewise.io.messages import printable

SUMMARY = "Swap the last two axes of a .npy file, which may be larger than memory."
EXAMPLE = "in.npy out.npy --memory 500M"
_LEAST_MEMORY = 1 << 20


def _memory(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG])(?:I?B)?", text.upper())
    if not match or float(match[1]) == 0:
        raise argparse.ArgumentTypeError(f"wanted a size such as 500M or 2G, got {text!r}")
    return int(float(match[1]) * 1024 ** ("KMG".index(match[2]) + 1))


def _file_name(text: str) -> Path:
    if text.endswith(os.sep):
        raise argparse.ArgumentTypeError(f"wanted the name of a file, got the folder {text!r}")
    return Path(output_name(text))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN.npy")
    parser.add_argument("output", type=_file_name, metavar="OUT.npy")
    use = "the most for buffers; more gives longer reads and writes (default: 2G)"
    parser.add_argument("--memory", type=_memory, default="2G", metavar="SIZE", help=use)


def run(args: argparse.Namespace) -> int:
    source, target = args.input, args.output
    check_output(source, target)
    started = time.monotonic()
    with source.open("rb") as file:
        header = _read_header(source, file)
        shape = (*header.shape[:-2], header.shape[-1], header.shape[-2])
        size = math.prod(shape) * header.dtype.itemsize
        _require_space(target, size)
        with (
            atomic_write(target) as out,
            unchanged(source, opened_once=True),
            progress(size, "B") as advance,
        ):
            offset = _start_output(out, shape, header.dtype, size)
            if size:
                batch, rows, columns = stored = _stored_shape(header)
                reader = Stack(source, file.fileno(), header.offset, stored)
                writer = Stack(target, out.fileno(), offset, Shape(batch, columns, rows))
                # The other half is for threads, and for the system's cache of the two files.
                memory = min(args.memory, max(_LEAST_MEMORY, free_memory() // 2))
                transpose(reader, writer, header.dtype.itemsize, memory, advance)
    facts = f"{header.dtype} {list(shape)}, {size_text(size)} in {time.monotonic() - started:.1f} s"
    print(f"wrote {printable(target)}: {facts}")
    return 0


def _read_header(path: Path, file: BinaryIO) -> NpyHeader:
    try:
        header = read_npy_header(file, os.fstat(file.fileno()).st_size)
        if len(header.shape) < 2:
            raise ValueError(f"has shape {header.shape}; swapping needs at least two axes")
        if header.dtype.kind not in "biufc" or header.dtype.itemsize not in BITS:
            raise ValueError(f"holds {header.dtype}; wanted numbers of 1, 2, 4, 8 or 16 bytes")
        if header.fortran_order and len(header.shape) > 3:
            raise ValueError("is in Fortran order with more than three axes; save it in C order")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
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
