"""Downsampling a cloud that arrives in chunks, in memory that grows with the cells."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanewise import _core
from lanewise._numbering import Numbering
from lanewise._quantize import Quantized, Triple, quantize
from lanewise._runtime import release_memory
from lanewise._segment import segment_reduce

Array: TypeAlias = NDArray[Any]

# Matching a batch costs time for every known cell, so chunks are joined into batches of at least
# this many points.
_LEAST_BATCH = 1 << 20
# A mode counts this many further values of each cell in dense arrays, at a few bytes for each cell.
# Values beyond those go to a sparse table, at 24 bytes for each value of each cell.
_MODE_LAYERS = 3
_LOW_HALF = 2**32 - 1


class _Batch(NamedTuple):
    grid: Quantized
    cells: Array  # The number, in the whole cloud, of each of the batch's cells.
    ids: Array  # The same for each point, or -1.
    fresh: Array  # The first points of the cells that are new.
    total: int  # The number of cells so far.


def _extended(array: Array, count: int) -> Array:
    return np.concatenate([array, np.zeros(count - len(array), array.dtype)])


class _Reducer(ABC):
    """Reduces one column over the cells, batch by batch."""

    def __init__(self, name: str, how: str, dtype: np.dtype[Any]) -> None:
        self.name, self.how, self.dtype = name, how, dtype

    @abstractmethod
    def add(self, column: Array, batch: _Batch) -> None:
        """Take the column's values for the points of a batch."""

    @abstractmethod
    def finish(self, counts: Array) -> Array:
        """Return a value for each cell, given the cells' numbers of points."""


class _First(_Reducer):
    """Keeps the first value in each cell."""

    def __init__(self, name: str, how: str, dtype: np.dtype[Any]) -> None:
        super().__init__(name, how, dtype)
        self.values = np.empty(0, dtype)

    def add(self, column: Array, batch: _Batch) -> None:
        self.values = np.concatenate([self.values, column[batch.fresh]])

    def finish(self, counts: Array) -> Array:
        return self.values


class _Extreme(_First):
    """Keeps the minimum or the maximum, which starts as the first value."""

    def add(self, column: Array, batch: _Batch) -> None:
        super().add(column, batch)
        how: Any = self.how
        own = segment_reduce(column, batch.grid.inverse, len(batch.cells), how)
        pairs = np.concatenate([self.values[batch.cells], own])
        ids = np.tile(np.arange(len(own)), 2)
        self.values[batch.cells] = segment_reduce(pairs, ids, len(own), how)


class _Layer:
    """Holds one further value of a column for each cell, as bits, and how often it occurred."""

    def __init__(self, bits: np.dtype[Any]) -> None:
        self.bits, self.counts = np.empty(0, bits), np.empty(0, np.uint8)

    def add(self, bits: Array, ids: Array, count: int) -> Array:
        """Count the rows that have their cell's value, and return the positions of the others."""
        self.bits, self.counts = _extended(self.bits, count), _extended(self.counts, count)
        free = self.counts[ids] == 0
        self.bits[ids[free]] = bits[free]
        matches = self.bits[ids] == bits
        counts = np.bincount(ids[matches], minlength=count) + self.counts.astype(np.int64)
        self.counts = counts.astype(np.min_scalar_type(counts.max()))
        return np.flatnonzero(~matches)


class _Mode(_First):
    """Counts only the values that differ from a cell's first, as most cells have a single one.

    A cell's next few values go to the layers, and any further ones to a table of pairs.
    """

    def __init__(self, name: str, how: str, dtype: np.dtype[Any]) -> None:
        super().__init__(name, how, dtype)
        self._layers: list[_Layer] = []
        self._pairs = Numbering()  # A row is a cell, and the two halves of a value's bits.
        self._counts = np.empty(0, np.int64)
        self._bits = np.dtype(f"u{dtype.itemsize}")

    def add(self, column: Array, batch: _Batch) -> None:
        if column.dtype.kind == "f":  # All NaNs count as one value, and so do both zeros.
            column = np.where(np.isnan(column), np.nan, column + 0).astype(column.dtype)
        super().add(column, batch)
        if not batch.total:
            return
        bits = column.view(self._bits)
        others = np.flatnonzero(
            (bits != self.values.view(self._bits)[batch.ids]) & (batch.ids >= 0)
        )
        for depth in range(_MODE_LAYERS):
            if not len(others):
                break
            if depth == len(self._layers):
                self._layers.append(_Layer(self._bits))
            others = others[self._layers[depth].add(bits[others], batch.ids[others], batch.total)]
        if not len(others):
            return
        halves = bits[others].astype(np.uint64).view(np.int32).reshape(-1, 2)
        pairs = quantize(np.column_stack([batch.ids[others].astype(np.float64), halves]), 1)
        numbers = self._pairs.add(pairs.cells)
        self._counts = _extended(self._counts, self._pairs.count)
        self._counts[numbers] += pairs.counts

    def finish(self, counts: Array) -> Array:
        if not self._layers:
            return self.values
        pairs, self._pairs = self._pairs.rows(), Numbering()
        cells, own = pairs[:, 0], np.arange(len(counts), dtype=np.int32)
        others = pairs[:, 1:].copy().view(np.uint64)[:, 0].astype(self._bits)
        firsts = counts - segment_reduce(self._counts, cells, len(counts))
        most = segment_reduce(self._counts, cells, len(counts), "max")
        for layer in self._layers:
            layer.bits, layer.counts = (_extended(a, len(own)) for a in (layer.bits, layer.counts))
            firsts -= layer.counts.astype(np.int64)
            np.maximum(most, layer.counts.astype(np.int64), out=most)
        np.maximum(most, firsts, out=most)
        # The most frequent values of a cell now appear once each, so the lowest is their mode.
        leading = [
            (own, self.values.view(self._bits), firsts == most),
            (cells, others, self._counts == most[cells]),
            *((own, layer.bits, layer.counts == most) for layer in self._layers),
        ]
        ids = np.concatenate([where[chosen] for where, _, chosen in leading])
        values = np.concatenate([bits[chosen] for _, bits, chosen in leading])
        values = values.view(self.dtype)
        modes: Array = segment_reduce(values, ids, len(counts), "mode")
        return modes


class _Sum(_Reducer):
    """Sums or averages in float64."""

    def __init__(self, name: str, how: str, dtype: np.dtype[Any]) -> None:
        super().__init__(name, how, dtype)
        self._sums = _core.RunningSums()

    def add(self, column: Array, batch: _Batch) -> None:
        self._sums.add(np.ascontiguousarray(column, np.float64), batch.ids, batch.total)

    def finish(self, counts: Array) -> Array:
        sums = self._sums.finish()
        if self.how == "mean":
            sums /= counts
        if self.dtype.kind in "iu":
            np.rint(sums, out=sums)
            self._check_range(sums)
        result: Array = sums.astype(self.dtype, copy=False)
        return result

    def _check_range(self, results: Array, shift: int = 0) -> None:
        """Refuse results that the dtype cannot hold, given without their lowest ``shift`` bits."""
        limits = np.iinfo(self.dtype)
        if ((results < limits.min >> shift) | (results > limits.max >> shift)).any():
            raise ValueError(
                f"downsample: a cell's {self.how} of {self.name!r} is outside of {limits.min} to"
                f" {limits.max}, which {limits.dtype} holds; choose another reduction"
            )


class _WideSum(_Sum):
    """Sums integers of 32 or 64 bits in two halves, because float64 would round their sums."""

    def __init__(self, name: str, how: str, dtype: np.dtype[Any]) -> None:
        super().__init__(name, how, dtype)
        self._halves: list[Array] = [np.empty(0, np.int64)] * 2

    def add(self, column: Array, batch: _Batch) -> None:
        column = column.astype(f"{column.dtype.kind}8", copy=False)
        self._halves = [_extended(sums, batch.total) for sums in self._halves]
        for sums, half in zip(self._halves, (column >> 32, column & _LOW_HALF), strict=True):
            own = segment_reduce(half.view(np.int64), batch.grid.inverse, len(batch.cells))
            sums[batch.cells] += own

    def finish(self, counts: Array) -> Array:
        if counts.max(initial=0) >= 2**31:  # The sums of the halves may then have overflowed.
            raise ValueError(
                f"downsample: a cell has 2^31 points or more, which is too many for the {self.how}"
                f" of {self.name!r}; choose smaller voxels or another reduction"
            )
        high, low = self._halves[0] + (self._halves[1] >> 32), self._halves[1] & _LOW_HALF
        if self.how == "mean":
            high, rest = np.divmod(high, counts)
            low, rest = np.divmod((rest << 32) + low, counts)
            low += 2 * rest + (low & 1) > counts  # A tie goes to the even number.
        result: Array = (high << 32) + low
        if self.dtype.itemsize == 8:
            self._check_range(high, 32)
            return result.view(self.dtype)
        self._check_range(result)
        return result.astype(self.dtype)


_REDUCERS: dict[str, type[_Reducer]] = {
    "mean": _Sum,
    "sum": _Sum,
    "min": _Extreme,
    "max": _Extreme,
    "mode": _Mode,
    "first": _First,
}


def _reducer(name: str, how: str, dtype: np.dtype[Any]) -> _Reducer:
    is_wide_sum = _REDUCERS[how] is _Sum and dtype.kind in "iu" and dtype.itemsize >= 4
    return (_WideSum if is_wide_sum else _REDUCERS[how])(name, how, dtype)


class RunningGrid:
    """Reduces named fields over the cells of `quantize`. No result depends on the chunks' sizes.

    ``reduce`` maps each field to "mean", "sum", "min", "max", "mode" or "first". Means have the
    bits of `downsample`, and those of integers are rounded to the nearest.

    Attributes:
        points: The number of points that were added.
        skipped: Those of them that are not finite. It is complete after `finish`.
        counts: The number of points in each cell. It too is complete after `finish`.
    """

    def __init__(self, voxel_size: Triple, origin: Triple, reduce: Mapping[str, str]) -> None:
        quantize(np.empty((0, 3)), voxel_size, origin=origin)  # This refuses a bad grid early.
        self._voxel_size, self._origin, self._reduce = voxel_size, origin, dict(reduce)
        self._cells = Numbering()
        self._waiting: list[tuple[Array, dict[str, Array]]] = []
        self._reducers: dict[str, list[_Reducer]] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._done = self.points = self.skipped = 0
        self.counts: Array = np.empty(0, np.int64)

    def add(self, xyz: Array, fields: Mapping[str, Array]) -> None:
        """Take the [N, 3] floats that decide the cells, and an [N] or [N, K] array for each field.

        The arrays may be kept for a while, so the caller must not overwrite them.
        """
        self._waiting.append((xyz, {name: fields[name] for name in self._reduce}))
        self.points += len(xyz)
        if self.points - self._done >= max(_LEAST_BATCH, self._cells.count // 3):
            self._take_waiting()

    def finish(self) -> dict[str, Array]:
        """Return each field in its own dtype, with a row for each cell in first-seen order."""
        self._take_waiting()
        self._cells = Numbering()
        result = {}
        for name, shape in self._shapes.items():
            columns = [reducer.finish(self.counts) for reducer in self._reducers.pop(name)]
            result[name] = np.stack(columns, axis=1) if shape else columns[0]
            release_memory()
        return result

    def _take_waiting(self) -> None:
        chunks, self._waiting = self._waiting, []
        if not chunks:
            return

        def joined(arrays: list[Array]) -> Array:
            array = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
            return array.astype(array.dtype.newbyteorder("="), copy=False)

        batch = self._group(joined([xyz for xyz, _ in chunks]))
        for name, how in self._reduce.items():
            values = joined([fields.pop(name) for _, fields in chunks])
            columns = values.T if values.ndim > 1 else [values]
            if name not in self._reducers:
                self._shapes[name] = values.shape[1:]
                self._reducers[name] = [_reducer(name, how, values.dtype) for _ in columns]
            for reducer, column in zip(self._reducers[name], columns, strict=True):
                reducer.add(column, batch)
        self._done = self.points
        release_memory()  # The next batch's arrays have other sizes, and would not reuse these.

    def _group(self, xyz: Array) -> _Batch:
        try:
            grid = quantize(xyz, self._voxel_size, origin=self._origin)
        except ValueError as error:
            raise ValueError(
                re.sub(
                    r"quantize: points\[(\d+)\]",
                    lambda row: f"the point at index {self._done + int(row[1])}",
                    str(error),
                )
            ) from None
        known = self._cells.count
        cells = self._cells.add(grid.cells)
        self.counts = _extended(self.counts, self._cells.count)
        self.counts[cells] += grid.counts
        self.skipped += len(xyz) - int(grid.counts.sum())
        ids = np.append(cells, -1)[grid.inverse]
        return _Batch(grid, cells, ids, grid.index[cells >= known], self._cells.count)
