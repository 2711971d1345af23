"""What reading text clouds costs, beside np.loadtxt: python -m bench.read_text [POINTS ...].

Each read runs in a new process. Time is the least processor time of the rounds, and memory is the
growth of the peak resident size over the size of the result.
"""

from __future__ import annotations

import argparse
import io
import multiprocessing
import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import lanewise as lw

_BLOCK = 10_000  # The files repeat this many points.
_NAMES = ("x", "y", "z", "intensity")


def _files(count: int) -> dict[str, tuple[str, str]]:
    """The header and the repeated rows of each file."""
    points = np.random.default_rng(0).uniform((-80, -80, -3, 0), (80, 80, 3, 1), (_BLOCK, 4))
    np.savetxt(text := io.StringIO(), points, "%.6f", ",")
    rows, names = text.getvalue(), ",".join(_NAMES) + "\n"
    properties = "".join(f"property float {name}\n" for name in _NAMES)
    spaced = rows.replace(",", " ")
    return {
        "clean.csv": (names, rows),
        "missing_cells.csv": (names, re.sub(r"[\d.]+7\n", "\n", rows)),
        "decimal_commas.csv": (names.replace(",", ";"), rows.replace(",", ";").replace(".", ",")),
        "ascii.pcd": (f"FIELDS {' '.join(_NAMES)}\nPOINTS {count}\nDATA ascii\n", spaced),
        "ascii.ply": (
            f"ply\nformat ascii 1.0\nelement vertex {count}\n{properties}end_header\n",
            spaced,
        ),
    }


def _status_bytes(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])


def _measure(path: Path, peer: bool) -> tuple[float, int, int, int]:
    """The seconds, the growth in bytes, and the result's bytes and rows."""
    warnings.simplefilter("ignore")
    lw.read_points(path.with_name("first.csv"))  # This imports the readers.
    before, started = _status_bytes("VmRSS"), time.process_time()
    points = np.loadtxt(path, delimiter=",", skiprows=1) if peer else lw.read_points(path)
    return (
        time.process_time() - started,
        _status_bytes("VmHWM") - before,
        points.nbytes,
        len(points),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        Path(folder, "first.csv").write_text("1,2,3\n")
        for repeats in (max(1, points // _BLOCK) for points in args.points):
            times = []
            for name, (header, rows) in _files(repeats * _BLOCK).items():
                with (path := Path(folder, name)).open("w") as file:
                    file.writelines([header, *[rows] * repeats])
                for peer in (True, False) if name == "clean.csv" else (False,):
                    runs = [pool.apply(_measure, (path, peer)) for _ in range(args.rounds)]
                    seconds, growth, size, count = min(runs)
                    assert count == repeats * _BLOCK
                    times.append(seconds)
                    print(
                        f"{count:>10} {'np.loadtxt' if peer else name:<20}{seconds:6.2f} s"
                        f"{times[0] / seconds:6.2f}x as fast{growth / size:6.2f}x the result"
                    )
                path.unlink()


if __name__ == "__main__":
    main()
