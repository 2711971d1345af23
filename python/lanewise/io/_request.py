"""What the caller asks of a reader, and how a reader answers back."""

from __future__ import annotations

import importlib
import operator
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

MAX_LINE_LENGTH = 1 << 20
_MAX_CHUNK_BYTES = 1 << 26
# Real scans compress by a factor of up to about 30. A small result is allowed at any ratio.
_MAX_RATIO, _ALWAYS_ALLOWED_BYTES = 200, 1 << 28


class ReadError(ValueError):
    """A file cannot be read as it stands. `read_batches` puts the file's name in front."""


@dataclass
class Request:
    """The options of one read, and what the reader finds out besides the points."""

    fields: tuple[str | int, ...] | None = None
    columns: int | None = None
    dtype: np.dtype[Any] | None = None
    max_line_length: int = MAX_LINE_LENGTH
    max_expanded_bytes: int | None = None
    likely_columns: int | None = None  # what a preset suggests for a raw file
    every_field: bool = False  # whether to take all fields by default, in their stored dtypes
    chunk_points: int | None = None  # the most points to read at once from a binary file

    doubts: list[str] = field(default_factory=list)
    took_by_position: bool = False  # set if nothing in the file said which columns to take
    count: int | None = None  # the number of points, if it is known before they are read
    gapped_integers: frozenset[str] = frozenset()  # integer fields that gaps turned into floats
    header: dict[str, Any] = field(default_factory=dict)  # what a writer can carry over

    @classmethod
    def checked(
        cls,
        fields: Sequence[str | int] | None,
        columns: int | None,
        dtype: DTypeLike | None,
        **limits: int | None,
    ) -> Request:
        """Build a request from a user's arguments, refusing those that fit no file."""
        request = cls()
        for name, limit in limits.items():
            if limit is not None:
                if _integer(name, limit) < 1:
                    raise ValueError(f"{name} must be at least 1, got {limit}")
                setattr(request, name, min(int(limit), 2**62))
        if fields is not None:
            if isinstance(fields, (str, bytes)):
                raise TypeError(f"fields must be a list such as ['x', 'y', 'z'], got {fields!r}")
            request.fields = tuple(
                f if isinstance(f, str) else _integer("a field that is not a name", f)
                for f in fields
            )
            if not request.fields:
                raise ValueError("fields must name at least one field")
        if columns is not None:
            request.columns = _integer("columns", columns)
            if not 3 <= request.columns < 2**31:
                raise ValueError(f"columns must be at least 3 and below 2**31, got {columns}")
        if dtype is not None:
            request.dtype = _raw_type(dtype)
            if request.dtype.names and columns is not None:
                raise ValueError("a record dtype describes a whole point; leave out columns")
        return request

    @property
    def describes_a_point(self) -> bool:
        return bool(self.columns or (self.dtype is not None and self.dtype.names))

    def chunk_rows(self, count: int, row_bytes: int) -> int:
        """Return how many of `count` rows to read at once, which is at least 1."""
        if self.chunk_points is not None:
            count = min(count, self.chunk_points, _MAX_CHUNK_BYTES // max(1, row_bytes))
        return max(1, count)

    def chunks(self, count: int, row_bytes: int) -> Iterator[tuple[int, int]]:
        """Yield the first row and the length of each chunk. No rows give one empty chunk."""
        rows = self.chunk_rows(count, row_bytes)
        return ((first, min(rows, count - first)) for first in range(0, max(1, count), rows))

    def allow_expansion(self, expanded: int, size: int) -> None:
        """Refuse to unpack a file of `size` bytes to `expanded` bytes, if that is too many."""
        limit = self.max_expanded_bytes or max(_ALWAYS_ALLOWED_BYTES, _MAX_RATIO * size)
        if expanded > limit:
            raise ReadError(
                f"would expand from {size} to {expanded} bytes, over the limit of {limit}; "
                "if that is expected, raise max_expanded_bytes (--max-expanded-bytes)"
            )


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


def value_fields(dtype: np.dtype[Any]) -> list[str]:
    """Return the names in a record that are not padding."""
    return [n for n in dtype.names or () if dtype[n].base.kind != "V" or dtype[n].base.names]


def _integer(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, got {value!r}") from None


def need(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        problem = f"needs {module}: pip install 'lanewise[{extra}]'"
    except ImportError as error:  # A memory limit may leave no room for its libraries.
        problem = f"needs {module}, which does not load: {error}"
    raise ImportError(printable(f"{purpose} {problem}"))


def printable(value: object) -> str:
    """Return text in which escapes stand for all that could control a terminal or hide a name."""

    def is_plain(c: str) -> bool:  # Some scripts need other spaces, and the two joiners.
        return c.isprintable() or unicodedata.category(c) == "Zs" or c in "\u200c\u200d"

    text = str(value)
    return (
        text if text.isprintable() else "".join(c if is_plain(c) else ascii(c)[1:-1] for c in text)
    )


def quote(text: str) -> str:
    """Show a piece of a file in a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def require_bytes(what: str, needed: int, start: int, size: int) -> None:
    """Refuse a claim of `needed` bytes from offset `start` that a file of `size` cannot meet."""
    if start + needed > size:
        raise ReadError(
            f"truncated at byte {size}: {what} should take {needed} bytes from byte {start}"
        )
