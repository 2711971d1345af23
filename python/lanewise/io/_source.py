"""An open file, with what the caller asks of its reader."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from lanewise.io._cloud import Cloud, value_fields
from lanewise.io.fields import XYZ, XYZI, Array, bare_names, default_names, find, named_meaning
from lanewise.io.messages import quote

Warn = Callable[[str], object]
Batch = Array | list[Array]  # the chosen fields as a matrix, as records, or as an array each

MAX_LINE_LENGTH = 1 << 20
_BLOCK_BYTES = 1 << 20
_USUAL_CHUNK_BYTES, _MAX_CHUNK_BYTES = 1 << 22, 1 << 26
# Real scans compress by a factor of up to about 30. A small result is allowed at any ratio.
_MAX_RATIO, _ALWAYS_ALLOWED_BYTES = 200, 1 << 28


class FormatError(ValueError):
    """A file cannot be read as it stands, or its format cannot hold the points."""


class NotACloudError(FormatError):
    """A file is sound, but holds something other than points, such as poses."""


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `lanewise.read_points`, checked.

    ``likely_columns`` is a hint for a raw file, which its values or its size may overrule.
    """

    fields: Sequence[str | int] | None = None
    columns: int | None = None
    dtype: Any = None
    max_line_length: int | None = None
    max_expanded_bytes: int | None = None
    likely_columns: int | None = None

    def __post_init__(self) -> None:
        checked = vars(self)
        for name in ("max_line_length", "max_expanded_bytes"):
            checked[name] = checked[name] if checked[name] is None else count(name, checked[name])
        if isinstance(self.fields, (str, bytes)):
            raise TypeError(f"fields must be a list such as ['x', 'y', 'z'], got {self.fields!r}")
        if self.fields is not None:
            what = "a field that is not a name"
            checked["fields"] = [
                f if isinstance(f, str) else count(what, f, 0) for f in self.fields
            ]
            if not self.fields:
                raise ValueError("fields must name at least one field")
        if self.columns is not None:
            checked["columns"] = count("columns", self.columns, 3)
            if self.columns >= 2**28:
                raise ValueError(f"columns must be below 2**28, got {self.columns}")
        if self.dtype is not None:
            checked["dtype"] = _raw_type(self.dtype)
            if self.dtype.names and self.columns:
                raise ValueError("a record dtype describes a whole point; leave out columns")


def count(what: str, value: Any, least: int = 1) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{what} must be at least {least}, got {value}")
    return min(operator.index(value), 2**62)


def _raw_type(given: Any) -> np.dtype[Any]:
    try:
        if isinstance(given, str) and ":" in given:  # An example is "x:f4,y:f4,z:f4,ring:u2".
            given = [tuple(part.replace(" ", "").split(":")) for part in given.split(",")]
        dtype: np.dtype[Any] = np.dtype(given)
    except (TypeError, SyntaxError):
        raise ValueError(f"dtype must be a type such as float32, got {given!r}") from None
    parts = [dtype[name].base for name in value_fields(dtype)] or [dtype]
    if any(part.kind not in "fiu" + "b" * bool(dtype.names) or part.itemsize > 8 for part in parts):
        raise ValueError(f"dtype must be a float or integer type, or a record of them, got {dtype}")
    return dtype


@dataclass
class Source:
    """A reader calls `choose` and fills in `facts`. Then it yields one or more batches.

    No file is mapped: the pages of a map count as resident memory, and a file that shrinks under
    a map kills the process.
    """

    file: IO[bytes]
    name: str  # in lower case, and without the suffix of a compression
    options: ReadOptions
    warn: Warn
    facts: Cloud
    typed: bool  # whether all fields are wanted in their own dtypes, and not a matrix of floats
    chunk_points: int | None  # 0 for the usual size, and None to read the file at once

    def __post_init__(self) -> None:
        self.size = os.fstat(self.file.fileno()).st_size
        self.path = f"/dev/fd/{self.file.fileno()}"  # for libraries that take no open file
        self.text: IO[str] | None = None  # Dropping a decoder would close the file.
        self.names: list[str] = []  # those of the chosen fields
        self._loaded: memoryview | None = None

    def choose(self, names: Sequence[str], *, keep_all: bool = False) -> list[int]:
        """Return the positions of the wanted fields, and give each a name of its own."""
        bare, fields = self.facts.header.get("bare", False), self.options.fields
        self.facts.header["columns"] = names
        usual = XYZI if not self.typed and find(names, "intensity") else XYZ
        chosen = [_position(names, wanted, bare) for wanted in fields or usual]
        if not fields and (keep_all or self.typed):
            chosen += sorted(set(range(len(names))) - set(chosen))
        taken = dict.fromkeys(XYZ[: len(chosen)] if self.typed or not fields else ())
        for place, i in enumerate(chosen[len(taken) :], len(taken)):
            name = f"column{i}" if not names[i] or (bare and i < 3) else names[i]
            name = "intensity" if bare and fields and fields[place] == "intensity" else name
            while name in taken:
                name += f"_{place}"
            taken[name] = None
        self.names = list(taken)
        first = [named_meaning(f) for f in (fields or XYZ)[:3] if isinstance(f, str)]
        if self.typed and (len(chosen) < 3 or not {"position", "other"} >= set(first)):
            raise FormatError(f"fields (--fields) must begin with the coordinates, got {fields}")
        return chosen

    def choose_bare(self, width: int, names: Sequence[str] = (), *, keep_all: bool) -> list[int]:
        """Do as `choose` does for columns without names, unless their format gives `names`."""
        self.facts.header["bare"] = True
        usual = bare_names if self.typed else default_names
        return self.choose(names or usual(width), keep_all=keep_all)

    def allow_gaps(self, name: str, dtype: np.dtype[Any]) -> None:
        """Declare that a field has missing values, which 64-bit integers show by an extreme."""
        extreme = {"i": np.int64(-(2**63)), "u": np.uint64(2**64 - 1)}
        self.facts.no_data[name] = extreme.get(dtype.kind, np.nan)

    def with_gaps(self, name: str, values: Array, gaps: Array) -> Array:
        return np.where(gaps, self.facts.no_data[name], values) if gaps.any() else values

    def chunk_rows(self, rows: int, row_bytes: int) -> int:
        """Return how many of so many rows to read at once, which is at least 1."""
        if self.chunk_points is not None:
            most = _MAX_CHUNK_BYTES if self.chunk_points else _USUAL_CHUNK_BYTES
            rows = min(rows, self.chunk_points or rows, most // max(1, row_bytes))
        return max(1, rows)

    def allow_expansion(self, expanded: int) -> None:
        """Refuse to unpack the file to so many bytes, if that is too many."""
        usual = max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * self.size)
        if expanded > (limit := self.options.max_expanded_bytes or usual):
            raise FormatError(
                f"would expand from {self.size} to {expanded} bytes, over the limit of {limit}; "
                "if that is expected, raise max_expanded_bytes (--max-expanded-bytes)"
            )

    def load(self) -> None:
        """Hold the whole file in memory, unless it is read in chunks."""
        if self.chunk_points is None:
            self._loaded = self.read(0, self.size)

    def read(self, start: int, size: int) -> memoryview:
        """Return `size` bytes from `start`, or fewer at the end of the file."""
        if self._loaded is not None:
            return self._loaded[start : start + size]
        self.file.seek(start := min(start, self.size))
        return read_exactly(self.file, min(size, self.size - start), start).data

    def array(self, dtype: np.dtype[Any], start: int, rows: int) -> Array:
        return np.frombuffer(self.read(start, rows * dtype.itemsize), dtype, rows)

    def arrays(self, dtype: np.dtype[Any], start: int, rows: int) -> Iterator[Array]:
        """Yield so many records in one or more chunks."""
        for first, length in spans(rows, self.chunk_rows(rows, dtype.itemsize)):
            yield self.array(dtype, start + first * dtype.itemsize, length)

    def every(self, step: int, dtype: np.dtype[Any], start: int, rows: int) -> Array:
        """Return every `step`th of so many records."""
        if self._loaded is not None or step == 1:
            return self.array(dtype, start, rows)[::step]
        size, descriptor = dtype.itemsize, self.file.fileno()
        picked = (os.pread(descriptor, size, start + i * size) for i in range(0, rows, step))
        return np.frombuffer(b"".join(picked), dtype)

    def holds_only(self, allowed: bytes, start: int, end: int = 2**63) -> bool:
        """Whether the file has no other bytes than these from `start` to `end`."""
        starts = range(start, min(end, self.size), _BLOCK_BYTES)
        blocks = (self.read(at, min(_BLOCK_BYTES, end - at)) for at in starts)
        return not any(bytes(block).translate(None, allowed) for block in blocks)


def spans(rows: int, step: int) -> Iterator[tuple[int, int]]:
    """Yield the first row and the length of each chunk. No rows give one empty chunk."""
    return ((first, min(step, rows - first)) for first in range(0, max(1, rows), step))


def _position(names: Sequence[str], wanted: str | int, bare: bool) -> int:
    if isinstance(wanted, int):
        if wanted >= len(names):
            raise FormatError(f"has no column {wanted}; its columns are 0 to {len(names) - 1}")
        return wanted
    if len(found := find(names, wanted, bare=bare)) == 1:
        return found[0]
    problem = f"{len(found)} fields named" if found else "no field"
    listed = ", ".join([*map(quote, names[:30]), *["..."] * (len(names) > 30)])
    raise FormatError(
        f"has {problem} {wanted!r} among {listed}; "
        "choose columns by name or by position from 0 with fields (--fields)"
    )


def record_type(fields: Sequence[tuple[Any, int]], stride: int) -> np.dtype[Any]:
    """Return a record of `stride` bytes that shows these fields, each a type and an offset."""
    names = [f"f{i}" for i in range(len(fields))]
    formats, offsets = [kind for kind, *_ in fields], [offset for _, offset, *_ in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": stride})


def pick(data: Array, chosen: Sequence[Any]) -> Array:
    """Return some columns of a matrix, or some named fields of records."""
    if known := data.dtype.fields:
        return data.view(record_type([known[name][:2] for name in chosen], data.itemsize))
    return data if chosen == list(range(data.shape[1])) else data[:, chosen]


def read_exactly(file: IO[bytes], size: int, start: int) -> Array:
    """Read `size` bytes from the file's position, which is `start`."""
    data = np.empty(size, np.uint8)
    # An archive's member copies what it reads, so it is asked for one block at a time.
    for at in range(0, size, _BLOCK_BYTES << 4):
        block = data[at : at + (_BLOCK_BYTES << 4)]
        got = file.readinto(block)  # type: ignore[attr-defined]
        require_bytes("the data", block.size, start + at, start + at + got)
    return data


def require_bytes(what: str, needed: int, start: int, size: int) -> None:
    """Refuse a claim of `needed` bytes from offset `start` that a file of `size` cannot meet."""
    if start + needed > size:
        raise FormatError(
            f"truncated at byte {size}: {what} should take {needed} bytes from byte {start}"
        )
