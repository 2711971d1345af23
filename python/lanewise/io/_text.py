"""Tables of text, as people, spreadsheets and scanners save them."""

import re
from collections.abc import Iterator

import numpy as np

from lanewise.io._lines import Lines, plain
from lanewise.io._poses import refuse_poses
from lanewise.io._rows import Table, is_row, read_rows
from lanewise.io._source import MAX_LINE_LENGTH, Batch, FormatError, NotACloudError, Source
from lanewise.io._text_layout import COUNT_LINE, Layout, find_layout, is_data
from lanewise.io.fields import CHANNELS, XYZ, XYZI, Array, normal_sets
from lanewise.io.messages import quote

_HEAD_ROWS = 1000
_RGB, _NORMAL = CHANNELS[:3], ("nx", "ny", "nz")
_PTS_NAMES = {6: (*XYZ, *_RGB), 7: (*XYZI, *_RGB), 10: (*XYZI, *_RGB, *_NORMAL)}
_SPLIT_DECIMALS = re.compile(r"\s*-?\d+,\d+,\s*-?\d+,\d+,\s*-?\d+,\d+(,\s*-?\d+)*\s*")
_BY_POSITION = (
    "give the positions of x, y and z from 0, and then of any others, in fields (--fields)"
)


def read_text(source: Source) -> Iterator[Batch]:
    lines, is_pts = Lines(source), source.facts.format == "pts"
    # Data sets keep notes, times and calibrations in .txt files. Any other file should be a cloud.
    no_table = NotACloudError if source.facts.format == "txt" else FormatError
    layout = find_layout(head := _head(lines), source.warn, no_table)
    first_row, width = layout.first_row, layout.width
    if layout.names is not None:
        try:
            chosen = source.choose(layout.names)
        except FormatError as error:
            if not source.options.fields:
                refuse_poses(_sample(head, layout)[0])
            raise FormatError(f"the header on line {layout.header_line + 1} {error}") from None
    else:
        if not source.options.fields:
            _check_bare_table(head, layout, no_table)
        # Among six or more columns, the fourth is as often a colour as an intensity.
        unknown = (*XYZ, *(f"column{i}" for i in range(3, width))) if width > 5 else ()
        names = _PTS_NAMES.get(width, unknown) if is_pts else unknown
        if is_pts and width == 6 and (_sample(head, layout)[0][:, 3:] < 0).any():
            names = unknown  # No colour is negative. Some programs put a normal there.
        chosen = source.choose_bare(width, names, keep_all=False)
    if is_pts and layout.names is None:
        source.facts.limits["intensity"] = (-2048, 2047)
    counts = {} if layout.stated_count is None else {0: layout.stated_count}

    def skip(line: str) -> bool:
        """Joined files repeat their header, and each scan of a PTS file states its count."""
        if counts and (count := COUNT_LINE.fullmatch(line)):
            counts[lines.number] = int(count[1])
            return True
        return layout.header_line >= 0 and plain(line) == plain(head[layout.header_line])

    lines.rewind(first_row + 1)
    table, total = Table(width, chosen, None, layout.separator, layout.names, (), skip), 0
    floats = {*XYZ, *(n for names in normal_sets(source.names) if names[1:] for n in names)}
    declared = [None if source.typed and n not in floats else np.dtype(float) for n in source.names]
    for batch in read_rows(lines, table, source.names, declared):
        total += len(batch[0] if isinstance(batch, list) else batch)
        yield batch
    if counts and (promised := sum(counts.values())) != total:
        stated = f"counts from line {first_row} on promise"
        stated = stated if len(counts) > 1 else f"line above line {first_row + 1} promises"
        raise FormatError(f"the {stated} {promised} points, and there are {total}")
    if layout.names is None and not source.options.fields and not counts:
        _check_size(head, layout, total)


def _head(lines: Lines) -> list[str]:
    """Return enough of the first lines to show the layout."""
    head, rows, room = [], 0, max(MAX_LINE_LENGTH, lines.longest)
    for _, text in lines:
        head.append(text)
        rows, room = rows + (is_row(text) and (rows > 0 or is_data(text))), room - len(text) - 1
        if rows == _HEAD_ROWS or room < 0:
            if not rows:
                raise FormatError(
                    f"holds no rows in its first {len(head)} lines; if they are all titles, "
                    "raise max_line_length (--max-line-length) above their total length"
                )
            break
    return head


def _sample(head: list[str], layout: Layout) -> tuple[Array, list[bool]]:
    """Return the first rows with NaN for words, and which columns have a decimal mark."""
    text, width = plain("\n".join(head[layout.first_row :])).encode(), layout.width
    parser = Table(width, range(width), None, layout.separator).parser("a" * width)
    values = np.empty((min(_HEAD_ROWS, len(text) // max(1, width) + 1), width))
    rows = parser.parse(text, 0, values, np.empty(values.shape, np.uint64))[1]
    return values[:rows], [column.pointed for column in parser.columns]


def _check_bare_table(head: list[str], layout: Layout, no_table: type[FormatError]) -> None:
    """Refuse a table without names if there are signs that it does not begin with x, y and z."""
    row = f"line {layout.first_row + 1}: {quote(head[layout.first_row])}"
    values, pointed = _sample(head, layout)
    if layout.width < 3:
        raise no_table(f"{row} has too few values for x, y and z")
    if re.match(r"\s*[A-Za-z]\w*:\s", head[layout.first_row]):
        raise no_table(f"{row} looks like a setting or a calibration, not like a point")
    refuse_poses(values)
    rows = filter(is_row, head[layout.first_row :])
    if all(map(_SPLIT_DECIMALS.fullmatch, rows)) and not (values[:, 1] < 0).any():
        raise FormatError(
            f"{row} is ambiguous: whole numbers, or decimal commas between commas? Add a header, "
            "or give fields=[0, 1, 2] (--fields 0,1,2) for whole numbers"
        )
    if (index := layout.unread_header) is not None:
        raise FormatError(
            f"line {index + 1}: {quote(head[index])} may be a header, but does not name each of "
            f"the {layout.width} columns; correct it, or {_BY_POSITION}"
        )
    if layout.width > 3 and len(values) and (kind := _first_column(values, pointed[0])):
        raise FormatError(f"the first column {kind}, so it may not be x; {_BY_POSITION}")


def _first_column(values: Array, pointed: bool) -> str:
    """Return what the first column looks like, if that is not a coordinate."""
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e300, 1e300)
    whole, steps = np.asarray((values % 1 == 0).all(axis=0)), np.diff(values[:, :4], axis=0)
    by_one = len(values) > 1 and (steps[:, 0] == 1).all() and not whole[1:4].any()
    if whole[0] and (by_one or (len(values) >= 8 and abs(np.sign(steps[:, 0]).mean()) == 1)):
        return "counts up like a point number"
    # Whole numbers that come before coordinates are labels, colours, or rows of an image.
    decimals = not whole[1:3].any() or (~whole[1:-2] & ~whole[2:-1] & ~whole[3:]).any()
    labels = len(values) >= 3 and whole[0] and decimals and (not pointed or steps[:, 0].any())
    # A cloud may be sorted by x, but then its fourth column is usually an intensity.
    fourth_is_z = not whole[3] and not ((values[:, 3] >= 0) & (values[:, 3] <= 1)).all()
    ordered = np.asarray((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))
    clock = len(values) >= 16 and ordered[0] and not ordered[1:].all() and not whole[1:3].any()
    unit_normals = values.shape[1] > 5 and np.allclose(np.hypot.reduce(values[:, 3:6], 1), 1, 0.01)
    clock = clock and steps[:, 0].any() and fourth_is_z and not unit_normals
    epoch = values[:, 0].min() > 1e8 > np.abs(values[:, 1:3]).max()
    return "looks like a number or a time" if labels or clock or epoch else ""


def _check_size(head: list[str], layout: Layout, total: int) -> None:
    """Refuse a table without names whose rows are not one point each."""
    if layout.width >= min(8 + total, 100):
        raise FormatError(
            f"has {total} rows of {layout.width} values, which looks like many points in each row. "
            f"If each row is one point, {_BY_POSITION}"
        )
    first = re.findall(r"[^\s,;|]+", head[layout.first_row])
    counts = [int(word) for word in first[:2] if word.isdecimal() and len(word) < 20]
    if len(counts) == 2 and total - 1 in (counts[0], sum(counts)) and total > 2:
        values = _sample(head, layout)[0][:, :3]
        if (values[1:2] % 1).any() and not (values[:1] % 1).any():
            raise FormatError(
                f"line {layout.first_row + 1}: {quote(head[layout.first_row])} looks like the "
                "counts of a mesh or a matrix; remove it, or add a header if it is a point"
            )
