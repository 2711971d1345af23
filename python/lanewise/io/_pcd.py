"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

import copy
import struct
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise.io._lines import Line, Lines
from lanewise.io._lzf import Unpacker
from lanewise.io._rows import Table, read_rows, require_end
from lanewise.io._source import Batch, FormatError, Source, record_type, require_bytes, spans

_KEYS = "VERSION FIELDS SIZE TYPE COUNT WIDTH HEIGHT VIEWPOINT POINTS DATA"
_TYPES = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"}
_TEXT = bytes([9, 10, 13, *range(32, 127)])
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
        return self.name == "_" or self.values <= 0


def read_pcd(source: Source) -> Iterator[Batch]:
    header = _parse_header(lines := Lines(source, rb"DATA[ \t]+\w+"))
    fields, (least, count), facts = _parse_fields(header), _point_counts(header), source.facts
    real = [i for i, field in enumerate(fields) if not field.is_padding]
    chosen = [real[i] for i in source.choose([fields[i].name for i in real])]
    said = {key: " ".join(line.words[1:]) for key, line in header.items()}
    rows = max(1, int(said.get("HEIGHT", 1))) if least == count else 1
    facts.header.update(count=count, height=rows, viewpoint=said.get("VIEWPOINT", ""))
    if (encoding := said["DATA"].lower()) == "ascii":
        yield from _ascii(lines, count, fields, chosen)
        return
    if encoding not in ("binary", "binary_compressed"):
        raise header["DATA"].error("wanted ascii, binary or binary_compressed")
    start = lines.data_start()
    source.load()
    if encoding == "binary_compressed" and count:
        end = yield from _compressed(source, start, count, fields, chosen)
        return _require_end(source, end, count)
    offsets, record = _offsets(fields, (source.size - start) / max(1, count))
    if least and least * record == source.size - start:
        facts.header["count"] = count = least
    require_bytes(f"{count} points", count * record, start, source.size)
    _require_end(source, start + count * record, count)
    dtype = record_type([(fields[i].stored, offsets[i]) for i in chosen], record)
    yield from source.arrays(dtype, start, count)


def _require_end(source: Source, end: int, count: int) -> None:
    """Refuse more data. Zeros may follow, or a line of text such as a signature."""
    is_note = source.holds_only(b"\n", source.size - 1) and source.holds_only(_TEXT, end)
    if not (is_note or source.holds_only(b"\0\x1a\r\n", end)):
        raise FormatError(
            f"byte {end}: {source.size - end} more bytes follow the header's {count} points; "
            "correct its count, or list the fields and the padding (_) that it leaves out"
        )


def _offsets(fields: list[_Field], room: float) -> tuple[list[int], int]:
    """Return each field's offset in a binary record, and its size. The file has `room` for each.

    Older PCL sized a gap as if the field before it had the type of the field after it. Padding
    with a COUNT of 0 or less betrays such a header.
    """
    *offsets, record = _starts([field.size for field in fields])
    padding = [field for field in fields if field.name == "_"]
    if all(gap.values > 0 for gap in padding) or any(gap.dtype.itemsize > 1 for gap in padding):
        return offsets, record
    end, real = 0, [i for i, field in enumerate(fields) if field.name != "_"]
    for before, i in zip([-1, *real], real, strict=False):
        gap = sum(field.values for field in fields[before + 1 : i])
        if before >= 0:
            size = fields[i if i > before + 1 else before].dtype.itemsize
            offsets[i] = offsets[before] + fields[before].values * size + gap
        if offsets[i] < end:
            raise FormatError(f"the header's padding puts field {fields[i].name!r} inside another")
        end = offsets[i] + fields[i].size
    # The lengths add up to a record only if they leave room for padding at its end.
    overshoots = fields[-1].name != "_" and end <= room < record and room % 1 == 0
    return offsets, int(room) if overshoots else max(end, record)


def _parse_header(lines: Lines) -> dict[str, Line]:
    header: dict[str, Line] = {}
    for line in lines:
        if not line.words or (key := line.words[0].upper()).startswith("#"):
            lines.note_crs(line.text.lstrip("# \t"))
            continue
        if not key.isidentifier() or _core.to_number(key) is not None:
            raise line.error("not a line of a PCD header")
        key = "FIELDS" if key == "COLUMNS" else key
        if key in header:
            raise line.error("given twice")
        if key not in _KEYS.split():
            lines.source.warn(str(line.error("not a keyword of PCD, and passed over")))
        header[key] = line
        if key == "DATA":
            return header
    raise FormatError(f"truncated at line {lines.number}, or not a PCD file: there is no DATA line")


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
        sign = -1 if name == "_" and count.startswith("-") else 1
        dtype = np.dtype(f"<{kind.lower().replace('b', 'u')}{size}")
        fields.append(_Field(name, dtype, sign * count_line.count_in(count[sign < 0 :])))
    if sum(abs(field.values) for field in fields) > _MAX_VALUES_PER_POINT:
        raise count_line.error(f"more than {_MAX_VALUES_PER_POINT} values a point")
    return fields


def _point_counts(header: dict[str, Line]) -> tuple[int, int]:
    """Return the lower and the higher of POINTS and WIDTH x HEIGHT. Some writers fill in one."""
    given = {
        key: line.count_in(" ".join(line.words[1:]))
        for key in ("WIDTH", "HEIGHT", "POINTS")
        if (line := header.get(key))
    }
    counts = [given["WIDTH"] * (given.get("HEIGHT") or 1)] if "WIDTH" in given else []
    if not (counts := [*counts, given["POINTS"]] if "POINTS" in given else counts):
        raise header["DATA"].error("no WIDTH or POINTS line comes before")
    return min(counts), max(counts)


def _starts(lengths: Sequence[int]) -> list[int]:
    """Return where each length begins when they are laid end to end, and then their sum."""
    return list(accumulate(lengths, initial=0))


def _ascii(lines: Lines, count: int, fields: list[_Field], chosen: list[int]) -> Iterator[Batch]:
    starts = _starts([0 if field.is_padding else field.values for field in fields])
    if len(lines.next_row().split()) != starts[-1]:  # The padding is written out too.
        starts = _starts([max(0, field.values) for field in fields])
    columns = [column for i in chosen for column in range(starts[i], starts[i + 1])]
    lengths, source = [fields[i].values for i in chosen], lines.source
    names = [name for name, n in zip(source.names, lengths, strict=True) for _ in range(n)]
    dtypes = [fields[i].dtype for i in chosen for _ in range(fields[i].values)]
    for batch in read_rows(lines, Table(starts[-1], columns, count), names, dtypes):
        if source.typed and max(lengths) > 1:
            arrays = batch if isinstance(batch, list) else list(batch.T)
            parts = [arrays[start:end] for start, end in pairwise(_starts(lengths))]
            batch = [np.stack(part, axis=1) if part[1:] else part[0] for part in parts]
        yield batch
    require_end(lines)


def _compressed(
    data: Source, start: int, count: int, fields: list[_Field], chosen: list[int]
) -> Generator[Batch, None, int]:
    """Yield the points, which are stored field by field, and return the offset of their end."""
    require_bytes("the sizes of the compressed data", 8, start, data.size)
    packed_size, size = struct.unpack("<II", data.read(start, 8))
    require_bytes("the compressed data", packed_size, start + 8, data.size)
    starts = _starts([0 if field.is_padding else count * field.size for field in fields])
    if size != starts[-1]:  # The padding is stored too.
        starts = _starts([count * max(0, field.size) for field in fields])
    if size != starts[-1]:
        raise FormatError(
            f"byte {start + 4}: the data unpacks to {size} bytes, but {count} points "
            f"take {starts[-1]}"
        )
    if size > packed_size * _MAX_LZF_RATIO:
        raise FormatError(f"byte {start}: {packed_size} compressed bytes cannot hold {size}")
    data.allow_expansion(size)
    start, end, wanted = start + 8, start + 8 + packed_size, sorted(set(chosen))
    step = data.chunk_rows(count, sum(fields[i].size for i in wanted))

    # One pass checks all the data, takes each field's first chunk, and notes where it goes on.
    unpacker, places, parts = Unpacker(data, start, end, size), {}, {}
    try:
        for i in wanted:
            unpacker.skip_to(starts[i])
            parts[i] = unpacker.take(step * fields[i].size)
            places[i] = copy.copy(unpacker)
        unpacker.skip_to(size)
    except FormatError:
        if packed_size != size:
            raise
        places.clear()  # Some writers store the plain bytes when LZF gains nothing.
    for first, length in spans(count, step):
        for i in wanted:
            at, part_bytes = starts[i] + first * fields[i].size, length * fields[i].size
            if not places:
                parts[i] = data.array(np.dtype(np.uint8), start + at, part_bytes)
            elif first:
                parts[i] = places[i].take(part_bytes)
        yield [np.frombuffer(parts[i], fields[i].stored) for i in chosen]
    return int(end)
