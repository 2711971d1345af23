"""Times `lanewise swap` on a complex64 file beside a plain copy, and checks the result.

Element [i, j] is i + j * 1j. Both runs start with the input out of the page cache and end when
their output is on the disk. The files are deleted afterwards.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BAND_ROWS = 200
MAX_RESIDENT_BYTES = 4e9


def band(first: int, count: int, side: int) -> np.ndarray:
    values = np.empty((count, side), np.complex64)
    values.real = np.arange(first, first + count, dtype=np.float32)[:, None]
    values.imag = np.arange(side, dtype=np.float32)
    return values


def write_input(path: Path, side: int) -> None:
    with path.open("wb") as file:
        header = {"descr": "<c8", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for first in range(0, side, BAND_ROWS):
            file.write(band(first, min(BAND_ROWS, side - first), side).data)


def flush_and_evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(command: list[str], source: Path, target: Path) -> tuple[float, int]:
    """The command's seconds and peak resident bytes."""
    flush_and_evict(source)
    started = time.perf_counter()
    process = subprocess.Popen([*command, source, target])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    with target.open("rb") as file:
        os.fsync(file.fileno())
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def check_output(path: Path, side: int) -> int:
    """Compare whole rows from the first to the last, and return their number."""
    rows = np.unique(np.linspace(0, side - 1, 4000).astype(int))
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        if np.lib.format.read_array_header_1_0(file) != ((side, side), False, np.complex64):
            sys.exit("the result's header is wrong")
        start = file.tell()
        for row in rows:
            file.seek(start + int(row) * side * 8)
            if not np.array_equal(
                np.fromfile(file, np.complex64, side), np.arange(side) + row * 1j
            ):
                sys.exit(f"row {row} of the result is wrong")
    return len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=60_000)
    args = parser.parse_args()
    size = 8 * args.side**2
    if shutil.disk_usage(args.folder).free < 2 * size:
        sys.exit(f"{args.folder} needs {2 * size / 1e9:.0f} GB free; choose a smaller --side")

    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        source, target = Path(folder, "in.npy"), Path(folder, "out.npy")
        write_input(source, args.side)
        swap, resident = timed([sys.executable, "-m", "lanewise", "swap"], source, target)
        print(f"swap: {swap:.1f} s, {resident / 1e9:.2f} GB resident", flush=True)
        print(f"{check_output(target, args.side)} whole rows are right", flush=True)
        target.unlink()
        copy, _ = timed(["cp", "--reflink=never", "--sparse=never"], source, target)
        print(
            f"copy: {copy:.1f} s; the swap of {size / 1e9:.1f} GB took {swap / copy:.2f} times that"
        )
    if resident > MAX_RESIDENT_BYTES:
        sys.exit(f"the swap used more than {MAX_RESIDENT_BYTES / 1e9:g} GB")


if __name__ == "__main__":
    main()
