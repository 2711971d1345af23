"""The commands while other programs write to their output folder, or to their input."""

import errno
import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reading import cloud

import lanewise as lw
from lanewise.cli import _records, main
from lanewise.cli._lock import locked
from lanewise.io import _feather, formats

VOXELIZE, DOWNSAMPLE = "voxelize --preset kitti-pillars -j 1", "downsample --voxel-size 9 -j 1"
both_commands = pytest.mark.parametrize(
    ("command", "result"), [(VOXELIZE, Path("out/0.npy.npz")), (DOWNSAMPLE, Path("out/0.npy"))]
)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lw.write_points("a/0.npy", cloud(300))
    lw.write_points("b/0.npy", cloud(200))


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen once, when a reader has given its first batch."""

    def arrange(action, suffix=".npy"):
        reader, actions = formats._READERS[suffix], [action]

        def read(source):
            for batch in reader(source):
                yield batch
                if actions:
                    actions.pop()()

        monkeypatch.setitem(formats._READERS, suffix, read)

    return arrange


@both_commands
@pytest.mark.parametrize("source", ["a", "a/0.npy"])
def test_the_run_that_ends_second_is_refused(command, result, source, meanwhile, capsys):
    meanwhile(lambda: main(f"{command} b -o out".split()))
    assert main(f"{command} {source} -o out".split()) == 1
    assert f"{result} is the result of another input" in capsys.readouterr().err
    assert main(f"{command} b -o out".split()) == 0
    assert "1 already done" in capsys.readouterr().out
    assert set(os.listdir("out")) - {".lanewise"} == {result.name}


@both_commands
def test_a_file_that_appears_during_the_work_is_kept(command, result, meanwhile):
    meanwhile(lambda: result.write_text("precious"))
    assert main(f"{command} a -o out".split()) == 1
    assert result.read_text() == "precious"


@both_commands
def test_two_runs_of_one_input_both_succeed(command, result, meanwhile):
    meanwhile(lambda: main(f"{command} a -o out".split()))
    assert main(f"{command} a -o out".split()) == 0


def test_no_run_comes_between_a_record_and_its_result(monkeypatch, capsys):
    write_record, flock = _records.write_record, fcntl.flock
    arrived, others = threading.Event(), []

    def lock(*arguments):
        arrived.set()
        flock(*arguments)

    def start_another_run(*arguments):
        write_record(*arguments)
        if not others:
            others.append(None)
            monkeypatch.setattr(fcntl, "flock", lock)
            others[0] = pool.submit(main, f"{DOWNSAMPLE} b -o out --force".split())
            assert arrived.wait(120)

    monkeypatch.setattr(_records, "write_record", start_another_run)
    with ThreadPoolExecutor() as pool:
        assert main(f"{DOWNSAMPLE} a -o out".split()) == others[0].result() == 0
    capsys.readouterr()
    assert main(f"{DOWNSAMPLE} b -o out".split()) == 0
    assert "1 already done" in capsys.readouterr().out


def test_a_lock_has_one_holder_and_leaves_no_file():
    def add_one(_):
        with locked(Path("count")):
            os.truncate("count", os.path.getsize("count") + 1)

    Path("count").touch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(200)))
    assert os.path.getsize("count") == 200 and sorted(os.listdir()) == ["a", "b", "count"]


def test_a_file_system_without_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert main(f"{VOXELIZE} a -o out".split()) == 0
    assert os.listdir("out") == ["0.npy.npz"]


@pytest.mark.parametrize("command", [VOXELIZE, f"{DOWNSAMPLE} --chunk-points 500"])
@pytest.mark.parametrize("suffix", [".bin", ".npy", ".pcd", ".ply", ".csv", ".laz", ".feather"])
def test_an_input_that_shrinks_gets_one_line(command, suffix, meanwhile, monkeypatch, capsys):
    points, name = cloud(3000), f"in{suffix}"
    if suffix == ".feather":
        monkeypatch.setattr(_feather, "_MAX_LOADED_BYTES", 0)
        table = pytest.importorskip("pyarrow").table(dict(zip("xyz", points.T, strict=False)))
        feather = pytest.importorskip("pyarrow.feather")
        feather.write_feather(table, name, "uncompressed", chunksize=500)
    else:
        pytest.importorskip("laspy" if suffix == ".laz" else "lanewise")
        lw.write_points(name, points)
    meanwhile(lambda: os.truncate(name, 0), suffix)
    assert main(f"{command} {name} -o out".split()) == 1
    assert capsys.readouterr().err == f"lanewise: error: {name}: changed while it was read\n"
    assert not os.path.exists("out")


@both_commands
def test_a_replaced_input_is_not_recorded_as_the_old_one(command, result, meanwhile):
    meanwhile(lambda: os.replace("b/0.npy", "a/0.npy"))
    assert main(f"{command} a -o out".split()) == 1 and not result.exists()


def test_read_points_allows_a_replacement_but_no_change(meanwhile):
    meanwhile(lambda: lw.write_points("a/0.npy", cloud(5)))
    assert len(lw.read_points("a/0.npy")) == 300
    meanwhile(lambda: np.save("a/0.npy", cloud(9)))
    with pytest.raises(ValueError, match="changed while it was read"):
        lw.read_points("a/0.npy")


@pytest.mark.parametrize("rows", [1, 301])
def test_swap_refuses_an_input_that_is_saved_again(rows, monkeypatch, capsys):
    preadv = os.preadv

    def save_first(*arguments):
        np.save("a/0.npy", cloud(rows))
        return preadv(*arguments)

    monkeypatch.setattr(os, "preadv", save_first)
    assert main(["swap", "a/0.npy", "out.npy"]) == 1
    assert "changed while it was read" in capsys.readouterr().err and not os.path.exists("out.npy")
