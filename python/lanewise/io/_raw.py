"""Raw files: rows of numbers with no header.

The layout comes from the user, the name or a preset. The values never choose a layout beyond
those; they only confirm or contradict one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.io import _raw_layout as evidence
from lanewise.io._cloud import gather, value_fields
from lanewise.io._raw_layout import DESCRIBE, implausible
from lanewise.io._source import Batch, FormatError, Source, pick, record_type
from lanewise.io.fields import XYZI, axes

_KITTI_COLUMNS, _NUSCENES_COLUMNS = 4, 5


def columns_by_name(name: str) -> int:
    """Return the number of columns that a raw file of this name is taken to have."""
    return _NUSCENES_COLUMNS if name.endswith(".pcd.bin") else _KITTI_COLUMNS


def read_raw(source: Source) -> Iterator[Batch]:
    dtype = np.dtype("<f4") if source.options.dtype is None else source.options.dtype
    source.load()
    if dtype.names:
        yield from _read_records(source, dtype)
        return
    columns, usual = _find_columns(source, dtype), columns_by_name(source.name)
    nuscenes = columns == usual == _NUSCENES_COLUMNS
    chosen = source.choose_bare(columns, (*XYZI, "ring") * nuscenes, keep_all=True)
    source.facts.header["layout"] = usual, columns, dtype
    count = source.facts.header["count"]
    yield from (pick(rows, chosen) for rows in source.arrays(np.dtype((dtype, columns)), 0, count))


def _find_columns(source: Source, dtype: np.dtype[Any]) -> int:
    """Return the number of values in a point, after checking it against a sample of the file."""
    options, sample = source.options, evidence.first_values(source, dtype)
    period, values = evidence.period(sample), source.size // dtype.itemsize
    columns = options.columns or columns_by_name(source.name)
    told = options.columns or options.likely_columns or columns != _KITTI_COLUMNS
    # A preset is only a hint: a KITTI scan may well be put on the nuScenes grid.
    if (likely := options.likely_columns) and not options.columns and columns == _KITTI_COLUMNS:
        columns = columns if (period or values) % likely else likely
    layout = f"{columns} columns of {dtype.name}"
    first = sample[: sample.size // columns * columns].reshape(-1, columns)

    def refusal(problem: str, remedy: str = "", confirmed_by: str = "") -> FormatError:
        types = f"{','.join([dtype.str.lstrip('<|')] * columns)}" if columns <= 16 else "f4,f4,..."
        confirmed_by = confirmed_by or f"dtype='{types}' in place of columns"
        return FormatError(
            f"read as {layout}, {problem}; {remedy or evidence.advice(source, dtype)}. If that "
            f"reading is right after all, confirm it with {confirmed_by}"
        )

    if dtype.kind == "f" and implausible(first[:, :3]):
        raise refusal("the coordinates are implausible")
    # A longer period may be the true row length, or only the cycle of the sensor's beams.
    if period and period % columns == 0 and period != columns and not options.columns:
        raise refusal(f"the values repeat every {period}", "", f"columns={columns}")
    if period and period % columns and not (options.columns and columns % period == 0):
        raise refusal("the columns are mixed up")
    _count_points(source, columns * dtype.itemsize, layout)
    if not period and evidence.stored_by_column(source, dtype, columns):
        raise refusal("the values look like all x, then all y", "save the transposed array")
    if options.dtype is None and evidence.holds_16_bits(first):
        halves = evidence.fits(sample.view("<f2")[:, None])
        problem = f"the values look like {'float16' if halves else '16-bit numbers'}"
        raise refusal(problem, "give dtype (--dtype)" if halves else DESCRIBE, "dtype='float32'")
    unchecked = options.dtype is not None or options.fields
    if not unchecked and evidence.has_junk(evidence.spread_rows(source, dtype, columns)):
        raise refusal("a column is not floats", "", "dtype='float32'")
    others = [str(n) for n in (3, _NUSCENES_COLUMNS) if values and values % n == 0]
    if others and not (told or period):  # No layout shows, and the size fits several.
        if (first[:, 3] < 0).any():
            raise refusal(
                "the fourth is negative at times, as no intensity is",
                f"if it has {' or '.join(others)}, give columns (--columns)",
                f"columns={columns}",
            )
        source.warn(f"read as {layout}; if it has {' or '.join(others)}, give columns (--columns)")
    return columns


def _count_points(source: Source, size: int, layout: str) -> int:
    count, extra = divmod(source.size, size)
    if extra:
        raise FormatError(
            f"ends at byte {source.size}, {extra} bytes into point {count}: it is truncated, or is "
            f"not {layout}; {DESCRIBE}"
        )
    source.facts.header["count"] = count
    return count


def _read_records(source: Source, dtype: Any) -> Iterator[Batch]:
    count = _count_points(source, dtype.itemsize, f"records of {dtype.itemsize} bytes")
    names, fields = value_fields(dtype), source.options.fields
    parts = [dtype.fields[name][:2] for name in names]
    if axes(names) or (fields and all(field in names for field in fields)):
        chosen = source.choose(names, keep_all=True)
    else:  # Without names for x, y and z, the record's values are bare columns.
        parts = [(d.base, at + i) for d, at in parts for i in range(0, d.itemsize, d.base.itemsize)]
        chosen = source.choose_bare(len(parts), keep_all=True)
    record = record_type([parts[i] for i in chosen], dtype.itemsize)
    sample = source.every(1 + count * len(names) // evidence.SAMPLE_VALUES, record, 0, count)
    if not fields and implausible(gather([sample[f"f{i}"] for i in range(3)])):
        raise FormatError(
            f"read as {dtype}, the coordinates are implausible; correct dtype (--dtype). If they "
            "are right after all, confirm that by naming them in fields (--fields)"
        )
    yield from source.arrays(record, 0, count)
