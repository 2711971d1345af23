"""The commands on a Dask cluster that only this machine can reach."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from deadly_job import workers_killed
from processes import dask_cluster
from reading import cloud

import lanewise as lw
from lanewise.cli import _cluster, main

distributed = pytest.importorskip("distributed")
VOXELIZE, DOWNSAMPLE = "voxelize --preset kitti-pillars --max-points 4", "downsample --voxel-size 9"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker process, which is started again if it dies, in another working directory."""
    # By default a local cluster gives up on a worker that is slow to come back.
    patience = {"distributed.deploy.lost-worker-timeout": "1h"}
    with (
        pytest.importorskip("dask").config.set(patience),
        dask_cluster(tmp_path_factory.mktemp("cluster"), 1) as cluster,
    ):
        yield cluster


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, cluster=None):
        """Return the numbers done, skipped and failed, and standard error."""
        where = f"--scheduler {cluster.scheduler_address}" if cluster else "-j 1"
        main(f"{command} --json {where}".split())
        text, errors = capsys.readouterr()
        return text and tuple(map(json.loads(text).get, ("done", "skipped", "failed"))), errors

    return run


def content(path):
    if path.suffix != ".npz":
        return path.read_bytes()
    with np.load(path) as result:
        return {key: (array.dtype, array.shape, array.tobytes()) for key, array in result.items()}


@pytest.mark.parametrize(("command", "suffix"), [(VOXELIZE, ".pcd.npz"), (DOWNSAMPLE, ".pcd")])
def test_a_cluster_gives_the_same_results(cluster, run, command, suffix):
    for i in range(6):
        lw.write_points(f"in/{i}.pcd", cloud(300) + np.float32(i / 8))
    os.truncate("in/5.pcd", 400)
    counts, errors = run(f"{command} in -o out", cluster)
    assert counts == (5, 0, 1) and "5.pcd: truncated" in errors
    assert run(f"{command} in -o out", cluster)[0] == (0, 5, 1)
    (named := Path(f"named{suffix}")).write_text("to be replaced")
    assert run(f"{command} in/0.pcd -o {named}", cluster)[0] == (1, 0, 0)
    run(f"{command} in -o here")
    there, here = ({p.name: content(p) for p in Path(f).glob("[!.]*")} for f in ("out", "here"))
    assert there == here and content(named) == here[f"0{suffix}"]


def test_another_version_is_refused(cluster, run, monkeypatch):
    lw.write_points("in/0.pcd", cloud(3))
    monkeypatch.setattr(lw, "__version__", "0.0.1")
    counts, errors = run(f"{VOXELIZE} in", cluster)
    assert not counts and "this is Lanewise 0.0.1, but the Dask cluster has" in errors
    monkeypatch.setattr(_cluster, "_check_versions", lambda *_: None)  # The worker joins late.
    counts, errors = run(f"{VOXELIZE} in", cluster)
    assert counts == (0, 0, 1) and "this is Lanewise 0.0.1" in errors


def test_a_worker_keeps_no_idle_memory(cluster, run):
    lw.write_points("a.npy", cloud(100_000))
    assert run(f"{VOXELIZE} a.npy -o a.npz", cluster)[0] == (1, 0, 0)
    with distributed.Client(cluster, set_as_default=False) as client:
        assert list(client.run(lw.release_memory).values()) == [0]


@pytest.mark.parametrize(("fatal", "repeats", "deaths"), [("always", 3, 2), ("once", 0, 1)])
def test_a_fatal_file_kills_at_most_two_workers(cluster, run, monkeypatch, fatal, repeats, deaths):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", repeats)
    there = partial(_cluster.run_on_cluster, address=cluster.scheduler_address)
    assert workers_killed(there, ["0", fatal, "1", "2"]) == deaths


def test_an_adaptive_cluster_starts_its_first_worker(run, tmp_path):
    lw.write_points("in/0.pcd", cloud(300))
    with dask_cluster(tmp_path, 0, processes=False, protocol="tcp") as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="20ms", wait_count=10**6)
        counts, errors = run(f"{VOXELIZE} in -o out", cluster)
    assert counts == (1, 0, 0) and "waiting for a worker" in errors


def test_a_cluster_that_loses_its_last_worker(run, tmp_path, monkeypatch):
    """The command says that it waits for the second try, and reports the file without a third."""
    monkeypatch.setattr(_cluster, "_QUIET_SECONDS", 0.05)
    workers, notes = [], []

    def start_a_worker(*note):
        notes.append(note)
        words = f"-m distributed.cli.dask_worker {address} --no-nanny --nthreads 1 --no-dashboard"
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        workers.append(
            subprocess.Popen(
                [sys.executable, *words.split(), "--host", "127.0.0.1"],
                env=os.environ | {"PYTHONPATH": paths, "DASK_TEMPORARY_DIRECTORY": str(tmp_path)},
            )
        )

    monkeypatch.setattr(_cluster, "say", start_a_worker)
    with dask_cluster(tmp_path, 0) as cluster:
        address = cluster.scheduler_address
        try:
            assert (
                workers_killed(partial(_cluster.run_on_cluster, address=address), ["always"]) == 2
            )
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert notes == [("note", f"waiting for a worker to join {address}")] * 2
