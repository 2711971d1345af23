"""NumPy's .npy and .npz files. Nothing here unpickles."""

import contextlib
import io
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np

from lanewise.io._cloud import value_fields
from lanewise.io._poses import refuse_poses
from lanewise.io._source import (
    Batch,
    FormatError,
    NotACloudError,
    Source,
    pick,
    read_exactly,
    require_bytes,
    spans,
)
from lanewise.io.fields import Array, axes
from lanewise.io.messages import quote

_MAX_HEADER_BYTES = 10_000  # NumPy's own limit
_MAX_DEFLATE_RATIO = 1032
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
        raise FormatError(f"has no valid .npy header at byte 0: {quote(str(error))}") from None
    if dtype.hasobject:
        raise FormatError(
            "holds pickled Python objects, which are never loaded; save a plain array"
        )
    if len(shape) > 32 or dtype.shape or not all(type(n) is int and 0 <= n < 2**48 for n in shape):
        raise FormatError(f"the header's shape {shape} of {dtype} is impossible")
    needed = math.prod(shape) * dtype.itemsize
    require_bytes(f"an array of shape {shape}", needed, file.tell(), size)
    return NpyHeader(shape, fortran_order, dtype, file.tell())


def read_npy(source: Source) -> Iterator[Batch]:
    return _points(source.file, _usable_header(source.file, source.size), source)


def read_npz(source: Source) -> Iterator[Batch]:
    try:
        with zipfile.ZipFile(source.file) as archive, contextlib.ExitStack() as members:
            yield from _read_archive(archive, members, source)
    except (*ZIP_ERRORS, OSError) as error:
        raise FormatError(f"is truncated, damaged or not a .npz archive: {error}") from None


def _read_archive(
    archive: zipfile.ZipFile, opened: contextlib.ExitStack, source: Source
) -> Iterator[Batch]:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    names = [member.filename.removesuffix(".npy") for member in members]
    ratios, expanded = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _MAX_DEFLATE_RATIO}, []

    def open_array(index: int) -> tuple[IO[bytes], NpyHeader]:
        ratio = ratios.get((member := members[index]).compress_type)
        try:
            if ratio is None or member.flag_bits & 1:
                raise FormatError("is encrypted, or compressed in a way that NumPy does not write")
            if member.file_size > ratio * min(member.compress_size, source.size):
                raise FormatError(f"claims {member.file_size} bytes, more than the file can hold")
            if not 0 <= member.header_offset < source.size:
                raise FormatError(f"claims to start at byte {member.header_offset}")
            expanded.append(member.file_size * (ratio > 1))
            source.allow_expansion(sum(expanded))
            file = opened.enter_context(archive.open(member))
            return file, _usable_header(file, member.file_size)
        except FormatError as error:
            raise FormatError(f"array {quote(names[index])}: {error}") from None

    if len(names) == 1 or "points" in names:
        file, header = open_array(names.index("points") if "points" in names else 0)
        if source.typed and names[1:] and not source.options.fields:
            source.warn(
                f"only 'points' was read of {names[:30]}; to keep all, save x, y and z apart"
            )
        yield from _points(file, header, source)
    elif axes(names):
        arrays = list(map(open_array, source.choose(names, keep_all=True)))
        for place, (_, header) in enumerate(arrays):
            _require_values(source, place, header.dtype, header.shape, arrays[0][1].shape[:1])
        source.facts.header["count"] = count = arrays[0][1].shape[0]
        row_bytes = sum(math.prod(h.shape[1:]) * h.dtype.itemsize for _, h in arrays)
        columns = [_rows(*array, source.chunk_rows(count, row_bytes), False) for array in arrays]
        yield from map(list, zip(*columns, strict=True))
    else:
        raise FormatError(
            f"holds the arrays {names[:30]}; wanted a single array, one named 'points', "
            "or one each for x, y and z"
        )


def _usable_header(file: IO[bytes], size: int) -> NpyHeader:
    header = read_npy_header(file, size)
    if header.dtype.itemsize == 0 or math.prod(filter(None, header.shape)) >= 2**48:
        raise FormatError(f"holds no data: its shape is {header.shape} of {header.dtype}")
    return header


def _points(file: IO[bytes], header: NpyHeader, source: Source) -> Iterator[Batch]:
    """Yield the points of one array, which is a matrix or holds records."""
    shape, dtype = header.shape, header.dtype
    if names := value_fields(dtype):
        fields = [names[i] for i in source.choose(names, keep_all=True)]
        source.facts.header["count"] = count = math.prod(shape)
        for place, name in enumerate(fields):
            _require_values(source, place, dtype[name].base, (count, *dtype[name].shape), (count,))
        step = source.chunk_rows(count, dtype.itemsize)
        if header.fortran_order and len(shape) > 1:
            step = max(1, shape[0])
        else:
            header = header._replace(shape=(count,))
        for records in _rows(file, header, step, False):
            yield pick(records.reshape(-1), fields)
        return
    if dtype.kind not in "fiu":
        raise FormatError(f"holds {dtype} values; wanted real numbers")
    if len(shape) != 2 or shape[1] < 3:
        kind = NotACloudError if shape[1:] in ((3, 4), (4, 4)) else FormatError
        raise kind(f"has shape {shape}; wanted [N, C] with C >= 3")
    (count, width), asked = shape, source.options.fields
    source.facts.header["count"] = count
    if not asked and count and width > (max(16, 2 * count) if 3 <= count <= 16 else 400 * count):
        raise FormatError(
            f"has shape {shape}, which looks like [C, N]; save it transposed. If each row is a "
            "point, choose its columns with fields (--fields)"
        )
    chosen = source.choose_bare(width, keep_all=True)
    step = source.chunk_rows(count, width * dtype.itemsize)
    for rows in _rows(file, header, step, file is source.file):
        if width in (12, 16) and not asked:
            refuse_poses(rows)
        yield pick(rows, chosen)


def _rows(file: IO[bytes], header: NpyHeader, step: int, can_seek: bool) -> Iterator[Array]:
    """Yield the array, `step` rows at a time."""
    (count, *rest), fortran_order, dtype, offset = header
    row_bytes, chunks = math.prod(rest) * dtype.itemsize, spans(count, step)

    def load(start: int, size: int) -> Array:
        if can_seek:
            file.seek(offset + start)
        return read_exactly(file, size, offset + start)

    if not (fortran_order and rest):
        for first, length in chunks:
            yield np.ndarray((length, *rest), dtype, load(first * row_bytes, length * row_bytes))
    elif can_seek and step < count:
        for first, length in chunks:
            starts = range(first * dtype.itemsize, count * row_bytes, count * dtype.itemsize)
            yield np.stack([load(at, length * dtype.itemsize).view(dtype) for at in starts]).T
    else:
        whole: Array = np.ndarray(header.shape, dtype, load(0, count * row_bytes), order="F")
        yield from (whole[first : first + length] for first, length in chunks)
    # An archive checks its checksum when the last byte is read.
    if sum(len(more.strip(b"\0")) for more in iter(lambda: file.read(1 << 16), b"")):
        raise FormatError(
            f"byte {offset + count * row_bytes}: more data follows the array; if several were "
            "saved to one file, save them joined"
        )


def _require_values(
    source: Source, place: int, dtype: np.dtype[Any], shape: tuple[int, ...], rows: tuple[int, ...]
) -> None:
    words = source.typed and dtype.kind in "US" and dtype.itemsize and len(shape) == 1
    if not (words or dtype.kind in "fiub") or len(shape) not in (1, 2) or shape[:1] != rows:
        raise FormatError(
            f"field {quote(source.names[place])} is {dtype} of shape {shape}, not a number for "
            "each point; leave it out with fields (--fields)"
        )
