"""PLY files, in ASCII and both byte orders. The points are the `vertex` element."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise.io._fields import choose, from_bytes, implausible
from lanewise.io._lines import Line, Lines
from lanewise.io._request import Array, ReadError, Request, quote, require_bytes
from lanewise.io._rows import Table, batches, read_declared, require_end

_KEYWORDS = ("format", "element", "property", "end_header")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_NAMES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = {**_C_NAMES, "bool": "u1", "half": "f2", "float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}


class _Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length_type: np.dtype[Any] | None  # set for a list


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def scalars(self) -> list[_Property]:
        return [p for p in self.properties if p.length_type is None]


def read_ply(path: Path, request: Request) -> Array:
    with path.open("rb") as file:
        lines = Lines(file, request, b"end_header")
        encoding, elements, last = _parse_header(lines)
        vertices = [element for element in elements if element.name.lower() == "vertex"]
        if len(vertices) != 1:
            raise last.error(f"wanted one vertex element before this line, found {len(vertices)}")
        vertex = vertices[0]
        chosen = choose([p.name for p in vertex.scalars], request.fields)
        elements = [element for element in elements if element.properties]
        if encoding == "ascii":
            return _ascii(lines, elements, vertex, chosen)
        return _binary(*lines.binary_data(), elements, vertex, chosen)


def _parse_header(text: Lines) -> tuple[str, list[_Element], Line]:
    lines = (line for line in text if line.words)
    first = next(lines, None)
    if first is None or first.words[0].lower() != "ply":
        raise ReadError("line 1: not a PLY file, which would begin with 'ply'")
    encoding = None
    elements: list[_Element] = []
    for line in lines:
        match [line.words[0].lower(), *line.words[1:]]:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", name, *_] if name in _BYTE_ORDERS and encoding is None:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, line.count_in(count)))
            case ["property", *words] if elements and encoding:
                elements[-1].properties.append(_parse_property(line, words, encoding))
            case ["end_header"] if encoding:
                return encoding, elements, line
            case [word, *_] if word not in _KEYWORDS and re.search("[a-z]{2}", line.text, re.I):
                if not text.request.doubts:  # Some writers leave out the word "comment".
                    text.request.doubts.append(str(line.error("not understood, and passed over")))
            case _:
                raise line.error("not valid at this place in a PLY header")
    raise ReadError(f"truncated at line {text.number}: the header has no end_header line")


def _parse_property(line: Line, words: list[str], encoding: str) -> _Property:
    def dtype(name: str) -> np.dtype[Any]:
        if name.lower() not in _TYPES:
            raise line.error(f"unknown type {quote(name)}")
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name.lower()])

    match words:
        case ["list", length, item, name] if dtype(length).kind != "f":
            return _Property(name, dtype(item), dtype(length))
        case [item, first, *rest] if item != "list":
            return _Property(" ".join([first, *rest]), dtype(item), None)
    raise line.error("wanted a type and a name, or a list with an integer length")


def _ascii(lines: Lines, elements: list[_Element], vertex: _Element, chosen: list[int]) -> Array:
    for element in elements:
        if element is vertex:
            lists = [p.length_type is not None for p in vertex.properties]
            table = Table(len(vertex.scalars), chosen, lists=lists if any(lists) else ())
            dtypes = [vertex.scalars[i].dtype for i in chosen]
            points = read_declared(lines, table, vertex.count, dtypes)
        else:
            deque(batches(lines, Table(0), element.count), maxlen=0)
    require_end(lines)
    return points


def _binary(
    data: bytes, start: int, elements: list[_Element], vertex: _Element, chosen: list[int]
) -> Array:
    def read_from(at: int) -> tuple[Array, bytes]:
        """The points, and the bytes left over."""
        for element in elements:
            records, at = _read_element(data, at, element, chosen if element is vertex else [])
            if element is vertex:
                points = from_bytes(*records)
        if data[at:].strip(b"\0\x1a \t\r\n"):
            raise ReadError(
                f"byte {at}: {len(data) - at} more bytes follow the header's last element"
            )
        return points, data[at:]

    blank = next((len(end) for end in (b"\n", b"\r\n") if data.startswith(end, start)), 0)
    if not blank:
        return read_from(start)[0]
    # A line end here is either the first data or a blank line. Mostly only one of them fits.
    readings, errors = [], []
    for at in (start, start + blank):
        try:
            readings.append(read_from(at))
        except ReadError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) == 2 and vertex.count:
        readings = [r for r in readings if not implausible(r[0][:, :3])]
        if len(readings) == 2:
            readings = [r for r in readings if not r[1]]
        if len(readings) != 1:
            raise ReadError(
                f"byte {start}: cannot tell whether this line end is a blank line or data"
            )
    return readings[0][0]


def _read_element(
    data: bytes, start: int, element: _Element, chosen: list[int]
) -> tuple[tuple[bytes, int, int, int, list[tuple[Any, int]]], int]:
    """The arguments of `from_bytes` for an element's chosen scalars, and the offset of its end."""
    count, dtypes = element.count, [element.scalars[i].dtype for i in chosen]
    smallest = sum(
        (p.dtype if p.length_type is None else p.length_type).itemsize for p in element.properties
    )
    require_bytes(f"{count} of element {quote(element.name)}", count * smallest, start, len(data))

    # Records all have the first one's layout, unless their lists differ in length.
    if count:
        offsets, lengths, end = _walk_record(data, start, element)
        stride = end - start
        if start + count * stride <= len(data) and all(
            (np.ndarray(count, dtype, data, offset, (stride,)) == length).all()
            for offset, dtype, length in lengths
        ):
            fields = [(dtype, offsets[i] - start) for dtype, i in zip(dtypes, chosen, strict=True)]
            return (data, start, count, stride, fields), start + count * stride

    packed = bytearray()
    for _ in range(count):
        offsets, _lengths, start = _walk_record(data, start, element)
        for dtype, i in zip(dtypes, chosen, strict=True):
            packed += data[offsets[i] : offsets[i] + dtype.itemsize]
    *offsets, stride = accumulate((dtype.itemsize for dtype in dtypes), initial=0)
    return (bytes(packed), 0, count, stride, list(zip(dtypes, offsets, strict=True))), start


def _walk_record(
    data: bytes, start: int, element: _Element
) -> tuple[list[int], list[tuple[int, np.dtype[Any], int]], int]:
    """A record's scalar offsets, the (offset, type, value) of its list lengths, and its end."""
    offsets, lengths, at = [], [], start
    for _, dtype, length_type in element.properties:
        if length_type is None:
            offsets.append(at)
            at += dtype.itemsize
            continue
        raw = data[at : at + length_type.itemsize]
        length = int.from_bytes(raw, "big" if length_type.str[0] == ">" else "little")
        lengths.append((at, length_type, length))
        at += length_type.itemsize + length * dtype.itemsize
    if at > len(data):
        require_bytes(f"one {quote(element.name)}", at - start, start, len(data))
    return offsets, lengths, at
