"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise.io._fields import choose, gather
from lanewise.io._header import HeaderLine, header_lines
from lanewise.io._request import Array, ReadError, Request, require_bytes
from lanewise.io._rows import Body, as_declared, to_number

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
    data = path.read_bytes()
    header = _parse_header(data)
    fields = _parse_fields(header)
    count, stated = _point_counts(header)
    real = [i for i, field in enumerate(fields) if not field.is_padding]
    chosen = [real[i] for i in choose([fields[i].name for i in real], request.fields)]

    last = header["DATA"]
    encoding = " ".join(last.words[1:]).lower()
    if encoding == "ascii":
        parts = _ascii(Body.of(data[last.end :], last.number + 1), count, fields, chosen)
    elif encoding == "binary":
        record = sum(field.size for field in fields)
        if stated > count and len(data) - last.end >= (count + 1) * record:
            raise header["POINTS"].error(f"WIDTH x HEIGHT is only {count}")
        parts = _binary(data, last.end, count, fields, chosen)
    elif encoding == "binary_compressed":
        parts = _compressed(data, last.end, count, fields, chosen)
    else:
        raise last.error("wanted ascii, binary or binary_compressed")
    if stated != count:
        request.doubts.append(f"POINTS is {stated}, but WIDTH x HEIGHT is {count}; read {count}")
    return gather(parts)


def _parse_header(data: bytes) -> dict[str, HeaderLine]:
    header: dict[str, HeaderLine] = {}
    for line in header_lines(data):
        key = line.words[0].upper()
        if key.startswith("#"):
            continue
        if not key.isidentifier() or to_number(key) is not None:
            raise line.error("not a line of a PCD header")
        key = "FIELDS" if key == "COLUMNS" else key
        if key in header:
            raise line.error("given twice")
        header[key] = line
        if key == "DATA":
            return header
    raise ReadError(f"truncated at byte {len(data)}, or not a PCD file: there is no DATA line")


def _parse_fields(header: dict[str, HeaderLine]) -> list[_Field]:
    if "FIELDS" not in header:
        raise header["DATA"].error("no FIELDS line comes before")
    names = header["FIELDS"].words[1:]

    def entries(key: str, default: str) -> tuple[HeaderLine, list[str]]:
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


def _point_counts(header: dict[str, HeaderLine]) -> tuple[int, int]:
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


def _ascii(body: Body, count: int, fields: list[_Field], chosen: list[int]) -> list[Array]:
    body.require(count, "points")
    starts = _starts([0 if field.is_padding else field.values for field in fields])
    if count and len(body.rows[0].split()) != starts[-1]:  # the padding is written out too
        starts = _starts([field.values for field in fields])
    columns = [column for i in chosen for column in range(starts[i], starts[i + 1])]
    table = body.parse(0, count, starts[-1], columns)
    parts = np.split(table, _starts([fields[i].values for i in chosen])[1:-1], axis=1)
    return [as_declared(part, fields[i].dtype) for part, i in zip(parts, chosen, strict=True)]


def _view(data: bytes | Array, offset: int, count: int, stride: int, field: _Field) -> Array:
    shape, strides = (count, field.values), (stride, field.dtype.itemsize)
    if count == 0:
        return np.empty(shape, field.dtype)
    return np.ndarray(shape, field.dtype, data, offset, strides)


def _binary(
    data: bytes, start: int, count: int, fields: list[_Field], chosen: list[int]
) -> list[Array]:
    *offsets, record = _starts([field.size for field in fields])
    require_bytes(f"{count} points", count * record, start, len(data))
    return [_view(data, start + offsets[i], count, record, fields[i]) for i in chosen]


def _compressed(
    data: bytes, start: int, count: int, fields: list[_Field], chosen: list[int]
) -> list[Array]:
    if count == 0:
        return _binary(data, start, count, fields, chosen)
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
    unpacked = _unpack(np.frombuffer(data, np.uint8, packed_size, start + 8), size, start + 8)
    return [_view(unpacked, starts[i], count, fields[i].size, fields[i]) for i in chosen]


def _unpack(packed: Array, size: int, start: int) -> Array:
    from lanewise import _core

    unpacked = np.empty(size, np.uint8)
    read, written = _core.lzf_decode(packed, unpacked)
    if (read, written) == (packed.size, size):
        return unpacked
    if packed.size == size:  # some writers store the plain bytes when LZF gains nothing
        return packed
    raise ReadError(
        f"byte {start + read}: the compressed data is damaged, after {written} of {size} bytes"
    )
