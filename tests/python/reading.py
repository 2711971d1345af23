"""What the tests of the readers share."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import lanewise as lw


def cloud(count, columns=4, dtype=np.float32):
    """Return shuffled points with a scan's ranges: x, y, z, intensity, ring, time."""
    low, high = (-60, -60, -2, 0, 0, 0), (60, 60, 1, 255, 32, 0.5)
    return np.random.default_rng(0).uniform(low, high, (count, 6))[:, :columns].astype(dtype)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous and actual.flags.writeable


def in_chunks(path, chunk_points, **options):
    """Return the joined fields of a file, the lengths of its chunks, and the last chunk."""
    chunks = list(lw.iter_cloud(path, chunk_points, **options))
    assert len({tuple((name, chunk[name].dtype) for name in chunk) for chunk in chunks}) == 1
    assert max(map(len, chunks)) <= chunk_points and (all(chunks) or len(chunks) == 1)
    joined = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return joined, list(map(len, chunks)), chunks[-1]


def assert_fields(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert_array_equal(actual[name], values, strict=True, err_msg=name)


def read_points(path, **options):
    """Call `lw.read_points`, and assert that the other readers give the same points or error."""
    in_pieces = 2 + Path(path).stat().st_size // 1000
    try:
        points = lw.read_points(path, **options)
    except ValueError as error:
        try:
            in_chunks(path, in_pieces, **options)
        except ValueError as other:
            assert str(other) == str(error) or "fields" in options
            raise error from None
        raise AssertionError(f"reading in chunks missed this: {error}") from None
    if options.get("fields") is None:
        whole = lw.read_cloud(path, **options)
        assert_fields(in_chunks(path, in_pieces, **options)[0], whole.fields)
        assert_array_equal(whole.points(), points[:, :3])
    return points
