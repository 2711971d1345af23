"""Two mappings of one file overlap where their ranges of the file do."""

import mmap
import os

import numpy as np
import pytest

import lanewise as lw

VALUES = np.arange(4096, dtype=np.float32)


@pytest.fixture
def path(tmp_path):
    VALUES.tofile(tmp_path / "values")
    return tmp_path / "values"


def mapped(path, mode="r+", first=0, shape=(64, 64)):
    return np.memmap(path, np.float32, mode, 4 * first, shape)


def assert_refused(path, call):
    with pytest.raises(ValueError, match="overlaps"):
        call()
    assert np.array_equal(np.fromfile(path, np.float32), VALUES)


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
@pytest.mark.parametrize("wrap", [np.asanyarray, np.asarray, memoryview])
def test_a_transpose_onto_its_own_file_is_refused(path, mode, wrap):
    x, out = np.asarray(wrap(mapped(path, mode))), np.asanyarray(wrap(mapped(path)))
    assert_refused(path, lambda: lw.swap_last2_axes(x, out=out))


def test_the_file_is_known_under_any_name(path):
    os.link(path, path.with_name("link"))
    x = mapped(path.with_name("link"), "r")
    path.with_name("link").unlink()
    with path.open("r+b") as file:
        out = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32).reshape(64, 64)
    assert_refused(path, lambda: lw.permute(x, (1, 0), out=out))


def test_ranges_decide_as_they_do_in_one_array(path):
    rng = np.random.default_rng(0)
    whole, refused = VALUES.copy(), 0
    for _ in range(200):
        starts, steps = rng.integers(1000, 1100, 2), rng.choice([1, 2, 3, -2], 2)
        cuts = list(zip(starts, steps, strict=True))
        x, out = (mapped(path, "r+", start, (90,))[::step][:30] for start, step in cuts)
        one, other = (whole[start : start + 90][::step][:30] for start, step in cuts)
        if np.shares_memory(one, other):
            refused += 1
            with pytest.raises(ValueError, match="overlaps"):
                lw.permute(x, (0,), out=out)
        else:
            other[:] = one
            lw.permute(x, (0,), out=out)
    assert 20 < refused < 180
    assert np.array_equal(np.fromfile(path, np.float32), whole)


def test_another_file_and_a_private_copy_do_not_overlap(path):
    VALUES.tofile(path.with_name("other"))
    for out in (mapped(path.with_name("other")), mapped(path, "c")):
        assert np.array_equal(lw.swap_last2_axes(mapped(path), out=out), VALUES.reshape(64, 64).T)


def test_lists_follow_the_element_wise_rule(path):
    ones = [np.ones(8, np.float32)] * 2

    def update(inputs, outputs):
        x1, out = ([mapped(path, "r+", first, (8,)) for first in f] for f in (inputs, outputs))
        lw.foreach_addcdiv(x1, ones, ones, 1, out=out)

    assert_refused(path, lambda: update([0, 100], [1, 200]))
    assert_refused(path, lambda: update([0, 100], [100, 0]))
    assert_refused(path, lambda: update([0, 100], [200, 207]))
    update([0, 8], [0, 8])
    assert np.array_equal(np.fromfile(path, np.float32), VALUES + (VALUES < 16))


def test_every_operator_with_an_output_sees_it(path):
    x, out = mapped(path, "r", 0, (64, 4)), mapped(path, "r+", 1, (64, 4))
    records = x.view([(name, "f4") for name in "xyzi"])[:, 0]
    coors = np.zeros((64, 3), np.int32)
    for call in (
        lambda: lw.compare(x, 0, out=out.view(bool)[:, :4]),
        lambda: lw.fuse(lambda a: a + 1)(x, out=out),
        lambda: lw.pack_points(records, ["x", "y", "z", "i"], out=out),
        lambda: lw.bev_canvas(
            x, coors, batch_size=1, grid_size=(8, 8), out=out.reshape(1, 4, 8, 8)
        ),
        lambda: lw.Voxelizer.preset("kitti-pillars").into(x, coors=coors, means=out),
    ):
        assert_refused(path, call)


def test_pytorch_tensors_on_one_file(torch, path):
    def from_file():
        return torch.from_file(str(path), shared=True, size=4096).view(64, 64)

    for make in (lambda: torch.from_numpy(mapped(path)), from_file, lambda: from_file().numpy()):
        assert_refused(path, lambda: lw.swap_last2_axes(make(), out=make()))  # noqa: B023
