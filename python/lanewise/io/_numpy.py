"""NumPy's .npy and .npz files. Nothing here unpickles."""

from __future__ import annotations

import io
import math
import warnings
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np

from lanewise.io._fields import XYZ, choose_all, from_matrix, from_records, gather, matches
from lanewise.io._request import Array, ReadError, Request, quote, require_bytes

_MAX_HEADER_BYTES = 10_000  # NumPy's own limit
_MAX_DEFLATE_RATIO = 1032
_CHUNK_BYTES = 1 << 24
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int  # of the data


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
            warnings.simplefilter("ignore")  # about spellings that older NumPy versions wrote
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


def read_npy(path: Path, request: Request) -> Array:
    size = path.stat().st_size
    with path.open("rb") as file:
        return _points(_load(file, size, request), request)


def read_npz(path: Path, request: Request) -> Array:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, path.stat().st_size, request)
        except (*ZIP_ERRORS, OSError) as error:
            raise ReadError(f"is truncated, damaged or not a .npz archive: {error}") from None


def _read_archive(archive: zipfile.ZipFile, size: int, request: Request) -> Array:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    names = [member.filename.removesuffix(".npy") for member in members]

    expanded = 0

    def load(index: int) -> Array:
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
            with archive.open(member) as file:
                return _load(file, member.file_size, request)
        except ReadError as error:
            raise ReadError(f"array {quote(names[index])}: {error}") from None

    if "format_version" in names and "coors" in names:
        raise ReadError("is a result of `lanewise voxelize`, not a point cloud")
    if len(names) == 1 or "points" in names:
        return _points(load(names.index("points") if "points" in names else 0), request)
    if all(matches(names, axis) for axis in XYZ):
        columns = [(names[i], load(i)) for i in choose_all(names, request.fields)]
        _require_numbers(columns)
        return gather([column for _, column in columns])
    raise ReadError(
        f"holds the arrays {names[:30]}; wanted a single array, one named 'points', "
        "or one each for x, y and z"
    )


def _load(file: IO[bytes], size: int, request: Request) -> Array:
    header = read_npy_header(file, size)
    if header.dtype.itemsize == 0 or math.prod(filter(None, header.shape)) >= 2**48:
        raise ReadError(f"holds no data: its shape is {header.shape} of {header.dtype}")
    data = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
    for start in range(0, data.size, _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        got = file.readinto(chunk)  # type: ignore[attr-defined]
        require_bytes("the array", chunk.size, header.offset + start, header.offset + start + got)
    # An archive checks its checksum when the last byte is read.
    if sum(len(rest.strip(b"\0")) for rest in iter(lambda: file.read(_CHUNK_BYTES >> 8), b"")):
        request.doubts.append(
            f"more data follows the array at byte {header.offset + data.size} and was not read"
        )
    return np.ndarray(header.shape, header.dtype, data, order="F" if header.fortran_order else "C")


def _points(array: Array, request: Request) -> Array:
    if names := array.dtype.names:
        records = array.reshape(-1)
        chosen = [names[i] for i in choose_all(names, request.fields)]
        _require_numbers([(name, records[name]) for name in chosen])
        return from_records(records, chosen)
    if array.dtype.kind not in "fiu":
        raise ReadError(f"holds {array.dtype} values; wanted real numbers")
    if array.ndim != 2 or array.shape[1] < 3:
        raise ReadError(f"has shape {array.shape}; wanted [N, C] with C >= 3")
    if 3 <= array.shape[0] <= 8 and array.shape[1] > 100:
        request.doubts.append(f"has shape {array.shape}, which looks like [C, N], not [N, C]")
    return from_matrix(array, request.fields)


def _require_numbers(columns: list[tuple[str, Array]]) -> None:
    rows = columns[0][1].shape[:1]
    for name, column in columns:
        if column.dtype.kind not in "fiub" or column.ndim not in (1, 2) or column.shape[:1] != rows:
            raise ReadError(
                f"field {quote(name)} is {column.dtype} of shape {column.shape}, not a number for "
                "each point; leave it out with fields (--fields)"
            )
