"""What the tests of the readers share."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise.io._chunks import read_chunks
from lanewise.io._fields import gather
from lanewise.io._request import Request


def cloud(count, columns=4, dtype=np.float32):
    """Return shuffled points with a scan's ranges: x, y, z, intensity, ring, time."""
    low, high = (-60, -60, -2, 0, 0, 0), (60, 60, 1, 255, 32, 0.5)
    return np.random.default_rng(0).uniform(low, high, (count, 6))[:, :columns].astype(dtype)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous and actual.flags.writeable


def in_chunks(path, chunk_points, fields=None, columns=None, dtype=None, **limits):
    """Return the joined fields of a file, the lengths of its chunks, and the request."""
    request = Request.checked(fields, columns, dtype, **limits)
    request.chunk_points = chunk_points
    chunks = list(read_chunks(Path(path), request))
    assert len({tuple((name, a.dtype) for name, a in chunk.items()) for chunk in chunks}) == 1
    joined = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return joined, [len(chunk["x"]) for chunk in chunks], request


def read_points(path, **options):
    """Call `lw.read_points`, and assert that reading in chunks gives the same points or error."""
    in_pieces = 2 + Path(path).stat().st_size // 1000
    try:
        points = lw.read_points(path, **options)
    except ValueError as error:
        try:
            in_chunks(path, in_pieces, **options)
        except ValueError as other:
            assert str(other) == str(error)
            raise error from None
        raise AssertionError(f"reading in chunks missed this: {error}") from None
    if options.get("fields") is None:
        with np.errstate(invalid="ignore"):
            joined = gather(list(in_chunks(path, in_pieces, **options)[0].values()))
        assert_array_equal(joined[:, : points.shape[1]], points)
    return points
