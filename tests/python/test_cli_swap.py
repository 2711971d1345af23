"""`lanewise swap`, and the atomic writes that all commands share."""

import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from lanewise.cli import _swap_blocks, main
from lanewise.io import files


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_bits(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


def check_swap(array, *options):
    np.save("in.npy", array)
    assert main(["swap", "in.npy", "out.npy", *options]) == 0
    actual, expected = np.load("out.npy"), array.swapaxes(-1, -2)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.flags.c_contiguous
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("memory", ["0.1K", "5K", "40K", "2G"])
@pytest.mark.parametrize(
    "shape",
    [(131, 67), (3, 2000), (2000, 3), (1, 1), (3, 41, 29), (2, 50, 3, 5), (0, 4), (0, 2, 3)],
    ids=str,
)
def test_equals_numpy(shape, memory):
    check_swap(random_bits(shape, "c8"), "--memory", memory)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">i4", "f8", "c16"])
def test_dtypes(dtype):
    check_swap(random_bits((70, 45), dtype), "--memory", "2K")


@pytest.mark.parametrize("shape", [(70, 45), (5, 30, 17)])
def test_fortran_order(shape):
    check_swap(np.asfortranarray(random_bits(shape, "f4")), "--memory", "2K")


def test_memory_is_bounded():
    np.save("in.npy", np.zeros((1500, 1000), "c8"))
    tracemalloc.start()
    try:
        assert main(["swap", "in.npy", "out.npy", "--memory", "1M"]) == 0
        assert tracemalloc.get_traced_memory()[1] < 1_500_000
    finally:
        tracemalloc.stop()


def test_blocks_keep_both_runs_long():
    shape = _swap_blocks.Shape
    assert _swap_blocks.block_shape(shape(1, 60000, 60000), 250_000_000) == (1, 15000, 15000)
    assert _swap_blocks.block_shape(shape(1, 10**9, 4), 10**6) == (1, 250_000, 4)
    assert _swap_blocks.block_shape(shape(1, 4, 10**9), 10**6) == (1, 4, 250_000)
    assert _swap_blocks.block_shape(shape(10**6, 10, 10), 10**6) == (10_000, 10, 10)


@pytest.mark.parametrize(
    ("array", "arguments", "message"),
    [
        (np.zeros(5), ["out.npy"], "at least two axes"),
        (np.array([["a"]]), ["out.npy"], "wanted numbers"),
        (np.array([[None]]), ["out.npy"], "pickled"),
        (np.zeros((2, 2, 2, 2), order="F"), ["out.npy"], "Fortran order"),
        (np.zeros((2, 2)), ["./in.npy"], "would replace the input"),
        (np.zeros((2, 2)), ["."], "not a regular file"),
        (np.zeros((2, 2)), ["out.npy", "--memory", "lots"], "such as 500M"),
    ],
)
def test_mistakes(capsys, array, arguments, message):
    np.save("in.npy", array)
    before = Path("in.npy").read_bytes()
    assert main(["swap", "in.npy", *arguments]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert os.listdir() == ["in.npy"] and Path("in.npy").read_bytes() == before


def test_a_folder_is_not_taken_for_a_file_name(capsys):
    np.save("in.npy", np.zeros((2, 3)))
    assert main(["swap", "in.npy", "new/"]) == 2
    assert "got the folder 'new/'" in capsys.readouterr().err
    assert os.listdir() == ["in.npy"]


def test_truncated_input(capsys):
    np.save("in.npy", np.zeros((10, 10)))
    os.truncate("in.npy", 500)
    assert main(["swap", "in.npy", "out.npy"]) == 1
    assert "in.npy: truncated at byte 500" in capsys.readouterr().err


def test_free_space_is_checked_first(capsys, monkeypatch):
    np.save("in.npy", np.zeros((100, 100)))
    usage = shutil.disk_usage(".")._replace(free=50_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert main(["swap", "in.npy", "new/out.npy"]) == 1
    error = capsys.readouterr().err
    assert "needs 80 kB" in error and "has 50 kB free" in error
    assert os.listdir() == ["in.npy"]


@pytest.mark.parametrize("unnamed", [True, False])
def test_a_write_is_whole_or_absent(monkeypatch, unnamed):
    if not unnamed:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = Path("result")
    with files.atomic_write(path) as file:
        file.write(b"first")
        file.flush()
        assert not path.exists()
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as file:
        file.write(b"second")
        raise KeyboardInterrupt
    assert os.listdir() == ["result"] and path.read_bytes() == b"first"


def test_a_killed_write_leaves_the_old_file():
    Path("result").write_bytes(b"old")
    code = (
        "import os, pathlib; from lanewise.io.files import atomic_write\n"
        "with atomic_write(pathlib.Path('result')) as file:\n"
        "    file.write(bytes(99999)); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert Path("result").read_bytes() == b"old"
