"""Turning lines of text into numbers, with the parser of `src/io/table.h`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise.io._fields import float_type
from lanewise.io._lines import Lines, plain
from lanewise.io._request import Array, ReadError, quote

MISSING = ["", "na", "n/a", "#n/a", "null", "none"]
_BATCH_VALUES = 1 << 15
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


def split_cells(line: str, separator: str) -> list[str]:
    """Return a line's cells without quotes or padding. A space stands for any white space."""
    return _core.split_cells(plain(line), separator)


def is_row(line: str) -> bool:
    """Whether a line is neither a comment nor empty."""
    return _core.is_row(plain(line))


def comma_hint(separator: str, too_many: bool) -> str:
    hint = "; if the numbers contain commas, separate the columns with semicolons"
    return hint if separator == "," and too_many else ""


class Table(NamedTuple):
    width: int  # Rows are only counted if this is 0.
    chosen: Sequence[int] = ()
    separator: str = " "
    names: Sequence[str] | None = None
    lists: Sequence[bool] = ()  # Which properties of a PLY element are lists.


def batches(
    lines: Lines, table: Table, count: int | None = None, skip: Callable[[str], bool] | None = None
) -> Iterator[Array]:
    """Yield the chosen columns as float64, for a header's `count` rows or for all the rest.

    `skip` is asked about each line that is not a row of the table.
    """
    width, chosen, separator, names, lists = table
    parser = _core.TableParser(separator, width, list(chosen), list(lists), MISSING)
    left = math.inf if count is None else count
    yield np.empty((0, len(chosen)))
    while left and lines.fill():
        batch = np.empty((int(min(left, 1 + _BATCH_VALUES // (len(chosen) or 1))), len(chosen)))
        parser.line = lines.number
        lines.at, rows, cells, column, cell = parser.parse(lines.block, lines.at, batch)
        lines.number, left = parser.line, left - rows
        yield batch[:rows]
        if cells < 0:
            continue
        row, place = lines.next_row(), f"line {lines.number}"
        if skip and skip(row):
            lines.skip()
        elif column >= 0:
            if count is None:
                place += f", column {quote(names[column]) if names else column}"
            raise ReadError(f"{place}: {_complaint(cell, parser.mark, lines.encoding)}")
        elif any(lists):
            raise ReadError(f"{place}: {quote(row)} does not have the header's values and lists")
        elif count is not None:
            raise ReadError(f"{place}: {cells} values where the header gives {width}")
        else:
            hint = comma_hint(separator, cells > width)
            raise ReadError(f"{place}: {quote(row)} has {cells} values, not {width}{hint}")
    if count and left:
        raise ReadError(
            f"truncated at line {lines.number - 1}: the header promises {count} rows, "
            f"and there are {count - left}"
        )
    if any(map(_SUMMARY.fullmatch, split_cells(parser.last_row, separator))):
        row = f"line {parser.last_line}: {quote(parser.last_row)}"
        raise ReadError(f"{row} is a summary, not a point; remove it")
    if parser.unsettled_line:
        raise ReadError(
            f"line {parser.unsettled_line}: {quote(parser.unsettled_cell)} is ambiguous: the comma "
            "may mark decimals or thousands. Save the file with decimal points and no thousands "
            "separators"
        )
    if parser.missing:
        lines.request.doubts.append(
            f"missing values read as NaN: {parser.missing}, "
            f"the first on line {parser.first_missing_line}"
        )


def _complaint(cell: str, mark: str, encoding: str) -> str:
    if "\ufffd" in cell or not (cell.isascii() or encoding.startswith("utf")):
        return (
            f"{quote(cell)} is not a number in {encoding}, the encoding that the file's start "
            "suggests; if it should be one, save the file as UTF-8 with a byte order mark"
        )
    if _core.to_number(re.sub(r"[\s,.']", "", cell)) is None:
        return f"{quote(cell)} is not a number"
    return (
        f"{quote(cell)} is not a plain number with a decimal {'comma' if mark == ',' else 'point'};"
        " save the file with one decimal mark and no thousands separators"
    )


def read_declared(
    lines: Lines, table: Table, count: int, dtypes: list[np.dtype[Any]]
) -> Iterator[Array]:
    """Yield `count` rows, with the values that the binary form of their types would give."""
    rounded: list[str] = []

    def convert(batch: Array) -> Array:
        points = batch.astype(float_type(dtypes))
        for column, dtype in enumerate(dtypes if len(batch) else []):
            exact = batch[:, column]
            points[:, column] = stored = exact.astype(float_type([dtype]))
            worst = np.fmax(np.abs(stored - exact), 0).argmax()
            text, value = float(exact[worst]), float(stored[worst])
            # Text that is only a short print of the stored value has lost nothing.
            if abs(text - value) > 1e-3 and all(float(f"{value:.{n}g}") != text for n in range(10)):
                rounded.append(f"{dtype.name}, which rounds {text} to {value}")
        return points

    yield from map(convert, batches(lines, table, count))
    if rounded:
        lines.request.doubts.append(
            f"the header declares {rounded[0]}; to keep the digits, declare 8-byte floats there"
        )


def as_declared(name: str, values: Array, dtype: np.dtype[Any]) -> Array:
    """Cast a field that `read_declared` gave to its declared type. An integer NaN becomes 0."""
    if dtype.kind == "f":
        return values.astype(dtype)
    values = np.where(np.isnan(values), 0, values)
    stored = values.astype(dtype)
    if (wrong := values[stored != values]).size:
        raise ReadError(
            f"field {quote(name)} holds {wrong[0]:.17g}, which its declared type {dtype.name} "
            "cannot; correct the header, or leave the field out with fields (--fields)"
        )
    return stored


def require_end(lines: Lines) -> None:
    """Refuse rows beyond those that the header gives, and doubt any other text there."""
    if row := lines.next_row():
        if re.match(r"\W*(\d|nan|inf)", row, re.IGNORECASE):
            raise ReadError(f"line {lines.number}: the data goes on after the header's last row")
        lines.request.doubts.append(
            f"line {lines.number}: {quote(row)} and all that follows it was not read"
        )
