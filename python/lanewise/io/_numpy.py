"""NumPy's .npy and .npz files. Nothing here unpickles."""

from __future__ import annotations

import contextlib
import io
import math
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np

from lanewise.io._bytes import read_exactly
from lanewise.io._fields import XYZ, Batch, choose_all, from_matrix, from_records, matches
from lanewise.io._request import Array, ReadError, Request, quote, require_bytes

_MAX_HEADER_BYTES = 10_000  # NumPy's own limit
_MAX_DEFLATE_RATIO = 1032
_BLOCK_BYTES = 1 << 16
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int  # where the data begins


def read_npy_header(file: IO[bytes], size: int) -> NpyHeader:
    """Parse the header of a .npy stream of `size` bytes, and check that its data fits."""
    try:
        # Nothing here seeks, since from Python 3.12 on that turns off an archive's checksum.
        major, _ = np.lib.format.read_magic(file)
        width = 2 if major == 1 else 4
        length = int.from_bytes(file.read(width), "little")
        if length > _MAX_HEADER_BYTES or len(text := file.read(length)) < length:
            raise ValueError(f"its {length} bytes are too many")
        if major == 3:  # This version is UTF-8, and NumPy has no public parser for it.
            text = text.decode().encode("ascii", "backslashreplace")
        head = io.BytesIO(len(text).to_bytes(4, "little") + text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy warns about its own older spellings.
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(head)
    except (ValueError, TypeError, SyntaxError, LookupError, RecursionError, TokenError) as error:
        raise ReadError(f"has no valid .npy header at byte 0: {quote(str(error))}") from None
    if dtype.hasobject:
        raise ReadError("holds pickled Python objects, which are never loaded; save a plain array")
    if len(shape) > 32 or dtype.shape or not all(type(n) is int and 0 <= n < 2**48 for n in shape):
        raise ReadError(f"the header's shape {shape} of {dtype} is impossible")
    needed = math.prod(shape) * dtype.itemsize
    require_bytes(f"an array of shape {shape}", needed, file.tell(), size)
    return NpyHeader(shape, fortran_order, dtype, file.tell())


def read_npy(path: Path, request: Request) -> Iterator[Batch]:
    with path.open("rb") as file:
        header = _usable_header(file, os.fstat(file.fileno()).st_size)
        yield from _points(file, header, request, can_seek=True)


def read_npz(path: Path, request: Request) -> Iterator[Batch]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive, contextlib.ExitStack() as members:
                yield from _read_archive(archive, members, os.fstat(file.fileno()).st_size, request)
        except (*ZIP_ERRORS, OSError) as error:
            raise ReadError(f"is truncated, damaged or not a .npz archive: {error}") from None


def _read_archive(
    archive: zipfile.ZipFile, opened: contextlib.ExitStack, size: int, request: Request
) -> Iterator[Batch]:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    names = [member.filename.removesuffix(".npy") for member in members]

    expanded = 0

    def open_array(index: int) -> tuple[IO[bytes], NpyHeader]:
        nonlocal expanded
        member = members[index]
        try:
            ratio = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _MAX_DEFLATE_RATIO}.get(
                member.compress_type
            )
            if ratio is None or member.flag_bits & 1:
                raise ReadError("is encrypted, or compressed in a way that NumPy does not write")
            if member.file_size > ratio * min(member.compress_size, size):
                raise ReadError(f"claims {member.file_size} bytes, more than the file can hold")
            if not 0 <= member.header_offset < size:
                raise ReadError(f"claims to start at byte {member.header_offset} of {size}")
            expanded += member.file_size if ratio > 1 else 0
            request.allow_expansion(expanded, size)
            file = opened.enter_context(archive.open(member))
            return file, _usable_header(file, member.file_size)
        except ReadError as error:
            raise ReadError(f"array {quote(names[index])}: {error}") from None

    if "format_version" in names and "coors" in names:
        raise ReadError("is a result of `lanewise voxelize`, not a point cloud")
    if len(names) == 1 or "points" in names:
        file, header = open_array(names.index("points") if "points" in names else 0)
        yield from _points(file, header, request, can_seek=False)
    elif all(matches(names, axis) for axis in XYZ):
        chosen = choose_all(names, request.fields)
        names, arrays = [names[i] for i in chosen], list(map(open_array, chosen))
        for name, (_, header) in zip(names, arrays, strict=True):
            _require_numbers(name, header.dtype, header.shape, arrays[0][1].shape[:1])
        request.count = count = arrays[0][1].shape[0]
        row_bytes = sum(math.prod(h.shape[1:]) * h.dtype.itemsize for _, h in arrays)
        chunks = list(request.chunks(count, row_bytes))
        columns = [_rows(file, header, chunks, request, can_seek=False) for file, header in arrays]
        yield from (Batch(names, list(parts)) for parts in zip(*columns, strict=True))
    else:
        raise ReadError(
            f"holds the arrays {names[:30]}; wanted a single array, one named 'points', "
            "or one each for x, y and z"
        )


def _usable_header(file: IO[bytes], size: int) -> NpyHeader:
    header = read_npy_header(file, size)
    if header.dtype.itemsize == 0 or math.prod(filter(None, header.shape)) >= 2**48:
        raise ReadError(f"holds no data: its shape is {header.shape} of {header.dtype}")
    return header


def _points(
    file: IO[bytes], header: NpyHeader, request: Request, can_seek: bool
) -> Iterator[Batch]:
    """Yield the points of one array, which is a matrix or holds records."""
    shape, dtype = header.shape, header.dtype
    if names := dtype.names:
        chosen = [names[i] for i in choose_all(names, request.fields)]
        request.count = count = math.prod(shape)
        for name in chosen:
            _require_numbers(name, dtype[name].base, (count, *dtype[name].shape), (count,))
        if header.fortran_order and len(shape) > 1:
            chunks = [(0, shape[0])]
        else:
            header = header._replace(shape=(count,))
            chunks = list(request.chunks(count, dtype.itemsize))
        for records in _rows(file, header, chunks, request, can_seek=False):
            yield from_records(records.reshape(-1), chosen)
        return
    if dtype.kind not in "fiu":
        raise ReadError(f"holds {dtype} values; wanted real numbers")
    if len(shape) != 2 or shape[1] < 3:
        raise ReadError(f"has shape {shape}; wanted [N, C] with C >= 3")
    if 3 <= shape[0] <= 8 and shape[1] > 100:
        request.doubts.append(f"has shape {shape}, which looks like [C, N], not [N, C]")
    request.count = shape[0]
    chunks = list(request.chunks(shape[0], shape[1] * dtype.itemsize))
    for rows in _rows(file, header, chunks, request, can_seek):
        yield from_matrix(rows, request)


def _rows(
    file: IO[bytes],
    header: NpyHeader,
    chunks: list[tuple[int, int]],
    request: Request,
    can_seek: bool,
) -> Iterator[Array]:
    """Yield the array's chunks, each of which is given by its first row and its length."""
    (count, *rest), fortran_order, dtype, offset = header
    row_bytes = math.prod(rest) * dtype.itemsize

    def load(start: int, size: int) -> Array:
        return read_exactly(file, size, "the array", offset + start)

    if not (fortran_order and rest):
        for first, length in chunks:
            yield np.ndarray((length, *rest), dtype, load(first * row_bytes, length * row_bytes))
    elif can_seek and chunks[1:]:
        for first, length in chunks:
            columns = []
            for column in range(rest[0]):
                file.seek(offset + (start := (column * count + first) * dtype.itemsize))
                columns.append(load(start, length * dtype.itemsize).view(dtype))
            yield np.stack(columns).T
    else:
        whole: Array = np.ndarray(header.shape, dtype, load(0, count * row_bytes), order="F")
        yield from (whole[first : first + length] for first, length in chunks)
    # An archive checks its checksum when the last byte is read.
    if sum(len(more.strip(b"\0")) for more in iter(lambda: file.read(_BLOCK_BYTES), b"")):
        request.doubts.append(
            f"more data follows the array at byte {offset + count * row_bytes} and was not read"
        )


def _require_numbers(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], rows: tuple[int, ...]
) -> None:
    if dtype.kind not in "fiub" or len(shape) not in (1, 2) or shape[:1] != rows:
        raise ReadError(
            f"field {quote(name)} is {dtype} of shape {shape}, not a number for each point; leave "
            "it out with fields (--fields)"
        )
