"""Finding the table in a text file: its separator, its header and its first row."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from lanewise import _core
from lanewise.io._lines import plain
from lanewise.io._rows import MISSING, NAME_START, comma_hint, is_row, split_cells, unguarded
from lanewise.io._source import FormatError, Warn
from lanewise.io.fields import XYZI, axes, bare_names, find
from lanewise.io.messages import quote

SEPARATORS = (";", "\t", "|", ",", " ")  # A tie goes to the first.
COUNT_LINE = re.compile(r"\s*([0-9]{1,18})[\s,;]*")

_HEADER_SEARCH_LINES = 200
_SAMPLE_ROWS = 50
_HEADER_PREFIX = re.compile(r"^ *(#+|//+|%+) *(\w+: +)?")
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?")
_NO_BREAK_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}[\xa0\u2009\u202f]\d{3}(?!\d)")
_DOTTED_THOUSANDS = re.compile(r"[-+]?\d{1,3}(\.\d{3})+,\d+")
# A value in any notation, such as 1.5m, 1'000 or N47.5, but not a range such as 0-255.
_LIKE_A_VALUE = re.compile(r"(?!\W?0(-|\.\.)\d+\W?$)(\W*\d|.*\d\.\d)")
_SPACE_BEFORE_UNIT = re.compile(r" (?=[(\[])")
_PROSE = re.compile(r"\b(are|is|in|the|by|from|with|for)\b")
_COLUMN_WORD = re.compile(r"(?i)(?<![a-z])([xyz]|id|time\w*|lat|lon|range|intensity)(?![a-z])")


class Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    header_line: int  # positions in the list of lines, from 0; this one is -1 without a header
    first_row: int
    stated_count: int | None  # from a line that holds only the number of points
    unread_header: int | None = None  # a line that may name the columns, but could not be used


def find_layout(lines: list[str], warn: Warn, no_table: type[FormatError]) -> Layout:
    """Raises `no_table` if the lines are some other text."""
    header = _find_header(lines)
    first_row, stated_count = _find_first_row(lines, header)
    sample = list(islice(filter(is_row, islice(lines, first_row, None)), _SAMPLE_ROWS))
    if not sample:
        if header is None:
            kind = no_table if any(lines) else FormatError
            raise kind("holds no rows of three or more numbers, and no header with x, y and z")
        names = _axis_names(lines[header])
        if _count_numbers(names) >= 3:
            raise FormatError(
                f"line {header + 1}: each point needs a line of its own, below the names"
            )
        if any(is_data(line) for line in lines[header + 1 :] if not COUNT_LINE.fullmatch(line)):
            raise FormatError(
                f"every row below line {header + 1} begins like a comment; if they are points, "
                "put their first cells in quotes"
            )
        return Layout(" ", len(names), names, header, first_row, stated_count)

    separator = _find_separator(sample, "" if header is None else lines[header])
    if separator == " " and _NO_BREAK_THOUSANDS.search(sample[0]):
        raise FormatError(
            f"line {first_row + 1}: {quote(sample[0])} has no-break spaces in its numbers; "
            "save the file with no thousands separators"
        )
    rows = [split_cells(line, separator) for line in sample]
    width = Counter(len(_trimmed(cells)) for cells in rows).most_common(1)[0][0]
    if header is not None:
        names = _axis_names(lines[header], separator)
        # Rows may end in empty cells; a row that is really short or long is reported later.
        if any(len(_trimmed(cells)) <= len(names) <= len(cells) for cells in rows):
            _refuse_rows_above(lines, header, separator, len(names))
            return Layout(separator, len(names), names, header, first_row, stated_count)
        if not _is_prose(lines[header], names, width):
            raise FormatError(
                f"line {first_row + 1}: {len(rows[0])} values under the {len(names)} names of line "
                f"{header + 1}{comma_hint(separator, len(rows[0]) > len(names))}"
            )
        _refuse_rows_above(lines, header, separator, width)
    if _numbers_its_columns(rows):
        if not rows[0][0]:  # The rows are numbered too.
            names = ["index", *bare_names(len(rows[0]) - 1)]
            return Layout(separator, len(names), names, first_row, first_row + 1, stated_count)
        warn(
            f"line {first_row + 1} was read as the columns' numbers; if it is a point, add a header"
        )
        return Layout(separator, len(rows[0]), None, -1, first_row + 1, stated_count)
    unread = None
    for index, line in reversed(list(enumerate(lines[:first_row]))):
        cells = _header_cells(line, separator)
        if len(cells) == width and (is_row(line) or any(find(cells, name) for name in XYZI)):
            return Layout(separator, width, cells, index, first_row, stated_count)
        if unread is None and _may_name_columns(line, separator, width):
            unread = index
    return Layout(separator, width, None, -1, first_row, stated_count, unread)


def _numbers_its_columns(rows: list[list[str]]) -> bool:
    """Whether the first row is the header 0,1,2,... that pandas gives a bare array."""
    numbers = rows[0][(has_index := rows[0][0] == "") :]
    # Among whole numbers, that row may just as well be a point.
    decimals = any(re.search(r"\d[.,]\d", cell) for row in rows[1:] for cell in row[:3])
    return (has_index or decimals) and numbers == list(map(str, range(max(3, len(numbers)))))


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _count_numbers(cells: list[str]) -> int:
    return sum(_core.to_number(cell.replace(",", ".")) is not None for cell in cells)


def _header_cells(line: str, separator: str) -> list[str]:
    line = _HEADER_PREFIX.sub("", line)
    if separator == " ":
        line = _SPACE_BEFORE_UNIT.sub("", line)
    return [unguarded(cell, NAME_START) for cell in _trimmed(split_cells(line, separator))]


def _axis_names(line: str, separator: str = ";") -> list[str]:
    """Return a line's cells if it names x, y and z, or else []. `separator` is tried first."""
    for candidate in (separator, *SEPARATORS):
        cells = _header_cells(line, candidate)
        if len(cells) >= 3 and axes(cells):
            return cells
    return []


def _find_header(lines: list[str]) -> int | None:
    """Find the last line above the data that names x, y and z. A comment is the last resort."""
    header = None
    rows = 0
    for index, line in enumerate(lines):
        if re.search("[xXtToO]", line) and _axis_names(line):  # Every spelling of x has one.
            if header is None or is_row(line) or not is_row(lines[header]):
                header = index
        elif is_row(line):
            rows += 1
            if rows > _HEADER_SEARCH_LINES or (header is not None and is_data(line)):
                break
    return header


def is_data(line: str) -> bool:
    """Whether a line is a row, even a damaged one, rather than a title."""
    for separator in SEPARATORS:
        cells = _trimmed(split_cells(line, separator))
        numbers = _count_numbers(cells)
        if numbers >= 3 or (numbers == 2 and (len(cells) == 3 or _count_numbers(cells[:1]))):
            return True
        if len(cells) >= 3 and all(re.fullmatch(r"[-+(]?\d[\d.,' ]*[-)]?", c) for c in cells):
            return True
        if numbers and numbers == sum(cell.lower() not in MISSING for cell in cells):
            return True
    return False


def _find_first_row(lines: list[str], header: int | None) -> tuple[int, int | None]:
    count = None
    for index in range(0 if header is None else header + 1, len(lines)):
        line = lines[index]
        if not is_row(line):
            continue
        if count is None and (match := COUNT_LINE.fullmatch(line)):
            count = int(match[1])
        elif is_data(line) or (header is not None and not _is_units(line)):
            return index, count
    return len(lines), count


def _is_units(line: str) -> bool:
    """Whether a line under the header holds only units or dashes, and no values."""
    cells = [cell for cell in re.split(r'[\s,;|"]+', line) if cell]
    values = sum(
        bool(_count_numbers([cell]) or _LIKE_A_VALUE.match(cell))
        or cell.lower() in MISSING
        or cell[0] == "#"
        for cell in cells
    )
    return values == 0 or (values == 1 and cells.count("m") == 3)


def _find_separator(sample: list[str], header: str) -> str:
    def numbers(separator: str) -> int:
        return sum(_count_numbers(split_cells(line, separator)) for line in sample)

    text = plain("".join(sample))
    found = {separator: numbers(separator) for separator in SEPARATORS if separator in text + " "}
    if not found[separator := max(found, key=found.__getitem__)]:
        # The read will fail, and its message should quote a single cell.
        return max(SEPARATORS, key=lambda candidate: len(split_cells(sample[0], candidate)))
    if separator == " ":
        # Splitting "494 428,61" at its spaces gives the most numbers, but they separate no columns.
        for candidate in (";", "\t", "|"):
            cells = split_cells(sample[0], candidate)
            if len(cells) >= 3 and any(map(_SPACED_THOUSANDS.fullmatch, cells[:3])):
                return candidate
    if separator == ",":
        # The commas in "1.234,5;2.345,6;7,8" also give the most numbers, but separate no columns.
        cells = split_cells(sample[0], ";")
        if len(cells) >= 3 and any(map(_DOTTED_THOUSANDS.fullmatch, cells)):
            return ";"
    if separator == "\t":
        names = _header_cells(header, "\t")
        if all(names) and all(len(split_cells(line, "\t")) == len(names) for line in sample):
            return separator  # Every cell has a name, so the empty ones are missing values.
        # Tabs that only line the columns up leave empty cells, but rows of equal length.
        words = [line.split() for line in sample]
        padded = any("" in _trimmed(split_cells(line, "\t")) for line in sample)
        if padded and len({len(w) for w in words}) == 1 and all(map(_all_numbers, words)):
            return " "
    return separator


def _all_numbers(cells: list[str]) -> bool:
    return _count_numbers(cells) == len(cells)


def _is_prose(line: str, names: list[str], width: int) -> bool:
    """Whether a line only mentions x, y and z, and leaves no doubt that they come first."""
    x, y, z = (found[0] for found in axes(names))
    if (x, y, z) == (0, 1, 2):
        return not is_row(line)
    return x < y < z and width == 3 and len(names) > 4


def _refuse_rows_above(lines: list[str], header: int, separator: str, width: int) -> None:
    for index, line in enumerate(lines[:header]):
        cells = _trimmed(split_cells(line, separator))
        if len(cells) == width and _all_numbers(cells):
            raise FormatError(
                f"line {index + 1}: {quote(line)} looks like a point, but stands above the header "
                f"on line {header + 1}; move it, or start it with #"
            )


def _may_name_columns(line: str, separator: str, width: int) -> bool:
    """Whether a line above a table reads like a list of names, and not like a title."""
    for candidate in SEPARATORS:
        cells = _header_cells(line, candidate)
        if len(cells) < 3 or (_count_numbers(cells) and not _axis_names(line)):
            continue
        if candidate == " " and _PROSE.search(line):
            # A sentence matters only if it tells of an intensity that may lie elsewhere.
            return width > 4 and bool(find(cells, "intensity"))
        if len(cells) == width or candidate == separator != " " or _COLUMN_WORD.search(line):
            return True
    return False
