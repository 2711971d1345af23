"""Cutting a stack of matrices into the blocks and strips that `lanewise swap` holds in memory."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

# A block is transposed and written in this many strips, so that nearly all the memory holds input.
STRIPS = 16


class Shape(NamedTuple):
    batch: int
    rows: int
    columns: int


def block_shape(shape: Shape, capacity: int) -> Shape:
    """Return a block of at most `capacity` elements, with the longest runs in both files.

    Reads are as long as a block's rows and writes as long as its columns, so it is square unless
    it can span a whole side.
    """
    batch, rows, columns = shape
    if rows * columns <= capacity:
        return Shape(min(batch, capacity // (rows * columns)), rows, columns)
    height = min(rows, max(math.isqrt(capacity), capacity // columns))
    height = _even_part(rows, height)
    return Shape(1, height, _even_part(columns, min(columns, capacity // height)))


def _even_part(length: int, at_most: int) -> int:
    """Return the size of the fewest near-equal parts, which leaves no sliver at the end."""
    return -(-length // -(-length // at_most))


def corners(whole: Shape, part: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Yield the corner and size of each part, in the order of the output's rows."""
    batches, rows, columns = (range(0, n, step) for n, step in zip(whole, part, strict=True))
    for batch, column, row in product(batches, columns, rows):
        corner = Shape(batch, row, column)
        yield corner, Shape(*(min(p, n - c) for p, n, c in zip(part, whole, corner, strict=True)))


def strip_shape(block: Shape) -> Shape:
    """Return a part of a block, cut along the output's outermost axis that is long enough."""
    if block.batch >= STRIPS:
        return block._replace(batch=block.batch // STRIPS)
    if block.columns >= STRIPS:
        return Shape(1, block.rows, block.columns // STRIPS)
    return Shape(1, max(1, block.rows // STRIPS), block.columns)
