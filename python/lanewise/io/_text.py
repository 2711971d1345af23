"""Tables of text, as people, spreadsheets and scanners save them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lanewise.io._fields import XYZI, Batch, choose, choose_unnamed, default_names
from lanewise.io._lines import Lines, plain
from lanewise.io._request import MAX_LINE_LENGTH, Array, ReadError, Request, quote
from lanewise.io._rows import MISSING, Table, batches, is_row, split_cells
from lanewise.io._text_layout import (
    COUNT_LINE,
    Layout,
    default_columns,
    find_layout,
    is_data,
    is_label,
)

_HEAD_ROWS = 1000
_PTS_NAMES = (*XYZI, "red", "green", "blue", "nx", "ny", "nz")
_SPLIT_DECIMALS = re.compile(r"\s*-?\d+,\d+,\s*-?\d+,\d+,\s*-?\d+,\d+(,\s*-?\d+)*\s*")


def read_text(path: Path, request: Request) -> Iterator[Batch]:
    with path.open("rb") as file:
        lines = Lines(file, request)
        head = _head(lines)
        layout = find_layout(head, request.doubts)
        pts = path.suffix.lower() == ".pts" and layout.width in (7, 10)
        chosen = _choose_columns(layout, head, request, pts)
        usual = len(chosen)
        if request.every_field and request.fields is None:
            chosen += _other_columns(layout, head, chosen, request.doubts)
        all_names = layout.names or (_PTS_NAMES if pts else _bare_names(layout.width))
        names = [all_names[i] for i in chosen]
        counts = [] if layout.stated_count is None else [layout.stated_count]

        def skip(line: str) -> bool:
            """Joined files repeat their header, and each scan of a PTS file states its count."""
            if counts and (count := COUNT_LINE.fullmatch(line)):
                counts.append(int(count[1]))
                return True
            return layout.header_line is not None and line == plain(head[layout.header_line])

        lines.put_back(head[layout.first_row :])
        table = Table(layout.width, chosen, layout.separator, layout.names)
        total, first_rows, least_y = 0, np.empty((0, usual)), np.inf
        for rows in batches(lines, table, skip=skip):
            if total < _HEAD_ROWS:
                first_rows = np.concatenate([first_rows, rows[: _HEAD_ROWS - total, :usual]])
            if least_y >= 0:
                least_y = rows[:, 1:2].min(initial=least_y)
            total += len(rows)
            yield Batch(names, rows)

    if counts and sum(counts) != total:
        stated = "counts from line {} on promise" if counts[1:] else "line above line {} promises"
        raise ReadError(
            f"the {stated.format(layout.first_row + 1 - bool(counts[1:]))} {sum(counts)} points, "
            f"and there are {total}"
        )
    wide = layout.names is None and not counts and layout.width >= min(8 + total, 100)
    if wide and request.fields is None and not _holds_poses(layout.sample):
        request.doubts.append(
            f"has {total} rows of {layout.width} values, which looks like many points in "
            "each row; each row was read as one point"
        )
    elif request.fields is None and layout.names is None:
        request.took_by_position = True
        _check_bare_table(head, layout, first_rows, least_y, request.doubts)
    elif request.fields is None and {"qw", "q_w", "yaw"} & {n.lower() for n in layout.names or ()}:
        request.doubts.append("has a rotation in each row, so it looks like poses, not like points")


def _head(lines: Lines) -> list[str]:
    """Return enough of the first lines to show the layout."""
    head, rows, room = [], 0, max(MAX_LINE_LENGTH, lines.request.max_line_length)
    for _, text in lines:
        head.append(text)
        rows, room = rows + (is_row(text) and (rows > 0 or is_data(text))), room - len(text) - 1
        if rows == _HEAD_ROWS or room < 0:
            if not rows:
                raise ReadError(
                    f"holds no rows in its first {len(head)} lines; if they are all titles, "
                    "raise max_line_length (--max-line-length) above their total length"
                )
            break
    return head


def _choose_columns(layout: Layout, head: list[str], request: Request, pts: bool) -> list[int]:
    if layout.names is not None:
        try:
            return choose(layout.names, request.fields)
        except ReadError as error:
            raise ReadError(f"the header on line {(layout.header_line or 0) + 1} {error}") from None
    if request.fields is not None:
        return choose_unnamed(layout.width, request.fields)
    if layout.width < 3:
        row = quote(head[layout.first_row])
        raise ReadError(f"line {layout.first_row + 1}: {row} has too few values for x, y and z")
    # The PTS format puts the intensity before the colour.
    return [0, 1, 2, 3] if pts else default_columns(layout.width)


def _bare_names(width: int) -> list[str]:
    names = default_names(width)
    return (
        names if width <= len(default_columns(width)) + 1 else [*names[:3], "column3", *names[4:]]
    )


def _other_columns(
    layout: Layout, head: list[str], chosen: list[int], doubts: list[str]
) -> list[int]:
    """Return the columns that are not chosen yet, apart from those that mostly hold text."""
    lines = filter(is_row, head[layout.first_row :])
    rows = [split_cells(line, layout.separator) for line in lines]
    others = []
    for i in sorted(set(range(layout.width)) - set(chosen)):
        cells = [row[i] for row in rows if i < len(row) and row[i].lower() not in MISSING]
        if 2 * sum(map(is_label, cells)) > len(cells):
            name = quote(layout.names[i]) if layout.names else i
            doubts.append(f"column {name} holds text, not numbers, and was left out")
        else:
            others.append(i)
    return others


def _check_bare_table(
    head: list[str], layout: Layout, points: Array, least_y: float, doubts: list[str]
) -> None:
    """Look for signs that the first columns of a table without names are not x, y and z."""
    rows = list(filter(is_row, head[layout.first_row :]))
    if all(map(_SPLIT_DECIMALS.fullmatch, rows)) and least_y >= 0:
        raise ReadError(
            f"line {layout.first_row + 1}: {quote(rows[0])} is ambiguous: whole numbers, or "
            "decimal commas between commas? Add a header, or give fields=[0, 1, 2] "
            "(--fields 0,1,2) for whole numbers"
        )
    if (index := layout.unread_header) is not None:
        doubts.append(
            f"line {index + 1}: {quote(head[index])} may be a header, but was not understood. The "
            f"first columns were read as {', '.join(XYZI[: points.shape[1]])}; choose others by "
            "position with fields (--fields)"
        )
    first, steps = points[:, 0], np.diff(points[:, 0])
    whole = (np.nan_to_num(points) % 1 == 0).all(axis=0)
    counts_up = len(first) >= 8 and whole[0] and ((steps > 0).all() or (steps < 0).all())
    labels = len(first) >= 3 and whole[0] and not whole[1:3].any()
    times = first.min() > 1e8 > np.abs(points[:, 1:3]).max()
    if _holds_poses(layout.sample):
        doubts.append("holds rotations, so it looks like poses or a calibration, not like points")
    elif layout.width > 3 and (counts_up or labels or times):
        kind = "counts up like a point number" if counts_up else "looks like a number or a time"
        doubts.append(
            f"the first column was read as x, but it {kind}; if it is one, give the positions of "
            "x, y and z, such as fields=[1, 2, 3] (--fields 1,2,3)"
        )


def _holds_poses(sample: Array) -> bool:
    """Whether each row, or each few rows, is a rigid transform or ends in a unit quaternion."""
    width = sample.shape[1]
    if width in (7, 8):
        last = sample[:, -4:]
        parts = last, last[:, 1:], last[:, :3]
        four, *three = (np.allclose(np.linalg.norm(p, axis=1), 1, atol=1e-3) for p in parts)
        # Four values of unit length may also be a surface normal beside a column of zeros.
        return four and not (any(three) and last[:, 1].any())
    size = {4: 16 if len(sample) > 3 else 12, 12: 12, 13: 12, 16: 16, 17: 16}.get(width, 0)
    values = sample[:, width % 4 :].ravel()
    if not size or values.size < size:
        return False
    rotations = values[: values.size // size * size].reshape(-1, size // 4, 4)[:, :3, :3]
    return np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=1e-3)
