"""`lanewise voxelize` on folders: names, reruns, bad files and kills."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.cli import _console, main
from lanewise.cli._lock import locked

OPTIONS = "--preset kitti-pillars --max-points 4"


def write_clouds(names, count=300):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        points = np.random.default_rng(seed).uniform((0, -9, -3, 0), (9, 9, 1, 1), (count, 4))
        if name.endswith(".csv"):
            np.savetxt(name, points, delimiter=",")
        else:
            np.save(name, points.astype(np.float32))


def contents(folder):
    """Every array of every result, by relative name."""
    found = {}
    for path in Path(folder).rglob("*.npz"):
        with np.load(path) as result:
            arrays = {key: (a.dtype, a.shape, a.tobytes()) for key, a in result.items()}
        found[str(path.relative_to(folder))] = arrays
    return found


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        """Returns the numbers done, skipped and failed, and standard error."""
        workers = "" if "--scheduler" in arguments else "-j 1"
        code = main(shlex.split(f"voxelize {OPTIONS} --json {workers} {arguments}"))
        text, errors = capsys.readouterr()
        report = json.loads(text)
        assert code == (1 if report["failed"] else 0)
        return (report["done"], report["skipped"], report["failed"]), errors

    return run


def test_each_input_gets_its_own_result(run):
    names = ["a/0.npy", "a/0.csv", "a/deep/0.npy", "b/0.npy"]
    write_clouds([*names, "a/.hidden/0.npy"])
    Path("a/notes.md").touch()
    os.symlink("..", "a/deep/circle")
    assert run("a b a/0.npy -o out -j 2") == ((4, 0, 0), "")
    results = contents("out")
    assert set(results) == {f"{name}.npz" for name in names}
    voxelizer = lw.Voxelizer.preset("kitti-pillars", max_points=4)
    for name in names:
        assert results[f"{name}.npz"]["voxels"][2] == voxelizer(lw.read_points(name))[0].tobytes()
    assert run("a -o only --glob '*.csv'")[0] == (1, 0, 0)
    assert set(contents("only")) == {"0.csv.npz"}


def test_a_rerun_does_only_what_changed(run):
    write_clouds([f"in/{i}.npy" for i in range(4)])
    assert run("in -o out")[0] == (4, 0, 0)
    assert run("in -o out")[0] == (0, 4, 0)
    write_clouds(["in/0.npy"], count=301)
    os.remove("out/1.npy.npz")
    os.truncate("out/2.npy.npz", 100)
    assert run("in -o out")[0] == (3, 1, 0)
    for change in ("--force", "--max-voxels 9", "--mode mean", "--fields x,y,z", "--order sorted"):
        run("in -o out")
        assert run(f"in -o out {change}")[0] == (4, 0, 0)
    run("in -o pillars --mode pillars")
    assert run("in -o pillars --mode pillars --no-z-offset")[0] == (4, 0, 0)
    os.rename("in", "moved")
    assert run("moved -o out --order sorted")[0] == (0, 4, 0)


def twins():
    """Two inputs that differ in nothing but their content and their folder."""
    write_clouds(["a/0.npy", "b/0.npy"])
    for name in ("a/0.npy", "b/0.npy"):
        os.utime(name, ns=(10**18, 10**18))


def test_a_moved_inputs_result_is_neither_taken_nor_replaced(run):
    twins()
    run("a -o out")
    before = contents("out")
    os.rename("a", "moved")
    for options in ("", "--mode mean"):
        counts, errors = run(f"b -o out {options}")
        assert counts == (0, 0, 1) and "result of another input" in errors
    assert run("moved -o out")[0] == (0, 1, 0)
    shutil.copytree("moved", "copied", copy_function=shutil.copyfile)
    assert run("copied -o out")[0] == (0, 1, 0)
    assert contents("out") == before
    assert run("moved -o out --mode mean")[0] == (1, 0, 0)


def test_new_content_under_the_old_name_size_and_time_is_not_done(run):
    twins()
    run("a -o out")
    os.replace("b/0.npy", "a/0.npy")
    assert run("a -o out")[0] == (1, 0, 0)


def test_a_rerun_does_not_read_untouched_inputs(run, monkeypatch):
    write_clouds(["in/0.npy"])
    run("in -o out")
    monkeypatch.delattr("lanewise.cli._identity._digest")
    assert run("in -o out")[0] == (0, 1, 0)


def test_results_without_a_digest_go_by_size_and_time(run):
    twins()
    run("a -o out")
    with np.load("out/0.npy.npz") as file:
        result = dict(file)
    source = json.loads(result["source"].item())
    result["source"] = json.dumps({key: source[key] for key in ("path", "size", "mtime_ns")})
    np.savez("out/0.npy.npz", **result)
    assert run("a -o out")[0] == (0, 1, 0)
    assert run("b -o out")[0] == (0, 0, 1)
    os.rename("a", "moved")
    assert run("moved -o out")[0] == (0, 1, 0)
    os.utime("b/0.npy")
    assert run("b -o out")[0] == (0, 0, 1)


def test_a_table_among_scans_gets_a_word(run):
    write_clouds(["in/scans/0.npy"])
    Path("in/poses.txt").write_text("1 0 0 4 0 1 0 0 0 0 1 0\n" * 20)
    Path("in/speeds.txt").write_text("1.5 0.5 0.25\n" * 20)
    Path("in/cloud.txt").write_text("x y z\n1.5 0.5 0.25\n")
    poses, speeds = run("in")[1].splitlines()
    assert "poses.txt: holds rotations" in poses
    assert "speeds.txt: has no header" in speeds and "--glob '*.npy'" in speeds
    assert run("in/speeds.txt")[1] == run("in --glob '*.npy'")[1] == ""


def test_a_record_dtype_is_a_setting_and_a_limit_is_not(run):
    os.mkdir("in")
    np.array([(1, 2, 0, 9)], "f4,f4,f4,u2").tofile("in/0.bin")
    Path("in/1.csv").write_text("1.5,0.5,0.25\n")
    assert run("in -o out --dtype f4,f4,f4,u2 --max-line-length 5")[0] == (1, 0, 1)
    assert np.load("out/0.bin.npz")["voxels"][0, 0].tolist() == [1, 2, 0, 9]
    assert run("in -o out --dtype f4,f4,f4,u2")[0] == (1, 1, 0)
    assert run("in -o out --dtype f4,f4,f4,i2")[0] == (2, 0, 0)


def test_a_looping_link_costs_at_most_itself(run):
    write_clouds(["in/0.npy"])
    os.symlink("self", "in/self")
    os.symlink("0.npy/below", "in/through_a_file")
    assert run("in -o out") == ((1, 0, 0), "")
    os.symlink("loop.npz", "in/loop.npz")
    counts, errors = run("in -o out")
    assert counts == (0, 1, 1) and "in/loop.npz: Too many levels" in errors


def test_folders_that_link_to_each_other_are_visited_once(run):
    write_clouds([*(f"in/{i}/0.npy" for i in range(5)), "elsewhere/0.npy"])
    for i in range(5):
        os.symlink("../../elsewhere", f"in/{i}/far")
        for other in range(5):
            os.symlink(f"../{other}", f"in/{i}/to{other}")
    assert run("in -o out")[0] == (6, 0, 0)
    assert set(contents("out")) == {"0/far/0.npy.npz", *(f"{i}/0.npy.npz" for i in range(5))}


@pytest.mark.parametrize("output", ["in", "in/out"])
def test_results_are_not_taken_for_inputs(run, output):
    write_clouds(["in/0.npy"])
    assert run(f"in -o {output}")[0] == (1, 0, 0)
    assert run(f"in -o {output}")[0] == (0, 1, 0)


def test_other_files_are_replaced_only_by_force(run):
    write_clouds(["a/0.npy", "b/0.npy", "b/1.npy", "b/2.npy", "b/3.npy", "b/4.npy"])
    run("a -o out")
    np.savez("out/1.npy.npz", precious=1)
    np.savez("out/2.npy.npz", format_version=2)
    Path("out/3.npy.npz").write_text("not an archive")
    Path("out/4.npy.npz").write_bytes(Path("out/1.npy.npz").read_bytes()[:99])
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert main(shlex.split(f"voxelize b/0.npy -o out {OPTIONS}")) == 1
    counts, errors = run("b -o out")
    assert counts == (0, 0, 5) and all(path.read_bytes() == data for path, data in before.items())
    for reason in ("result of another input", "not a result of this command", "format version 2"):
        assert reason in errors
    assert run("b -o out --force")[0] == (5, 0, 0)


def test_arrays_added_to_a_result_are_lost_only_by_force(run):
    write_clouds(["in/0.npy"])
    run("in -o out")
    np.savez("out/0.npy.npz", **dict(np.load("out/0.npy.npz")), labels=[7])
    before = contents("out")
    assert run("in -o out")[0] == (0, 1, 0)
    counts, errors = run("in -o out --mode mean")
    assert counts == (0, 0, 1) and "also holds labels" in errors and contents("out") == before
    assert run("in -o out --mode mean --force")[0] == (1, 0, 0)
    assert run("in -o out")[0] == (1, 0, 0)


@pytest.mark.parametrize("options", ["", "--compress"])
def test_an_edited_array_is_lost_only_by_force(run, options):
    write_clouds(["in/0.npy"])
    run(f"in -o out {options}")
    np.savez("out/0.npy.npz", **dict(np.load("out/0.npy.npz")))  # Saving it again is no edit.
    assert run(f"in -o out --mode mean {options}")[0] == (1, 0, 0)
    result = dict(np.load("out/0.npy.npz"))
    result["features"][0, 0] += 1
    np.savez("out/0.npy.npz", **result)
    before = contents("out")
    counts, errors = run("in -o out")
    assert counts == (0, 0, 1) and "has edited features" in errors and contents("out") == before
    assert run("in -o out --force")[0] == (1, 0, 0)


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("features", [7], "also holds features"),
        ("statistics", '{"points": 1}', "has edited statistics"),
        ("checksums", "nope", "has edited checksums"),
        ("checksums", "[1]", "has edited checksums"),
    ],
)
def test_any_other_edit_is_kept_too(run, key, value, reason):
    write_clouds(["in/0.npy"])
    run("in -o out")
    np.savez("out/0.npy.npz", **{**np.load("out/0.npy.npz"), key: value})
    before = contents("out")
    counts, errors = run("in -o out --mode mean")
    assert counts == (0, 0, 1) and reason in errors and contents("out") == before


def test_a_result_never_replaces_another_input(run, capsys):
    write_clouds(["in/0.npy"])
    np.savez("in/0.npy.npz", np.ones((5, 3)))
    assert main(shlex.split(f"voxelize in -o in --force {OPTIONS}")) == 1
    assert "would replace the input in/0.npy.npz" in capsys.readouterr().err
    assert lw.read_points("in/0.npy.npz").shape == (5, 3)


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_files_are_reported_and_the_rest_go_on(run, jobs):
    write_clouds([f"in/{i}.npy" for i in range(4)])
    os.truncate("in/1.npy", 200)
    os.symlink("nowhere", "in/2.bin")
    counts, errors = run(f"in -o out -j {jobs}")
    assert counts == (3, 0, 2) and len(errors.splitlines()) == 2
    assert "in/1.npy: truncated at byte 200" in errors and "in/2.bin: No such file" in errors
    assert sorted(os.listdir("out")) == ["0.npy.npz", "2.npy.npz", "3.npy.npz"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
def test_stopped_midway_and_rerun_equals_a_clean_run(run, stop):
    total = 12
    write_clouds([f"in/{i}.npy" for i in range(total)], count=2000)
    command = [sys.executable, "-m", "lanewise", *f"voxelize in -o out -j 2 {OPTIONS}".split()]
    os.mkdir("out")
    # The lock keeps one result back, so the run cannot end before it is stopped.
    with (
        locked(Path("out/5.npy.npz")),
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            start_new_session=True,
            # A shell starts background commands with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        try:
            while len(list(Path("out").glob("*.npz"))) < 3 and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(stop)
            # The workers hold the pipe too, so this also shows that they have all ended.
            errors = process.communicate(timeout=120)[1].decode()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in errors
    finished = len(contents("out"))
    assert 3 <= finished < total
    assert run("in -o out")[0] == (total - finished, finished, 0)
    run("in -o clean")
    assert contents("out") == contents("clean")


def test_progress_is_a_bar_on_a_terminal_and_whole_lines_in_a_log(run, monkeypatch):
    write_clouds(["in/0.npy", "in/1.npy"])
    monkeypatch.setattr(_console, "_LOG_SECONDS", 1e-9)
    lines = run("in")[1].split("\n")
    assert lines[0].startswith("lanewise: progress: 50%, 1 of 2, ") and len(lines) == 3
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "| 0/2 [" in run("in")[1]


def test_columns_apply_to_binary_pts_files_and_not_to_text(run):
    points = np.random.default_rng(0).uniform((0, -9, -3, 0), (9, 9, 1, 1), (300, 4))
    os.mkdir("in")
    points.astype(np.float32).tofile("in/binary.pts")
    np.savetxt("in/text.pts", points)
    assert run("in -o out --columns 4") == ((2, 0, 0), "")
    for name in ("binary", "text"):
        with np.load(f"out/{name}.pts.npz") as result:
            assert json.loads(result["statistics"].item())["kept"] == 300
