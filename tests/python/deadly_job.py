"""A job that kills its workers. They import this module, so it imports little."""

import os
import signal
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.cli._voxelize_job import VoxelizeJob
from lanewise.io.formats import ReadOptions


class Deadly(VoxelizeJob):
    """The file `always` kills its worker, and `once` does so one time, after writing its result."""

    def process(self, source, target):
        first = not target.exists()
        outcome = None if source.stem == "always" else super().process(source, target)
        if source.stem == "always" or (source.stem == "once" and first):
            source.with_name(f"killed-{os.getpid()}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return outcome


def workers_killed(run, names):
    """Give files of these names to `run`, check that only `always` fails, and count the deaths."""
    for name in names:
        np.save(f"{name}.npy", np.float32([[-10, 0, 0, 1]]))
    voxelizer = lw.Voxelizer.preset("kitti-pillars")
    job = Deadly(voxelizer, None, "mean", False, False, options=ReadOptions())
    outcomes = list(run(job, [(Path(f"{name}.npy"), Path(f"{name}.npz")) for name in names]))
    statuses = sorted((outcome.source.stem, outcome.status) for outcome in outcomes)
    assert statuses == sorted((name, "failed" if name == "always" else "done") for name in names)
    assert all("out of range" in o.warnings[0] for o in outcomes if o.status == "done")
    return len(list(Path().glob("killed-*")))
