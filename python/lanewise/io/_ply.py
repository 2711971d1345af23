"""PLY files, in ASCII and both byte orders. The points are the `vertex` element."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from lanewise.io._lines import Line, Lines
from lanewise.io._raw_layout import implausible
from lanewise.io._rows import Table, parse, read_rows, require_end
from lanewise.io._source import Batch, FormatError, Source, record_type, require_bytes, spans
from lanewise.io.fields import Array
from lanewise.io.messages import quote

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


class _Span(NamedTuple):
    """Where an element lies in a binary file."""

    start: int
    end: int
    uniform: bool  # whether all its records have the first one's layout


def read_ply(source: Source) -> Iterator[Batch]:
    encoding, elements, last = _parse_header(lines := Lines(source, b"end_header"))
    vertices = [element for element in elements if element.name.lower() == "vertex"]
    if len(vertices) != 1:
        raise last.error(f"wanted one vertex element before this line, found {len(vertices)}")
    source.facts.header["count"] = (vertex := vertices[0]).count
    chosen = source.choose([p.name for p in vertex.scalars])
    elements = [element for element in elements if element.properties]
    if encoding != "ascii":
        source.load()
        span = _find_vertices(source, lines.data_start(), elements, vertex, chosen)
        yield from _binary(source, span, vertex, chosen)
        return
    lists = [p.length_type is not None for p in vertex.properties]
    for element in elements:
        if element is vertex:
            table = Table(len(vertex.scalars), chosen, vertex.count, lists=lists * any(lists))
            dtypes = [vertex.scalars[i].dtype for i in chosen]
            yield from read_rows(lines, table, source.names, dtypes)
        else:
            deque(parse(lines, table := Table(0, (), element.count), table.parser()), maxlen=0)
    require_end(lines)


def _parse_header(text: Lines) -> tuple[str, list[_Element], Line]:
    lines = (line for line in text if line.words)
    first = next(lines, None)
    if first is None or first.words[0].lower() != "ply":
        raise FormatError("line 1: not a PLY file, which would begin with 'ply'")
    encoding = None
    elements: list[_Element] = []
    for line in lines:
        match [line.words[0].lower(), *line.words[1:]]:
            case ["comment" | "obj_info", *_]:
                text.note_crs(line.text.lstrip()[len(line.words[0]) + 1 :])
            case ["format", name, *_] if name in _BYTE_ORDERS and encoding is None:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, line.count_in(count)))
            case ["property", *words] if elements and encoding:
                elements[-1].properties.append(_parse_property(line, words, encoding))
            case ["end_header"] if encoding:
                return encoding, elements, line
            case [word, *_] if word not in _KEYWORDS and re.search("[a-z]{2}", line.text, re.I):
                pass  # Some writers leave out the word "comment".
            case _:
                raise line.error("not valid at this place in a PLY header")
    raise FormatError(f"truncated at line {text.number}: the header has no end_header line")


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


def _find_vertices(
    data: Source, start: int, elements: list[_Element], vertex: _Element, chosen: list[int]
) -> _Span:
    """Check that the elements fill the file, and return where the vertices lie."""

    def measure_from(at: int) -> tuple[_Span, int]:
        """Return the vertices' span, and the offset at which the last element ends."""
        for element in elements:
            at = (span := _measure(data, at, element)).end
            if element is vertex:
                found = span
        if not data.holds_only(b"\0\x1a \t\r\n", at):
            raise FormatError(f"byte {at}: {data.size - at} bytes follow the header's elements")
        return found, at

    def is_plausible(span: _Span) -> bool:
        sample = next(_binary(data, span, vertex, chosen))[:4096]
        return not implausible(np.stack([sample[f"f{i}"] for i in range(min(3, len(chosen)))]))

    # A line end here is either the first data or a blank line. Mostly only one of them fits.
    blank, readings, errors = re.match(rb"\r?\n", data.read(start, 2)), [], []
    for at in (start, start + blank.end()) if blank else (start,):
        try:
            readings.append(measure_from(at))
        except FormatError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) == 2 and vertex.count:
        readings = [(span, end) for span, end in readings if is_plausible(span)]
        if len(readings) == 2:
            readings = [(span, end) for span, end in readings if end == data.size]
        if len(readings) != 1:
            raise FormatError(
                f"byte {start}: cannot tell whether this line end is a blank line or data"
            )
    return readings[0][0]


def _measure(data: Source, start: int, element: _Element) -> _Span:
    count = element.count
    smallest = sum((item if n is None else n).itemsize for _, item, n in element.properties)
    require_bytes(f"{count} of element {quote(element.name)}", count * smallest, start, data.size)
    if not count:
        return _Span(start, start, False)

    # Records all have the first one's layout, unless their lists differ in length.
    _, lengths, end = _walk_record(data, start, element)
    stride = end - start
    if start + count * stride <= data.size and all(
        (records["f0"] == length).all()
        for offset, dtype, length in lengths
        for records in data.arrays(record_type([(dtype, offset - start)], stride), start, count)
    ):
        return _Span(start, start + count * stride, True)
    for _ in range(count - 1):
        end = _walk_record(data, end, element)[2]
    return _Span(start, end, False)


def _binary(data: Source, span: _Span, vertex: _Element, chosen: list[int]) -> Iterator[Array]:
    dtypes = [vertex.scalars[i].dtype for i in chosen]
    if span.uniform:
        offsets, _, end = _walk_record(data, span.start, vertex)
        places, stride = [offsets[i] - span.start for i in chosen], end - span.start
    else:
        *places, stride = accumulate((dtype.itemsize for dtype in dtypes), initial=0)
    record, at = record_type(list(zip(dtypes, places, strict=True)), stride), span.start
    for first, length in spans(vertex.count, data.chunk_rows(vertex.count, stride)):
        if span.uniform:
            yield data.array(record, span.start + first * stride, length)
            continue
        packed = bytearray()
        for _row in range(length):
            offsets, _, at = _walk_record(data, at, vertex)
            for dtype, i in zip(dtypes, chosen, strict=True):
                packed += data.read(offsets[i], dtype.itemsize)
        yield np.frombuffer(packed, record)


def _walk_record(
    data: Source, start: int, element: _Element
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
