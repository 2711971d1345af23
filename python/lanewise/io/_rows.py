"""Turning lines of text into fields, with the parser of `src/io/table.h`."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise.io._cloud import float_type, integer_type, joined
from lanewise.io._lines import Lines, plain
from lanewise.io._source import Batch, FormatError
from lanewise.io.fields import XYZ, Array, colour_sets, key, named_meaning
from lanewise.io.messages import quote

MISSING = ["", "na", "n/a", "#n/a", "null", "none"]
# A spreadsheet may split a text at any separator, and then run a part that begins like a formula.
# An apostrophe in front marks that part as text.
FORMULA = r"""["']*[-=+@\uff0b\uff0d\uff1d\uff20]"""
NAME_START, WORD_START = r"(?<![^,;|\s])", r"(?<![^,;|\t])"

_BATCH_VALUES = 1 << 15
_READ_ONCE_BYTES = 1 << 24  # A smaller file is held whole, so that it is mostly parsed only once.
_SUMMARY = r"(?i)((grand |sub)?totals?|sum|mean|average):?"
_THOUSANDS = r"[-+]?\d{1,3}([\s,.']\d{3})+([.,]\d+)?|[-+]?\d+[.,]\d+"
_Parsed = tuple[Array, Array, list[str]]  # the cells as floats and as integers, and the words


def split_cells(line: str, separator: str) -> list[str]:
    """Return a line's cells without quotes or padding. A space stands for any white space."""
    return _core.split_cells(plain(line), separator)


def is_row(line: str) -> bool:
    """Whether a line is neither a comment nor empty."""
    return _core.is_row(plain(line))


def unguarded(cell: str, start: str) -> str:
    """Undo CSV's doubling of quotes, and the apostrophe that keeps a text from being a formula."""
    cell = cell.replace('""', '"')
    return re.sub(rf"{start}'(?=\s*{FORMULA})", "", cell) if "'" in cell else cell


def comma_hint(separator: str, too_many: bool) -> str:
    hint = "; if the numbers contain commas, separate the columns with semicolons"
    return hint if separator == "," and too_many else ""


class Table(NamedTuple):
    width: int  # Rows are only counted if this is 0.
    chosen: Sequence[int] = ()
    rows: int | None = None  # as a header gives them; by default, all that are left
    separator: str = " "
    names: Sequence[str] | None = None
    lists: Sequence[bool] = ()  # Which properties of a PLY element are lists.
    skip: Callable[[str], bool] = lambda _: False  # It is asked about each line that is not a row.

    def parser(self, kinds: str = "") -> _core.TableParser:
        chosen, lists = list(self.chosen), list(self.lists)
        return _core.TableParser(self.separator, self.width, chosen, kinds, lists, MISSING)


def read_rows(
    lines: Lines, table: Table, names: Sequence[str], declared: Sequence[np.dtype[Any] | None]
) -> Iterator[Batch]:
    """Yield the chosen columns, each in its declared dtype if that holds its values.

    The dtypes are known only at the end of the table. So a large one that is wanted in chunks is
    parsed twice, and any other is parsed again if the dtypes that its start suggested were wrong.
    """
    source, start = lines.source, lines.number
    channels = {name for group in colour_sets(names) if group[1:] for name in group}
    kinds = "".join(_kind(n, d, n in channels) for n, d in zip(names, declared, strict=True))
    parser = table.parser(kinds)
    if set(kinds) == {"f"}:
        yield from (floats for floats, _, _ in parse(lines, table, parser))
        return _warn_of_gaps(lines, parser)
    streamed = source.chunk_points is not None and source.size > _READ_ONCE_BYTES
    # Comparing a dtype with None would compare it with float64.
    probed = 2 * any(dtype is None for dtype in declared)
    deque(islice(parse(lines, table, parser), None if streamed else probed), maxlen=0)
    for is_sure in (streamed, True):
        dtypes, columns = _dtypes(parser, kinds, names, declared), parser.columns
        for name, dtype, column in zip(names, dtypes, columns, strict=True):
            if column.gaps and source.typed and not dtype.hasobject:
                source.allow_gaps(name, dtype)
        # A word in a column of numbers is a fault, which the letter "n" lets the parser report.
        each = zip(kinds, dtypes, columns, strict=True)
        kinds = "".join("w" if d.hasobject else "n" if c.word else k for k, d, c in each)
        lines.rewind(start, table.separator if "w" in kinds else " ")
        gaps, parser = [column.gaps for column in columns], table.parser(kinds)
        batches = (_cast(lines, names, dtypes, *part) for part in parse(lines, table, parser))
        if streamed:
            yield from batches
            break
        whole = joined(batches)
        same = dtypes == _dtypes(parser, kinds, names, declared)
        if is_sure or (same and not (source.typed and gaps != [c.gaps for c in parser.columns])):
            yield whole if source.typed or whole[1:] else whole[0]
            break
    _warn_of_gaps(lines, parser)


def _kind(name: str, declared: np.dtype[Any] | None, is_channel: bool) -> str:
    """Return the parser's letter for a column."""
    if declared is None:
        return "n" if is_channel or named_meaning(name) not in ("class", "other") else "a"
    if declared.kind != "f" or (declared.itemsize == 4 and key(name) in ("rgb", "rgba")):
        return "n"
    return "f" if declared.itemsize == 8 else "s"


def _dtypes(
    parser: Any, kinds: str, names: Sequence[str], declared: Sequence[np.dtype[Any] | None]
) -> list[np.dtype[Any]]:
    """Return the dtypes that hold all that a parser has met."""
    columns = parser.columns
    far = any(column.rounded for column, name in zip(columns, names, strict=True) if name in XYZ)

    def code(column: Any, kind: str, name: str, dtype: np.dtype[Any] | None) -> Any:
        if kind in "fs":
            return "f8" if column.rounded or (far and name in XYZ) else dtype
        # A number with thousands separators is no word, but a fault.
        if kind == "w" or (kind == "a" and column.word):
            return "f8" if re.fullmatch(_THOUSANDS, column.word) else object
        packed = key(name) in ("rgb", "rgba") and (dtype is None or dtype.itemsize == 4)
        # PCL prints a colour's bits as a float or as an integer, whichever type it declares.
        if packed and (column.fractions or (dtype == "f4" and column.high < 0xFF000000)):
            return "f4"
        small = max(-column.low, column.high) <= 2**53
        fractions = column.pointed if dtype is None and small else column.fractions
        # Viewers expect colours to be bytes, unless they need 16 bits.
        channel = kind == "n" and named_meaning(name) != "intensity"
        first = ["u1", "u2"] * channel if dtype is None else [dtype] * (dtype.kind != "f")
        exact = integer_type(column.low, column.high, column.gaps, fractions, *first, "i4", "u4")
        return "f8" if column.word else exact or (object if kind == "a" else "f8")

    dtypes = list(map(np.dtype, map(code, columns, kinds, names, declared)))
    # Beside channels that run from 0 to 1, one may happen to hold only whole numbers.
    found = dict(zip(names, dtypes, strict=True))
    floats = {n for s in colour_sets(names) if any(found[n] == "f8" for n in s[:3]) for n in s[:3]}
    each = zip(names, dtypes, declared, strict=True)
    return [np.dtype("f8") if n in floats and given is None else d for n, d, given in each]


def _cast(
    lines: Lines,
    names: Sequence[str],
    dtypes: list[np.dtype[Any]],
    floats: Array,
    exact: Array,
    words: list[str],
) -> list[Array]:
    source, places = lines.source, [i for i, dtype in enumerate(dtypes) if dtype.hasobject]
    if not source.typed and len({float_type([dtype]) for dtype in set(dtypes)}) == 1:
        return [floats.astype(float_type(dtypes[:1]))]
    fields = []
    for i, (name, dtype) in enumerate(zip(names, dtypes, strict=True)):
        if dtype.hasobject:
            cells = words[places.index(i) :: len(places)]
            lines.check_words(name, "".join(cells))
            fields.append(np.array([unguarded(cell, WORD_START) for cell in cells], object))
        elif dtype.kind == "f" or not source.typed:
            fields.append(floats[:, i].astype(float_type([dtype])))
        else:
            gaps = np.isnan(floats[:, i]) & (name in source.facts.no_data)
            fields.append(source.with_gaps(name, exact[:, i].astype(dtype), gaps))
    return fields


def _warn_of_gaps(lines: Lines, parser: _core.TableParser) -> None:
    if parser.missing:
        place = f"the first on line {parser.first_missing_line}"
        lines.source.warn(f"missing values read as NaN: {parser.missing}, {place}")


def parse(lines: Lines, table: Table, parser: _core.TableParser) -> Iterator[_Parsed]:
    """Yield an empty batch, and then the table's rows."""
    width = len(table.chosen)
    size = 1 + _BATCH_VALUES // (width or 1)
    if lines.source.chunk_points is not None and lines.source.size > _READ_ONCE_BYTES:
        size *= 8
    left = math.inf if table.rows is None else table.rows
    exact = np.empty((size, width), np.uint64)
    yield np.empty((0, width)), exact[:0], []
    while left and lines.fill():
        floats, done, words = np.empty((int(min(left, size)), width)), 0, list[str]()
        while done < len(floats) and lines.fill():
            parser.line, rest = lines.number, slice(done, len(floats))
            lines.at, rows, cells, column, cell, more = parser.parse(
                lines.block, lines.at, floats[rest], exact[rest]
            )
            lines.number, done, words = parser.line, done + rows, words + more
            if cells >= 0 and table.skip(lines.next_row()):
                lines.skip()
            elif cells >= 0:
                raise _fault(lines, table, parser.mark, cells, column, cell)
        left -= done
        yield floats[:done], exact[:done], words
    if table.rows and left:
        raise FormatError(
            f"truncated at line {lines.number - 1}: the header promises {table.rows} rows, "
            f"and there are {table.rows - left}"
        )
    _check_last_row(lines, table, parser)
    if parser.unsettled_line:
        raise FormatError(
            f"line {parser.unsettled_line}: {quote(parser.unsettled_cell)} is ambiguous: the comma "
            "may mark decimals or thousands. Save the file with decimal points and no thousands "
            "separators"
        )


def _check_last_row(lines: Lines, table: Table, parser: _core.TableParser) -> None:
    row = f"line {parser.last_line}: {quote(parser.last_row)}"
    if any(re.fullmatch(_SUMMARY, cell) for cell in split_cells(parser.last_row, table.separator)):
        raise FormatError(f"{row} is a summary, not a point; remove it")
    # A file that was cut ends in fewer decimals than the rows above all have, and in no line end.
    if lines.at < len(lines.block) or lines.block.endswith(b"\n"):
        return
    *usual, own = (row[-40:].rpartition(b".")[2] for row in lines.block.rsplit(b"\n", 20)[-20:])
    lengths = set(map(len, usual))
    if len(usual) == 19 and len(lengths) == 1 and own.isdigit() and len(own) < min(lengths):
        raise FormatError(f"{row} is truncated inside its last number; if not, add a line end")


def _fault(lines: Lines, table: Table, mark: str, cells: int, column: int, cell: str) -> Exception:
    row, place = quote(lines.next_row()), f"line {lines.number}"
    if column >= 0 and table.rows is None:
        place += f", column {quote(table.names[column]) if table.names else column}"
    if column < 0 and any(table.lists):
        problem = f"{row} does not have the header's values and lists"
    elif column < 0 and table.rows is not None:
        problem = f"{cells} values where the header gives {table.width}"
    elif column < 0:
        hint = comma_hint(table.separator, cells > table.width)
        problem = f"{row} has {cells} values, not {table.width}{hint}"
    elif "\ufffd" in cell or not (cell.isascii() or lines.encoding.startswith("utf")):
        problem = (
            f"{quote(cell)} is not a number in {lines.encoding}, the encoding that the file's "
            "start suggests; if it should be one, save the file as UTF-8 with a byte order mark"
        )
    elif _core.to_number(re.sub(r"[\s,.']", "", cell)) is None:
        problem = f"{quote(cell)} is not a number"
    else:
        problem = (
            f"{quote(cell)} is not a plain number with a decimal "
            f"{'comma' if mark == ',' else 'point'}; save the file with one decimal mark and no "
            "thousands separators"
        )
    return FormatError(f"{place}: {problem}")


def require_end(lines: Lines) -> None:
    """Refuse rows beyond those that the header gives. Other text, such as a note, may follow."""
    while row := lines.next_row():
        if re.match(r"\W*(\d|nan|inf)", row, re.IGNORECASE):
            raise FormatError(f"line {lines.number}: the data goes on after the header's last row")
        lines.skip()
