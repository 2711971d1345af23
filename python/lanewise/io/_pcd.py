"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise.io._fields import choose, from_bytes, gather
from lanewise.io._lines import Line, Lines
from lanewise.io._request import Array, ReadError, Request, require_bytes
from lanewise.io._rows import Table, read_declared, require_end

_KEYS = "VERSION FIELDS SIZE TYPE COUNT WIDTH HEIGHT VIEWPOINT POINTS DATA"
_TYPES = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
_MAX_VALUES_PER_POINT = 1 << 16  # PCL's largest descriptor has about 2,000
_MAX_LZF_RATIO = 88  # three bytes give at most 264


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    values: int  # its COUNT

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.values

    @property
    def is_padding(self) -> bool:
        return self.name == "_" or self.values == 0


def read_pcd(path: Path, request: Request) -> Array:
    with path.open("rb") as file:
        lines = Lines(file, request, rb"DATA[ \t]+\w+")
        header = _parse_header(lines)
        fields = _parse_fields(header)
        count, stated = _point_counts(header)
        real = [i for i, field in enumerate(fields) if not field.is_padding]
        chosen = [real[i] for i in choose([fields[i].name for i in real], request.fields)]
        if stated != count:
            request.doubts.append(
                f"POINTS is {stated}, but WIDTH x HEIGHT is {count}; read {count}"
            )
        encoding = " ".join(header["DATA"].words[1:]).lower()
        if encoding == "ascii":
            return _ascii(lines, count, fields, chosen)
        if encoding not in ("binary", "binary_compressed"):
            raise header["DATA"].error("wanted ascii, binary or binary_compressed")
        data, start = lines.binary_data()

    *offsets, record = _starts([field.size for field in fields])
    if encoding == "binary_compressed" and count:
        points, end = _compressed(data, start, count, fields, chosen, request)
    else:
        if stated > count and len(data) - start >= (count + 1) * record:
            raise header["POINTS"].error(f"WIDTH x HEIGHT is only {count}")
        require_bytes(f"{count} points", count * record, start, len(data))
        layout = [((fields[i].dtype, (fields[i].values,)), offsets[i]) for i in chosen]
        points, end = from_bytes(data, start, count, record, layout), start + count * record
    if data[end:].strip(b"\0\x1a\r\n"):
        doubt = f"byte {end}: {len(data) - end} more bytes follow the header's {count} points"
        if encoding == "binary":
            doubt += f" of {record} bytes; if it leaves out a field, the points are scrambled"
        request.doubts.append(doubt)
    return points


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
    """The number of points, and what POINTS says it is."""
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
    """Where each length begins when they are laid end to end, and then their sum."""
    return list(accumulate(lengths, initial=0))


def _ascii(lines: Lines, count: int, fields: list[_Field], chosen: list[int]) -> Array:
    starts = _starts([0 if field.is_padding else field.values for field in fields])
    if len(lines.next_row().split()) != starts[-1]:  # the padding is written out too
        starts = _starts([field.values for field in fields])
    columns = [column for i in chosen for column in range(starts[i], starts[i + 1])]
    dtypes = [fields[i].dtype for i in chosen for _ in range(fields[i].values)]
    points = read_declared(lines, Table(starts[-1], columns), count, dtypes)
    require_end(lines)
    return points


def _compressed(
    data: bytes, start: int, count: int, fields: list[_Field], chosen: list[int], request: Request
) -> tuple[Array, int]:
    """The points, and the offset at which their data ends."""
    require_bytes("the sizes of the compressed data", 8, start, len(data))
    packed_size, size = struct.unpack_from("<II", data, start)
    require_bytes("the compressed data", packed_size, start + 8, len(data))
    starts = _starts([0 if field.is_padding else count * field.size for field in fields])
    if size != starts[-1]:  # the padding is stored too
        starts = _starts([count * field.size for field in fields])
    if size != starts[-1]:
        raise ReadError(
            f"byte {start + 4}: the data unpacks to {size} bytes, but {count} points "
            f"take {starts[-1]}"
        )
    if size > packed_size * _MAX_LZF_RATIO:
        raise ReadError(f"byte {start}: {packed_size} compressed bytes cannot hold {size}")
    request.allow_expansion(size, len(data))
    packed, plain = np.frombuffer(data, np.uint8, packed_size, start + 8), np.empty(size, np.uint8)
    read, written = _core.lzf_decode(packed, plain)
    if (read, written) != (packed_size, size):
        if packed_size != size:
            raise ReadError(
                f"byte {start + 8 + read}: the compressed data is damaged, "
                f"after {written} of {size} bytes"
            )
        plain = packed  # some writers store the plain bytes when LZF gains nothing
    parts = [plain[starts[i] : starts[i + 1]].view(fields[i].dtype) for i in chosen]
    return gather([part.reshape(count, -1) for part in parts]), start + 8 + packed_size
