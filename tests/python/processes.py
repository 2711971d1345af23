"""Runs code in a process of its own, where it may fork, exhaust memory or change settings."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import lanewise as lw

PRELUDE = "import os, sys, threading\nimport numpy as np\nimport lanewise as lw\n"


def run_python(code, **environment):
    """Return what the code prints. A failure, a crash or a hang fails the test."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LANEWISE_")}
    path = [str(Path(lw.__file__).parents[1]), str(Path(__file__).parent)]
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env=inherited | {"PYTHONPATH": os.pathsep.join(path)} | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def dask_cluster(folder, workers, **options):
    """Return a cluster of single-threaded workers that only this machine can reach."""
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=folder / "dask",
        **options,
    )
