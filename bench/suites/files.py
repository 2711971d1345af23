"""The readers, the writers and the commands, against what a user would write in their place."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import lanewise as lw
from bench.harness import Contest, Group, Target, optional
from bench.scans import street_map

laspy = optional("laspy")

ROWS = {"small": 1000, "large": 1_000_000}
READERS = {
    "bin": lambda path: np.fromfile(path, np.float32).reshape(-1, 4),
    "npy": np.load,
    "csv": partial(np.loadtxt, delimiter=",", skiprows=1),
    "las": laspy and (lambda path: laspy.read(path).xyz),
}
WRITERS = {
    "bin": lambda path, points: points.tofile(path),
    "npy": np.save,
    "csv": partial(np.savetxt, fmt="%.9g", delimiter=",", header="x,y,z,intensity", comments=""),
}
# Each command's words before its output, and a script that does its job from x to the file y.
COMMANDS = {
    "swap": ([], "np.save(y, x.T.copy())"),
    "downsample": (["--voxel-size", "0.1", "-o"], "np.save(y, lw.downsample(x, 0.1))"),
    "voxelize": (
        ["--preset", "kitti-second", "-o"],
        "np.savez(y, **lw.Voxelizer.preset('kitti-second')(x)._asdict())",
    ),
}


@cache
def folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


def saved(suffix: str, rows: int) -> tuple[Path, Any]:
    path, points = Path(folder().name, f"scan.{suffix}"), street_map(1)[:rows]
    lw.write_points(path, points)
    return path, points


def same_points(found: Any, points: Any) -> bool:
    return np.allclose(found[:, :3], points[:, :3], rtol=0, atol=1e-3)


def read(suffix: str, rows: int) -> Contest:
    path, points = saved(suffix, rows)
    ours, peer = partial(lw.read_points, path), partial(READERS[suffix], path)
    name = "laspy" if suffix == "las" else "NumPy"
    return Contest(ours, lambda: same_points(ours(), points), {name: peer}, settles=False)


def write(suffix: str, rows: int) -> Contest:
    """Unlike the peer, Lanewise flushes the file and then puts it in place."""
    path, points = saved(suffix, rows)
    return Contest(
        partial(lw.write_points, path, points),
        lambda: same_points(READERS[suffix](path), points),
        {"NumPy": partial(WRITERS[suffix], path, points)},
        settles=False,
    )


def python(*arguments: object) -> None:
    """Run another interpreter, on as many threads as this one uses."""
    environment = {**os.environ, "LANEWISE_NUM_THREADS": str(lw.get_num_threads())}
    words = [sys.executable, *map(str, arguments)]
    subprocess.run(words, env=environment, stdout=subprocess.DEVNULL, check=True)


def command(name: str, rows: int) -> Contest:
    (source, _), (options, job) = saved("npy", rows), COMMANDS[name]
    suffix = "npz" if name == "voxelize" else "npy"
    mine, theirs = (source.with_name(f"{stem}.{suffix}") for stem in ("mine", "theirs"))
    imports = "import sys, numpy as np" + ", lanewise as lw" * ("lw." in job)
    text = f"{imports}; x, y = np.load(sys.argv[1]), sys.argv[2]; {job}"
    ours = partial(python, "-m", "lanewise", name, source, *options, mine)
    script = partial(python, "-c", text, source, theirs)

    def check() -> bool:
        ours()
        script()
        results = (np.load(path) for path in (mine, theirs))
        return np.array_equal(*(x["voxels"] if suffix == "npz" else x for x in results))

    return Contest(ours, check, {"a script": script}, settles=False)


def groups() -> Iterator[Group]:
    kinds = {
        "read_points": (read, [suffix for suffix in READERS if READERS[suffix]]),
        "write_points": (write, WRITERS),
        "the commands": (command, COMMANDS),
    }
    for title, (contest, names) in kinds.items():
        cases = {
            f"{name}, {size}": partial(contest, name, rows)
            for size, rows in ROWS.items()
            for name in names
        }
        yield Group(title, cases, against_peer=Target(worst=1), one_thread_only=True)
