"""The command line when workers die, Ctrl-C is pressed, or output has nowhere to go."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from deadly_job import workers_killed

import lanewise as lw
from lanewise.cli import _workers, main

VOXELIZE = ["voxelize", "--preset", "kitti-pillars"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    search = [str(Path(lw.__file__).parents[1]), str(Path(__file__).parent)]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(search))
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.float32([[10, 0, 0, 1], [20, 0, 0, 1]]))


def test_a_dead_worker_fails_one_file_and_skips_none():
    names = ["always", "0", "1", "once", "2", "3"]
    assert workers_killed(lambda job, tasks: _workers.run_locally(job, tasks, 2), names) == 3


class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


def swallow():
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def disguise():
    swallow()
    raise ImportError("initialization failed")


@pytest.mark.parametrize("press", [swallow, disguise, Finalizer])
@pytest.mark.parametrize(
    "command",
    [
        [*VOXELIZE, "a.npy", "b.npy", "-j", "1"],
        [*VOXELIZE, "a.npy", "b.npy", "-j", "1", "-o", "."],
        ["downsample", "a.npy", "--voxel-size", "1", "-o", "c.ply", "--json"],
        ["swap", "a.npy", "c.npy"],
    ],
    ids=" ".join,
)
def test_ctrl_c_stops_the_run_even_if_a_library_hides_it(command, press, monkeypatch, capsys):
    os.link("a.npy", "b.npy")
    read_magic, reads = np.lib.format.read_magic, []

    def interrupted(file):
        reads.append(file)
        if len(reads) == 1:
            press()
        return read_magic(file)

    monkeypatch.setattr(np.lib.format, "read_magic", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(command) == 130
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    text, errors = capsys.readouterr()
    assert not text and len(errors.splitlines()) == len(reads) == 1
    assert sorted(os.listdir()) == ["a.npy", "b.npy"]


# The workers import this script too. Each file takes for ever, and so may the clean-up.
ENDLESS = """
import sys, time
from pathlib import Path
from lanewise.cli import _voxelize_job, _workers, main

def process(self, source, target):
    try:
        Path(f"started-{source.stem}").touch()
        time.sleep(1000)
    finally:
        Path(f"stopping-{source.stem}").touch()
        time.sleep(CLEANUP)

_voxelize_job.VoxelizeJob.process = process
_workers._CLEANUP_SECONDS = 1000
if __name__ == "__main__":
    sys.exit(main())
"""


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_starts_no_file_and_a_second_waits_for_nothing(jobs, presses):
    os.mkdir("in")
    for i in range(9):
        os.link("a.npy", f"in/{i}.npy")
    Path("endless.py").write_text(ENDLESS.replace("(CLEANUP)", f"({1000 * (presses - 1)})"))
    with subprocess.Popen(
        [sys.executable, "endless.py", *VOXELIZE, "in", "-j", str(jobs)],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            for stage in ["started-*", "stopping-*"][:presses]:
                deadline = time.monotonic() + 120
                while len(list(Path().glob(stage))) < jobs:
                    assert process.poll() is None and time.monotonic() < deadline
                    time.sleep(0.01)
                os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole group.
            errors = process.communicate(timeout=120)[1].decode()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130 and len(errors.splitlines()) <= 1
    assert len(list(Path().glob("started-*"))) == jobs


@pytest.mark.parametrize(
    ("redirection", "code"), [(">&-", 0), ("2>&-", 0), (">&- 2>&-", 0), (">/dev/full", 1)]
)
def test_closed_output(redirection, code):
    command = [sys.executable, "-m", "lanewise", *VOXELIZE, ".", "-o", "out"]
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    done = subprocess.run([*shell, *command], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (code, code)
    assert np.load("out/a.npy.npz")["num_points"].tolist() == [1, 1]


@pytest.mark.parametrize("argument", ["info", "--help"])
def test_a_pipe_that_nobody_reads(argument):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "lanewise", argument]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


@pytest.mark.parametrize(
    "command",
    [
        ["swap", "a.npy", "loop.npz"],
        ["swap", "a.npy", "loop.npz/b.npy"],
        ["swap", "loop.npz", "b.npy"],
        [*VOXELIZE, "loop.npz"],
        [*VOXELIZE, "a.npy", "-o", "loop.npz"],
        [*VOXELIZE, "a.npy", "-o", "loop.npz/"],
    ],
    ids=" ".join,
)
def test_a_looping_link_gets_one_line(command, capsys):
    os.symlink("loop.npz", "loop.npz")
    assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "loop.npz" in line and "Too many levels" in line


@pytest.mark.parametrize(("name", "cause"), [("a.npy", "truncated"), ("b.npy", "No such file")])
def test_json_when_the_only_file_fails(name, cause, capsys):
    os.truncate("a.npy", 130)
    assert main([*VOXELIZE, name, "--json", "-o", "out.npz"]) == 1
    report = json.loads(capsys.readouterr().out)
    (file,) = report["files"]
    assert (report["failed"], file["input"], file["output"]) == (1, name, None)
    assert cause in file["error"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
@pytest.mark.parametrize("command", [[*VOXELIZE, "a.npy", "-o"], ["swap", "a.npy"]])
def test_a_replaced_file_keeps_its_permissions(command, mode):
    Path("out.npz").touch()
    os.chmod("out.npz", mode)
    assert main([*command, "out.npz"]) == 0
    assert os.stat("out.npz").st_mode & 0o777 == mode and os.path.getsize("out.npz")


def test_control_characters_in_a_name_leave_an_svg_valid():
    pytest.importorskip("matplotlib")
    os.rename("a.npy", name := "a\x01\x1b\uffff--><.npy")
    assert main([*VOXELIZE, name, "--plot", "a.svg"]) == 0
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
