"""PLY files, in ASCII and both byte orders. The points are the `vertex` element."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise.io._bytes import FileBytes
from lanewise.io._fields import Batch, choose_for, implausible, record_type
from lanewise.io._lines import Line, Lines
from lanewise.io._request import ReadError, Request, quote, require_bytes
from lanewise.io._rows import Table, as_declared, batches, read_declared, require_end

_KEYWORDS = ("format", "element", "property", "end_header")
_SAMPLE_POINTS = 1 << 18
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


class _Span(NamedTuple):
    """Where an element lies in a binary file."""

    start: int
    end: int
    uniform: bool  # whether all its records have the first one's layout


def read_ply(path: Path, request: Request) -> Iterator[Batch]:
    with path.open("rb") as file:
        lines = Lines(file, request, b"end_header")
        encoding, elements, last = _parse_header(lines)
        vertices = [element for element in elements if element.name.lower() == "vertex"]
        if len(vertices) != 1:
            raise last.error(f"wanted one vertex element before this line, found {len(vertices)}")
        vertex = vertices[0]
        chosen, request.count = choose_for([p.name for p in vertex.scalars], request), vertex.count
        elements = [element for element in elements if element.properties]
        if encoding == "ascii":
            yield from _ascii(lines, elements, vertex, chosen)
        else:
            start, data = lines.data_start(), FileBytes(file, request)
            span = _find_vertices(data, start, elements, vertex, chosen)
            yield from _binary(data, span, vertex, chosen, request)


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


def _ascii(
    lines: Lines, elements: list[_Element], vertex: _Element, chosen: list[int]
) -> Iterator[Batch]:
    lists = [p.length_type is not None for p in vertex.properties]
    table = Table(len(vertex.scalars), chosen, lists=lists if any(lists) else ())
    names, dtypes = ([vertex.scalars[i].name for i in chosen], _dtypes(vertex, chosen))
    for element in elements:
        if element is not vertex:
            deque(batches(lines, Table(0), element.count), maxlen=0)
            continue
        for rows in read_declared(lines, table, vertex.count, dtypes):
            typed = map(as_declared, names, rows.T, dtypes)
            yield Batch(names, list(typed) if lines.request.every_field else rows)
    require_end(lines)


def _dtypes(vertex: _Element, chosen: list[int]) -> list[np.dtype[Any]]:
    return [vertex.scalars[i].dtype for i in chosen]


def _find_vertices(
    data: FileBytes, start: int, elements: list[_Element], vertex: _Element, chosen: list[int]
) -> _Span:
    """Check that the elements fill the file, and return where the vertices lie."""

    def measure_from(at: int) -> tuple[_Span, int]:
        """Return the vertices' span, and the offset at which the last element ends."""
        for element in elements:
            span = _measure(data, at, element)
            at = span.end
            if element is vertex:
                found = span
        if not data.is_blank(at, b"\0\x1a \t\r\n"):
            raise ReadError(
                f"byte {at}: {data.size - at} more bytes follow the header's last element"
            )
        return found, at

    def is_plausible(span: _Span) -> bool:
        sample = next(_binary(data, span, vertex, chosen, Request(chunk_points=_SAMPLE_POINTS)))
        return not implausible(sample.floats()[:, :3])

    first = bytes(data.read(start, 2))
    blank = next((len(end) for end in (b"\n", b"\r\n") if first.startswith(end)), 0)
    if not blank:
        return measure_from(start)[0]
    # A line end here is either the first data or a blank line. Mostly only one of them fits.
    readings, errors = [], []
    for at in (start, start + blank):
        try:
            readings.append(measure_from(at))
        except ReadError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) == 2 and vertex.count:
        readings = [(span, end) for span, end in readings if is_plausible(span)]
        if len(readings) == 2:
            readings = [(span, end) for span, end in readings if end == data.size]
        if len(readings) != 1:
            raise ReadError(
                f"byte {start}: cannot tell whether this line end is a blank line or data"
            )
    return readings[0][0]


def _measure(data: FileBytes, start: int, element: _Element) -> _Span:
    count = element.count
    smallest = sum(
        (p.dtype if p.length_type is None else p.length_type).itemsize for p in element.properties
    )
    require_bytes(f"{count} of element {quote(element.name)}", count * smallest, start, data.size)
    if not count:
        return _Span(start, start, False)

    # Records all have the first one's layout, unless their lists differ in length.
    _, lengths, end = _walk_record(data, start, element)
    stride = end - start
    if start + count * stride <= data.size and all(
        (records["f0"] == length).all()
        for offset, dtype, length in lengths
        for records in data.chunks(record_type([(dtype, offset - start)], stride), start, count)
    ):
        return _Span(start, start + count * stride, True)
    for _ in range(count - 1):
        end = _walk_record(data, end, element)[2]
    return _Span(start, end, False)


def _binary(
    data: FileBytes, span: _Span, vertex: _Element, chosen: list[int], request: Request
) -> Iterator[Batch]:
    names, dtypes = [vertex.scalars[i].name for i in chosen], _dtypes(vertex, chosen)
    if span.uniform:
        offsets, _, end = _walk_record(data, span.start, vertex)
        places, stride = [offsets[i] - span.start for i in chosen], end - span.start
    else:
        *places, stride = accumulate((dtype.itemsize for dtype in dtypes), initial=0)
    record, at = record_type(list(zip(dtypes, places, strict=True)), stride), span.start
    for first, length in request.chunks(vertex.count, stride):
        if span.uniform:
            yield Batch(names, data.array(record, span.start + first * stride, length))
            continue
        packed = bytearray()
        for _row in range(length):
            offsets, _, at = _walk_record(data, at, vertex)
            for dtype, i in zip(dtypes, chosen, strict=True):
                packed += data.read(offsets[i], dtype.itemsize)
        yield Batch(names, np.frombuffer(packed, record))


def _walk_record(
    data: FileBytes, start: int, element: _Element
) -> tuple[list[int], list[tuple[int, np.dtype[Any], int]], int]:
    """Return a record's scalar offsets, each list length's offset, type and value, and its end."""
    offsets, lengths, at = [], [], start
    for _, dtype, length_type in element.properties:
        if length_type is None:
            offsets.append(at)
            at += dtype.itemsize
            continue
        raw = data.read(at, length_type.itemsize)
        length = int.from_bytes(raw, "big" if length_type.str[0] == ">" else "little")
        lengths.append((at, length_type, length))
        at += length_type.itemsize + length * dtype.itemsize
    if at > data.size:
        require_bytes(f"one {quote(element.name)}", at - start, start, data.size)
    return offsets, lengths, at
