"""PLY files, in ASCII and both byte orders. The points are the `vertex` element."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise.io._fields import choose, gather, implausible
from lanewise.io._header import HeaderLine, header_lines
from lanewise.io._request import Array, ReadError, Request, quote, require_bytes
from lanewise.io._rows import Body, as_declared

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **dict.fromkeys(("char", "int8"), "i1"),
    **dict.fromkeys(("uchar", "uint8"), "u1"),
    **dict.fromkeys(("short", "int16"), "i2"),
    **dict.fromkeys(("ushort", "uint16"), "u2"),
    **dict.fromkeys(("int", "int32"), "i4"),
    **dict.fromkeys(("uint", "uint32"), "u4"),
    **dict.fromkeys(("float", "float32"), "f4"),
    **dict.fromkeys(("double", "float64"), "f8"),
    "int64": "i8",
    "uint64": "u8",
}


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

    @property
    def has_lists(self) -> bool:
        return len(self.scalars) != len(self.properties)


def read_ply(path: Path, request: Request) -> Array:
    data = path.read_bytes()
    encoding, elements, last = _parse_header(data)
    vertices = [element for element in elements if element.name.lower() == "vertex"]
    if len(vertices) != 1:
        raise last.error(f"wanted one vertex element before this line, found {len(vertices)}")
    vertex = vertices[0]
    chosen = choose([p.name for p in vertex.scalars], request.fields)
    elements = [element for element in elements if element.properties]
    if encoding == "ascii":
        return _ascii(Body.of(data[last.end :], last.number + 1), elements, vertex, chosen)
    return _binary(data, last.end, elements, vertex, chosen)


def _parse_header(data: bytes) -> tuple[str, list[_Element], HeaderLine]:
    lines = header_lines(data)
    first = next(lines, None)
    if first is None or first.words[0].lower() != "ply":
        raise ReadError("line 1: not a PLY file, which would begin with 'ply'")
    encoding = None
    elements: list[_Element] = []
    for line in lines:
        match line.words:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS and encoding is None:
                encoding = name
            case ["element", name, count]:
                elements.append(_Element(name, line.count_in(count)))
            case ["property", *words] if elements and encoding:
                elements[-1].properties.append(_parse_property(line, words, encoding))
            case ["end_header"] if encoding:
                return encoding, elements, line
            case _:
                raise line.error("not valid at this place in a PLY header")
    raise ReadError(f"truncated at byte {len(data)}: the header has no end_header line")


def _parse_property(line: HeaderLine, words: list[str], encoding: str) -> _Property:
    def dtype(name: str) -> np.dtype[Any]:
        if name not in _TYPES:
            raise line.error(f"unknown type {quote(name)}")
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name])

    match words:
        case ["list", length, item, name] if dtype(length).kind != "f":
            return _Property(name, dtype(item), dtype(length))
        case [item, first, *rest] if item != "list":
            return _Property(" ".join([first, *rest]), dtype(item), None)
    raise line.error("wanted a type and a name, or a list with an integer length")


def _ascii(body: Body, elements: list[_Element], vertex: _Element, chosen: list[int]) -> Array:
    body.require(sum(element.count for element in elements), "rows")
    start = sum(element.count for element in elements[: elements.index(vertex)])
    if vertex.has_lists:
        for row in range(start, start + vertex.count):
            body.rows[row] = _without_lists(body, row, vertex)
    scalars = vertex.scalars
    table = body.parse(start, vertex.count, len(scalars), chosen)
    return gather([as_declared(table[:, n], scalars[i].dtype) for n, i in enumerate(chosen)])


def _without_lists(body: Body, row: int, element: _Element) -> str:
    cells, kept, at = body.rows[row].split(), [], 0
    for prop in element.properties:
        if at >= len(cells):
            raise body.error(row, f"no value for {quote(prop.name)}")
        if prop.length_type is None:
            kept.append(cells[at])
        elif cells[at].isdecimal() and len(cells[at]) < 20:
            at += int(cells[at])
        else:
            raise body.error(row, f"{quote(cells[at])} is not the length of a list")
        at += 1
    if at != len(cells):
        raise body.error(row, f"{len(cells)} values where the header gives {at}")
    return " ".join(kept)


def _binary(
    data: bytes, start: int, elements: list[_Element], vertex: _Element, chosen: list[int]
) -> Array:
    def read_from(at: int) -> tuple[Array, bytes]:
        """The points, and the bytes left over."""
        for element in elements:
            columns, at = _read_element(data, at, element, chosen if element is vertex else [])
            if element is vertex:
                points = gather(columns)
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
) -> tuple[list[Array], int]:
    """The chosen scalar properties of an element, and the offset of its end."""
    count, scalars = element.count, element.scalars
    if count == 0:
        return [np.empty(0, scalars[i].dtype) for i in chosen], start
    smallest = sum(
        (p.dtype if p.length_type is None else p.length_type).itemsize for p in element.properties
    )
    require_bytes(f"{count} of element {quote(element.name)}", count * smallest, start, len(data))

    # Records all have the first one's layout, unless their lists differ in length.
    offsets, lengths, end = _walk_record(data, start, element)
    stride = end - start

    def column(offset: int, dtype: np.dtype[Any]) -> Array:
        return np.ndarray(count, dtype, data, offset, (stride,))

    if start + count * stride <= len(data) and all(
        (column(offset, dtype) == length).all() for offset, dtype, length in lengths
    ):
        return [column(offsets[i], scalars[i].dtype) for i in chosen], start + count * stride

    pieces = [bytearray() for _ in chosen]
    for _ in range(count):
        offsets, _lengths, start = _walk_record(data, start, element)
        for piece, i in zip(pieces, chosen, strict=True):
            piece += data[offsets[i] : offsets[i] + scalars[i].dtype.itemsize]
    return [np.frombuffer(p, scalars[i].dtype) for p, i in zip(pieces, chosen, strict=True)], start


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
