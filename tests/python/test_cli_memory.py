"""The commands under a limit on memory."""

import os
import signal
import tracemalloc

import numpy as np
import pytest
from processes import run_python
from reading import cloud

import lanewise as lw
from lanewise.cli import _memory, _run, _workers, main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lw.write_points("in/a.npy", cloud(300))


@pytest.fixture
def cgroup(monkeypatch):
    """Makes it seem that a cgroup leaves this process only so many bytes."""

    def limit(free):
        with open("/proc/self/statm") as file:
            resident = int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
        monkeypatch.setattr(_memory, "usable_memory", lambda: resident + free)

    return limit


@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_swap_stays_within_ulimit(limit, field):
    np.save("a.npy", array := np.random.default_rng(0).integers(0, 1 << 62, (2000, 1500)))
    code = f"""
        import resource, tqdm
        from lanewise.cli import main
        used = int(open("/proc/self/statm").read().split()[{field}]) * resource.getpagesize()
        resource.setrlimit(resource.{limit}, (used + 16_000_000,) * 2)
        sys.exit(main(["swap", "a.npy", "b.npy"]))
    """
    run_python(code, LANEWISE_NUM_THREADS="1")
    assert np.array_equal(np.load("b.npy"), array.T)


@pytest.mark.parametrize("options", [[], ["--memory", "1G"]])
def test_swap_stays_within_a_cgroup(cgroup, options):
    np.save("a.npy", np.zeros((1500, 1000)))
    assert main(["swap", "in/a.npy", "b.npy"]) == 0  # This imports what the command needs.
    cgroup(4_000_000)
    tracemalloc.start()
    try:
        assert main(["swap", "a.npy", "b.npy", *options]) == 0
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_a_file_near_the_limit_gives_its_result(cgroup, capfd):
    cgroup(1 << 20)
    command = "downsample in/a.npy --voxel-size 9 --chunk-points 99 -o b.npy"
    assert main(command.split()) == 0 and not capfd.readouterr().err
    assert np.array_equal(np.load("b.npy"), lw.downsample(cloud(300), 9))


class Killer:
    """It kills the process that unpickles it."""

    def __call__(self, *_):
        raise AssertionError("the work was done in the command's own process")

    def __reduce__(self):
        return signal.raise_signal, (int(signal.SIGKILL),)


def test_a_file_that_reaches_the_limit_gets_one_line(cgroup, monkeypatch, capfd):
    cgroup(1 << 20)
    monkeypatch.setattr(_run, "_run_one", Killer())
    assert main(["voxelize", "in/a.npy", "--preset", "kitti-pillars"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "in/a.npy: its worker was killed, perhaps for lack of memory" in line


@pytest.mark.parametrize(("usable", "pools"), [(1 << 20, [1]), (600 << 20, [2]), (1 << 60, [3])])
def test_workers_fit_the_limit(usable, pools, monkeypatch):
    started = []
    monkeypatch.setattr(_memory, "usable_memory", lambda: usable)
    monkeypatch.setattr(_workers, "get_num_threads", lambda: 64)
    monkeypatch.setattr(_workers, "_run_pool", lambda _, __, n: started.append(n) or empty())
    os.link("in/a.npy", "in/b.npy")
    os.link("in/a.npy", "in/c.npy")
    main(["voxelize", "in", "--preset", "kitti-pillars"])
    assert started == pools


def empty():
    yield from ()
    return []


def test_a_small_file_needs_no_worker(cgroup, tmp_path):
    cgroup(1 << 30)
    assert not _memory.may_reach_a_limit(tmp_path / "in/a.npy")


@pytest.fixture
def pyarrow():
    pyarrow = pytest.importorskip("pyarrow")
    table = pyarrow.table({axis: np.float32([1, 2]) for axis in "xyz"})
    pytest.importorskip("pyarrow.feather").write_feather(table, "a.feather")
    return pyarrow


def test_a_feather_file_needs_no_pool_of_threads(pyarrow):
    """Arrow waits for ever if a limit keeps one of them from starting."""
    code = """
        import os, pyarrow.dataset, lanewise
        before = len(os.listdir("/proc/self/task"))
        lanewise.read_points("a.feather")
        assert len(os.listdir("/proc/self/task")) <= before + 1
    """
    run_python(code)


def test_a_feather_file_is_not_called_damaged_for_lack_of_memory(pyarrow, monkeypatch):
    def fail(*_):
        raise OSError("LZ4 decompress failed: ERROR_allocation_failed")

    monkeypatch.setattr(pyarrow.ipc, "open_file", fail)
    with pytest.raises(MemoryError):
        lw.read_points("a.feather")
