"""CSV, TSV, XYZ and TXT files, as people and spreadsheets save them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from lanewise.io._fields import choose, choose_unnamed
from lanewise.io._request import Array, ReadError, Request, quote
from lanewise.io._rows import parse_clean, split_cells, split_lines, to_number
from lanewise.io._text_layout import (
    MISSING,
    Layout,
    comma_hint,
    default_columns,
    find_layout,
    is_row,
)

_BOMS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # a thousand and more, or three decimals?
_SPLIT_DECIMALS = re.compile(r"\s*-?\d+,\d+,\s*-?\d+,\d+,\s*-?\d+,\d+(,\s*-?\d+)*\s*")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
# Points become a character that no number has, so that a stray one is not taken for the mark.
_FROM_DECIMAL_COMMA = str.maketrans(",.", ".?")


def read_text(path: Path, request: Request) -> Array:
    lines = split_lines(_decode(path.read_bytes()))
    layout = find_layout(lines)
    rows = list(filter(is_row, islice(lines, layout.first_row, None)))
    chosen = _choose_columns(layout, rows, request)

    separator = layout.separator
    if rows and any(map(_SUMMARY.fullmatch, split_cells(rows[-1], separator))):
        number = len(lines) - lines[::-1].index(rows[-1])
        raise ReadError(f"line {number}: {quote(rows[-1])} is a summary, not a point; remove it")
    if separator and rows and len(split_cells(rows[0], separator)) == layout.width + 1:
        rows = [row.removesuffix(separator) for row in rows]
    points = parse_clean(rows, separator, layout.width, chosen)
    if points is None:
        comma = _has_decimal_commas(lines, layout, chosen)
        if comma and separator != ",":
            rows = "\n".join(rows).translate(_FROM_DECIMAL_COMMA).split("\n")
            points = parse_clean(rows, separator, layout.width, chosen)
        if points is None:
            points = _parse_carefully(lines, layout, chosen, comma, request)

    if layout.stated_count not in (None, len(points)):
        raise ReadError(
            f"the line above line {layout.first_row + 1} promises {layout.stated_count} points, "
            f"and there are {len(points)}"
        )
    unlabelled = layout.names is None and request.fields is None and layout.width > 3
    if unlabelled and len(points) >= 8 and (np.diff(points[:, 0]) == 1).all():
        request.doubts.append(
            "the first column was read as x, but it counts up like a point number; "
            "if it is one, give fields=[1, 2, 3] (--fields 1,2,3)"
        )
    if unlabelled and 3 <= len(points) <= 8 and layout.width > 100:
        request.doubts.append(
            f"has {len(points)} rows of {layout.width} values, which looks like a point in each "
            "column; each row was read as one point"
        )
    if layout.numbered:
        request.doubts.append(
            f"line {layout.first_row} was read as the columns' numbers, not as a point; "
            "if it is one, add a header"
        )
    return points


def _decode(data: bytes) -> str:
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), "utf-8")
    if encoding == "utf-8" and data[:4].count(0) == 2:  # UTF-16 without its mark
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise ReadError(f"byte {error.start}: truncated or damaged {encoding} text") from None
        # Some legacy code page: they all agree on digits and separators.
        text = data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise ReadError(f"line {line}: a zero byte; the file is damaged or is not text")
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _choose_columns(layout: Layout, rows: list[str], request: Request) -> list[int]:
    if layout.names is not None:
        try:
            return choose(layout.names, request.fields)
        except ReadError as error:
            raise ReadError(f"the header on line {(layout.header_line or 0) + 1} {error}") from None
    if request.fields is not None:
        return choose_unnamed(layout.width, request.fields)
    place = f"line {layout.first_row + 1}"
    if layout.width < 3:
        raise ReadError(f"{place}: {quote(rows[0])} has too few values for x, y and z")
    if layout.separator == "," and all(map(_SPLIT_DECIMALS.fullmatch, rows)):
        raise ReadError(
            f"{place}: {quote(rows[0])} is ambiguous: whole numbers, or decimal commas between "
            "commas? Add a header, or give fields=[0, 1, 2] (--fields 0,1,2) for whole numbers"
        )
    return default_columns(layout.width)


def _cells(lines: list[str], layout: Layout, chosen: list[int]) -> Iterator[tuple[int, int, str]]:
    """The line number, column and text of each chosen cell."""
    header = None if layout.header_line is None else lines[layout.header_line]
    for number, line in enumerate(islice(lines, layout.first_row, None), layout.first_row + 1):
        if not is_row(line) or line == header:  # joined files repeat their header
            continue
        cells = split_cells(line, layout.separator)
        if len(cells) < layout.width or any(cells[layout.width :]):
            raise ReadError(
                f"line {number}: {quote(line)} has {len(cells)} values, not {layout.width}"
                + comma_hint(layout.separator, len(cells) > layout.width)
            )
        for column in chosen:
            yield number, column, cells[column]


def _has_decimal_commas(lines: list[str], layout: Layout, chosen: list[int]) -> bool:
    """Decide on the file's decimal mark, from the first number that settles it."""
    unsettled = None
    for number, _, cell in _cells(lines, layout, chosen):
        if "." in cell:
            return cell.rfind(",") > cell.rfind(".")
        if "," in cell:
            # Spreadsheets write semicolons exactly where the comma is the decimal mark.
            if layout.separator == ";" or not _GROUPED.fullmatch(cell):
                return True
            unsettled = unsettled or (number, cell)
    if unsettled:
        raise ReadError(
            f"line {unsettled[0]}: {quote(unsettled[1])} is ambiguous: the comma may mark decimals "
            "or thousands. Save the file with decimal points and no thousands separators"
        )
    return False


def _parse_carefully(
    lines: list[str], layout: Layout, chosen: list[int], comma: bool, request: Request
) -> Array:
    values = []
    missing, first_missing = 0, 0
    for number, column, cell in _cells(lines, layout, chosen):
        value = to_number(cell.translate(_FROM_DECIMAL_COMMA) if comma else cell)
        if value is None:
            if cell.lower() not in MISSING:
                name = quote(layout.names[column]) if layout.names else column
                raise ReadError(f"line {number}, column {name}: {_complaint(cell, comma)}")
            missing, first_missing, value = missing + 1, first_missing or number, np.nan
        values.append(value)
    if missing:
        request.doubts.append(
            f"missing values read as NaN: {missing}, the first on line {first_missing}"
        )
    return np.array(values, np.float64).reshape(-1, len(chosen))


def _complaint(cell: str, comma: bool) -> str:
    if to_number(re.sub(r"[\s,.']", "", cell)) is None:
        return f"{quote(cell)} is not a number"
    return (
        f"{quote(cell)} is not a plain number with a decimal {'comma' if comma else 'point'}; "
        "save the file with one decimal mark and no thousands separators"
    )
