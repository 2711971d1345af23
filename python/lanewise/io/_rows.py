"""Turning lines of text into numbers: NumPy's parser first, then one line at a time."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.io._request import Array, ReadError, quote

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_WINDOWS_NAN = re.compile(r"[-+]?(nan\(\w*\)|1\.#(qnan|ind)0*)", re.IGNORECASE)


def to_number(cell: str) -> float | None:
    """The value of a cell with a decimal point, or None."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(cell):
        try:
            return float(cell)
        except ValueError:  # letters that match only under Unicode's case rules
            return None
    return np.nan if _WINDOWS_NAN.fullmatch(cell) else None


def split_lines(text: str) -> list[str]:
    """Split at any kind of line end, but not at the other characters that `splitlines` takes."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def split_cells(line: str, separator: str | None) -> list[str]:
    """The cells of a line without quotes or padding. None separates at runs of white space."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    if separator is None:
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def parse_clean(
    lines: Sequence[str], separator: str | None, width: int, chosen: Sequence[int]
) -> Array | None:
    """The chosen columns as float64, or None unless all rows have `width` cells and parse."""
    if not lines:
        return np.empty((0, len(chosen)))
    if len(split_cells(lines[0], separator)) != width:
        return None
    # Unlike `usecols`, a field for every column makes NumPy check the length of each row.
    wanted = set(chosen)
    record = np.dtype([(f"f{i}", "f8" if i in wanted else "U1") for i in range(width)])
    try:
        table = np.loadtxt(lines, record, None, separator, quotechar='"', ndmin=1)
    except ValueError:
        return None
    if len(table) != len(lines):  # an open quote swallowed some
        return None
    return np.stack([table[f"f{i}"] for i in chosen], axis=1)


@dataclass
class Body:
    """The ASCII data of a PCD or PLY file."""

    lines: list[str]  # all of them, for line numbers
    rows: list[str]  # those that are not blank
    first_line: int

    @classmethod
    def of(cls, data: bytes, first_line: int) -> Body:
        lines = split_lines(data.rstrip(b"\0\x1a \t\r\n").decode("latin-1"))
        return cls(lines, list(filter(str.strip, lines)), first_line)

    def error(self, row: int, problem: str) -> ReadError:
        numbers: Iterator[int] = (n for n, s in enumerate(self.lines, self.first_line) if s.strip())
        return ReadError(f"line {list(numbers)[row]}: {problem}")

    def require(self, count: int, what: str) -> None:
        """Refuse a body with fewer or more rows than the header's `count`."""
        if len(self.rows) < count:
            raise ReadError(
                f"truncated at line {self.first_line + len(self.lines) - 1}: the header promises "
                f"{count} {what}, and there are {len(self.rows)}"
            )
        if len(self.rows) > count and to_number(self.rows[count].split()[0]) is not None:
            raise self.error(count, f"the data goes on after the header's {count} {what}")

    def parse(self, start: int, count: int, width: int, chosen: Sequence[int]) -> Array:
        """The chosen columns of `count` rows from `start`, as float64."""
        rows = self.rows[start : start + count]
        if (table := parse_clean(rows, None, width, chosen)) is not None:
            return table
        values = []
        for row, line in enumerate(rows, start):
            cells = line.split()
            if len(cells) != width:
                raise self.error(row, f"{len(cells)} values where the header gives {width}")
            for column in chosen:
                if (value := to_number(cells[column])) is None:
                    raise self.error(row, f"{quote(cells[column])} is not a number")
                values.append(value)
        return np.array(values).reshape(count, len(chosen))


def as_declared(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Parsed values in the float type that the binary form of their field would give."""
    return values.astype(dtype if dtype.kind == "f" else np.promote_types(dtype, np.float32))
