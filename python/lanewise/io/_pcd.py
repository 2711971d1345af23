"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

from __future__ import annotations

import copy
import struct
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise.io._bytes import FileBytes
from lanewise.io._fields import Batch, choose_for, record_type
from lanewise.io._lines import Line, Lines
from lanewise.io._lzf import Unpacker
from lanewise.io._request import Array, ReadError, Request, require_bytes
from lanewise.io._rows import Table, as_declared, read_declared, require_end

_KEYS = "VERSION FIELDS SIZE TYPE COUNT WIDTH HEIGHT VIEWPOINT POINTS DATA"
_TYPES = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
_MAX_VALUES_PER_POINT = 1 << 16  # PCL's largest descriptor has about 2,000.
_MAX_LZF_RATIO = 88  # Three bytes give at most 264.


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    values: int  # its COUNT

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.values

    @property
    def stored(self) -> np.dtype[Any]:
        """The dtype of all its values for one point."""
        return self.dtype if self.values == 1 else np.dtype((self.dtype, (self.values,)))

    @property
    def is_padding(self) -> bool:
        return self.name == "_" or self.values == 0


def read_pcd(path: Path, request: Request) -> Iterator[Batch]:
    with path.open("rb") as file:
        lines = Lines(file, request, rb"DATA[ \t]+\w+")
        header = _parse_header(lines)
        fields = _parse_fields(header)
        count, stated = _point_counts(header)
        real = [i for i, field in enumerate(fields) if not field.is_padding]
        chosen = [real[i] for i in choose_for([fields[i].name for i in real], request)]
        names, request.count = [fields[i].name for i in chosen], count
        if "VIEWPOINT" in header:
            request.header["viewpoint"] = header["VIEWPOINT"].words[1:]
        if stated != count:
            request.doubts.append(
                f"POINTS is {stated}, but WIDTH x HEIGHT is {count}; read {count}"
            )
        encoding = " ".join(header["DATA"].words[1:]).lower()
        if encoding == "ascii":
            yield from (Batch(names, part) for part in _ascii(lines, count, fields, chosen))
            return
        if encoding not in ("binary", "binary_compressed"):
            raise header["DATA"].error("wanted ascii, binary or binary_compressed")
        start, data = lines.data_start(), FileBytes(file, request)
        *offsets, record = _starts([field.size for field in fields])
        if encoding == "binary_compressed" and count:
            end = yield from _compressed(data, start, count, fields, chosen, request)
        else:
            if stated > count and data.size - start >= (count + 1) * record:
                raise header["POINTS"].error(f"WIDTH x HEIGHT is only {count}")
            require_bytes(f"{count} points", count * record, start, data.size)
            dtype = record_type([(fields[i].stored, offsets[i]) for i in chosen], record)
            yield from (Batch(names, records) for records in data.chunks(dtype, start, count))
            end = start + count * record
        if not data.is_blank(end, b"\0\x1a\r\n"):
            doubt = f"byte {end}: {data.size - end} more bytes follow the header's {count} points"
            if encoding == "binary":
                doubt += f" of {record} bytes; if it leaves out a field, the points are scrambled"
            request.doubts.append(doubt)


def _parse_header(lines: Lines) -> dict[str, Line]:
    header: dict[str, Line] = {}
    for line in lines:
        if not line.words or (key := line.words[0].upper()).startswith("#"):
            continue
        if not key.isidentifier() or _core.to_number(key) is not None:
            raise line.error("not a line of a PCD header")
        key = "FIELDS" if key == "COLUMNS" else key
        if key in header:
            raise line.error("given twice")
        if key not in _KEYS.split():
            lines.request.doubts.append(str(line.error("not understood, and passed over")))
        header[key] = line
        if key == "DATA":
            return header
    raise ReadError(f"truncated at line {lines.number}, or not a PCD file: there is no DATA line")


def _parse_fields(header: dict[str, Line]) -> list[_Field]:
    if "FIELDS" not in header:
        raise header["DATA"].error("no FIELDS line comes before")
    names = header["FIELDS"].words[1:]

    def entries(key: str, default: str) -> tuple[Line, list[str]]:
        if key not in header:
            return header["FIELDS"], [default] * len(names)
        line = header[key]
        if len(line.words) - 1 != len(names):
            raise line.error(f"{len(line.words) - 1} entries for {len(names)} fields")
        return line, line.words[1:]

    (_, sizes), (type_line, kinds) = entries("SIZE", "4"), entries("TYPE", "F")
    count_line, counts = entries("COUNT", "1")
    fields = []
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        if kind.lower() + size not in _TYPES:
            raise type_line.error(f"field {name!r} has TYPE {kind!r} with SIZE {size!r}")
        fields.append(_Field(name, np.dtype(f"<{kind.lower()}{size}"), count_line.count_in(count)))
    if sum(field.values for field in fields) > _MAX_VALUES_PER_POINT:
        raise count_line.error(f"more than {_MAX_VALUES_PER_POINT} values a point")
    return fields


def _point_counts(header: dict[str, Line]) -> tuple[int, int]:
    """Return the number of points, and what POINTS says it is."""
    given = {
        key: line.count_in(" ".join(line.words[1:]))
        for key in ("WIDTH", "HEIGHT", "POINTS")
        if (line := header.get(key))
    }
    if "WIDTH" in given:
        count = given["WIDTH"] * given.get("HEIGHT", 1)
        return count, given.get("POINTS", count)
    if "POINTS" in given:
        return given["POINTS"], given["POINTS"]
    raise header["DATA"].error("no WIDTH or POINTS line comes before")


def _starts(lengths: Sequence[int]) -> list[int]:
    """Return where each length begins when they are laid end to end, and then their sum."""
    return list(accumulate(lengths, initial=0))


def _ascii(
    lines: Lines, count: int, fields: list[_Field], chosen: list[int]
) -> Iterator[Array | list[Array]]:
    starts = _starts([0 if field.is_padding else field.values for field in fields])
    if len(lines.next_row().split()) != starts[-1]:  # The padding is written out too.
        starts = _starts([field.values for field in fields])
    columns = [column for i in chosen for column in range(starts[i], starts[i + 1])]
    dtypes = [fields[i].dtype for i in chosen for _ in range(fields[i].values)]
    places = _starts([fields[i].values for i in chosen])
    for rows in read_declared(lines, Table(starts[-1], columns), count, dtypes):
        if not lines.request.every_field:
            yield rows
            continue
        yield [
            as_declared(name, rows[:, at] if values == 1 else rows[:, at : at + values], dtype)
            for (name, dtype, values), at in zip((fields[i] for i in chosen), places, strict=False)
        ]
    require_end(lines)


def _compressed(
    data: FileBytes,
    start: int,
    count: int,
    fields: list[_Field],
    chosen: list[int],
    request: Request,
) -> Generator[Batch, None, int]:
    """Yield the points, which are stored field by field, and return the offset of their end."""
    require_bytes("the sizes of the compressed data", 8, start, data.size)
    packed_size, size = struct.unpack("<II", data.read(start, 8))
    require_bytes("the compressed data", packed_size, start + 8, data.size)
    starts = _starts([0 if field.is_padding else count * field.size for field in fields])
    if size != starts[-1]:  # The padding is stored too.
        starts = _starts([count * field.size for field in fields])
    if size != starts[-1]:
        raise ReadError(
            f"byte {start + 4}: the data unpacks to {size} bytes, but {count} points "
            f"take {starts[-1]}"
        )
    if size > packed_size * _MAX_LZF_RATIO:
        raise ReadError(f"byte {start}: {packed_size} compressed bytes cannot hold {size}")
    request.allow_expansion(size, data.size)
    start, end, wanted = start + 8, start + 8 + packed_size, sorted(set(chosen))
    chunks = list(request.chunks(count, sum(fields[i].size for i in wanted)))

    # One pass checks all the data, takes each field's first chunk, and notes where it goes on.
    unpacker, places, parts = Unpacker(data, start, end, size), {}, {}
    try:
        for i in wanted:
            unpacker.skip_to(starts[i])
            parts[i] = unpacker.take(chunks[0][1] * fields[i].size)
            places[i] = copy.copy(unpacker)
        unpacker.skip_to(size)
    except ReadError:
        if packed_size != size:
            raise
        places.clear()  # Some writers store the plain bytes when LZF gains nothing.
    for first, length in chunks:
        for i in wanted:
            at, part_bytes = starts[i] + first * fields[i].size, length * fields[i].size
            if not places:
                parts[i] = data.array(np.dtype(np.uint8), start + at, part_bytes)
            elif first:
                parts[i] = places[i].take(part_bytes)
        columns = [np.frombuffer(parts[i], fields[i].stored) for i in chosen]
        yield Batch([fields[i].name for i in chosen], columns)
    return int(end)
