"""Numbering the distinct integer triples of a stream, such as the cells of a chunked cloud."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise._quantize import quantize

_SHARD_BITS = 4


class Numbering:
    """Gives each distinct row of three int32 values a number, in first-seen order.

    The known rows are kept in shards, so that grouping them with new rows needs little memory.
    """

    def __init__(self) -> None:
        self.count = 0
        self._rows = [np.empty((0, 3), np.int32)] * (1 << _SHARD_BITS)
        self._numbers = [np.empty(0, np.int32)] * (1 << _SHARD_BITS)

    def add(self, rows: NDArray[np.int32]) -> NDArray[np.int64]:
        """Return the numbers of ``rows``, which must differ from each other."""
        words = rows.view(np.uint32)
        mixed = words[:, 0] * 0x9E3779B1 + words[:, 1] * 0x85EBCA6B + words[:, 2] * 0xC2B2AE35
        shards = (mixed >> (32 - _SHARD_BITS)).astype(np.uint8)
        numbers = np.full(len(rows), -1, np.int64)
        additions = []
        for shard, known in enumerate(self._rows):
            own = np.flatnonzero(shards == shard)
            together = np.concatenate([known, rows.take(own, axis=0)], dtype=np.float64)
            places = quantize(together, 1).inverse[len(known) :]
            is_known = places < len(known)
            numbers[own[is_known]] = self._numbers[shard][places[is_known]]
            additions.append(own[~is_known])
        fresh = np.flatnonzero(numbers < 0)
        if self.count + len(fresh) >= 2**31:
            raise ValueError("downsample: the result would have 2^31 points or more")
        numbers[fresh] = np.arange(self.count, self.count + len(fresh))
        self.count += len(fresh)
        for shard, own in enumerate(additions):
            self._rows[shard] = np.concatenate([self._rows[shard], rows.take(own, axis=0)])
            self._numbers[shard] = np.concatenate([self._numbers[shard], numbers[own]], dtype="i4")
        return numbers

    def rows(self) -> NDArray[Any]:
        """Return all rows, in the order of their numbers."""
        result = np.empty((self.count, 3), np.int32)
        for rows, numbers in zip(self._rows, self._numbers, strict=True):
            result[numbers] = rows
        return result
