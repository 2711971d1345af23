"""What the caller asks of a reader, and how a reader answers back."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class ReadError(ValueError):
    """A file cannot be read as it stands. `_formats.read` puts the file's name in front."""


@dataclass
class Request:
    """The options of one read. Readers add what they find doubtful to `doubts`."""

    fields: tuple[str | int, ...] | None = None
    columns: int | None = None
    dtype: np.dtype[Any] | None = None
    likely_columns: int | None = None  # what a preset suggests for a raw file
    doubts: list[str] = field(default_factory=list)

    @classmethod
    def checked(
        cls, fields: Sequence[str | int] | None, columns: int | None, dtype: DTypeLike | None
    ) -> Request:
        """Build a request from a user's arguments, refusing those that fit no file."""
        request = cls()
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
            try:
                request.dtype = np.dtype(dtype)
            except (TypeError, SyntaxError):
                raise ValueError(f"dtype must be a type such as float32, got {dtype!r}") from None
            if request.dtype.kind not in "fiu" or request.dtype.itemsize > 8:
                raise ValueError(f"dtype must be a float or integer type, got {request.dtype}")
        return request


def _integer(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, got {value!r}") from None


def quote(text: str) -> str:
    """Show a piece of a file in a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def require_bytes(what: str, needed: int, start: int, size: int) -> None:
    """Refuse a claim of `needed` bytes from offset `start` that a file of `size` cannot meet."""
    if start + needed > size:
        raise ReadError(
            f"truncated at byte {size}: {what} should take {needed} bytes from byte {start}"
        )
