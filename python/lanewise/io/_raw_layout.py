"""What the values of a raw file show about its layout."""

import shlex
from typing import Any

import numpy as np

from lanewise import _core
from lanewise.io._source import Source
from lanewise.io.fields import Array

SAMPLE_VALUES = 4096
DESCRIBE = (
    "describe the file with columns and dtype (--columns, --dtype), or a point of mixed types with "
    "a dtype such as 'x:f4,y:f4,z:f4,ring:u2'"
)


def implausible(coordinates: Array, largest: float = 1e8) -> bool:
    """Whether these are not positions. Earth-centred coordinates in metres stay below 1e8."""
    return _core.implausible(np.ascontiguousarray(coordinates, np.float64), largest)


def first_values(data: Source, dtype: np.dtype[Any]) -> Array:
    return data.array(dtype, 0, min(SAMPLE_VALUES, data.size // dtype.itemsize))


def spread_rows(data: Source, dtype: np.dtype[Any], columns: int) -> Array:
    """Return a sample of rows from the whole file."""
    values = data.size // dtype.itemsize
    row = np.dtype((dtype, (columns,)))
    return data.every(1 + values // SAMPLE_VALUES, row, 0, values // columns)


def _are_low_halves(values: Array) -> bool:
    """Whether these could be the low halves of float64 values that came from float32."""
    return values.dtype == np.float32 and not (values.view(np.uint32) % 2**29).any()


def has_junk(rows: Array) -> bool:
    """Whether any column looks like the bits of another type. The bound allows for timestamps."""
    halves = len(rows) > 30 and _are_low_halves(rows[:, :3:2]) and not _are_low_halves(rows[:, 1])
    return halves or any(implausible(column, 1e20) for column in rows.T[:16])


def stored_by_column(data: Source, dtype: np.dtype[Any], columns: int) -> bool:
    """Whether the file seems to hold all x, then all y, and so on.

    Its rows then show no period, but its equal parts do when they are laid side by side.
    """
    values = data.size // dtype.itemsize

    def side_by_side(parts: int) -> Array:
        step, starts = 1 + values // SAMPLE_VALUES, (i * data.size // parts for i in range(parts))
        return np.stack([data.every(step, dtype, at, values // parts) for at in starts], axis=1)

    return not period(spread_rows(data, dtype, columns).ravel()) and any(
        period(side_by_side(n).ravel()) == n for n in range(3, 7) if values % n == 0
    )


def holds_16_bits(rows: Array) -> bool:
    """Whether the low halves of float32 coordinates, which should be noise, are coordinates too.

    Two 16-bit values make a plausible float32, so no other check sees this.
    """
    for axis in range(3):
        size = np.abs(np.unique(rows[:, axis].view("<u4").astype(np.uint16)).view(np.float16))
        # Noise falls in this range 5 times in 8.
        if size.size < 30 or ((size > 1e-3) & (size < 1e3)).mean() < 0.95:
            return False
    return True


def period(sample: Array) -> int | None:
    """Return the row length that the values show, if they show one clearly."""
    return _core.row_period(np.ascontiguousarray(sample, np.float64))


def fits(rows: Array) -> bool:
    """Whether every column is plausible, so that this layout may be suggested to the user."""
    if rows.dtype.kind != "f":
        return False
    if rows.itemsize > 2:
        # Two narrow values make a believable wide one, but then its low half is not noise.
        low = np.ascontiguousarray(rows[:, 0]).view("<f4")[::2]
        wide = rows.itemsize == 8
        paired = not (_are_low_halves(low) or implausible(low)) if wide else holds_16_bits(rows)
        return not (paired or implausible(rows[:, :3]) or has_junk(rows))
    # Stray bits make float16 NaN one time in 32. Unsigned integers pass for it, but seldom have
    # the sign bit set, whereas a scan has points on both sides of its sensor.
    tiny = (rows != 0) & (np.abs(rows) < 1e-4)
    signed = (rows[:, :3] < 0).mean() > 0.05
    return bool(signed and np.isnan(rows).mean() < 0.002 and tiny.mean(axis=0).max() < 0.05)


def advice(data: Source, tried: np.dtype[Any]) -> str:
    """Suggest a layout that fits the values, or else say how to describe the file."""
    for dtype in (tried, *map(np.dtype, ("<f4", "<f8", "<f2"))):
        columns = period(first_values(data, dtype))
        if not columns or data.size % (columns * dtype.itemsize):
            continue
        if fits(spread_rows(data, dtype, columns)):
            name = dtype.name if dtype.isnative else dtype.str
            return (
                f"the values suggest columns={columns}, dtype='{name}' "
                f"(--columns {columns} --dtype {shlex.quote(name)})"
            )
    return DESCRIBE
