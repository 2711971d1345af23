"""The command line with odd names, deep trees, unwritable outputs, and nothing to read."""

import json
import os
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.cli import main

VOXELIZE = ["voxelize", "--preset", "kitti-pillars", "-j", "1"]
DOWNSAMPLE = ["downsample", "--voxel-size", "1", "-j", "1"]
both_commands = pytest.mark.parametrize("command", [VOXELIZE, DOWNSAMPLE], ids=lambda c: c[0])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(lw.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")


def write_cloud(path, points=1):
    np.savetxt(path, [[10 + 2 * i, 0.5, 0.5] for i in range(points)])


def voxels_in(path):
    return len(np.load(path)["coors"] if path.endswith(".npz") else lw.read_points(path))


@both_commands
@pytest.mark.parametrize("letter", ["a", "点"])
def test_names_of_up_to_255_bytes(command, letter, capsys):
    def filler(size):
        return letter * (size // len(letter.encode()))

    # The last two names differ only in the middle, which is the part that gets cut.
    names = [filler(240), filler(243), filler(246)]
    names += [f"{filler(210)}-{i}{filler(39)}" for i in (1, 2)]
    for points, name in enumerate(names, 1):
        write_cloud(f"in/{name}.xyz", points)

    for status in ("done", "skipped"):
        assert main([*command, "in", "-o", "out", "--json"]) == 0
        files = json.loads(capsys.readouterr().out)["files"]
        assert [file["status"] for file in files] == [status] * len(names)
    suffix = ".xyz.npz" if command is VOXELIZE else ".xyz.csv"
    outputs = {Path(file["input"]).stem: file["output"] for file in files}
    for points, name in enumerate(names, 1):
        assert voxels_in(outputs[name]) == points
        assert outputs[name].endswith(suffix) and outputs[name].isprintable()
    assert [outputs[name] for name in names[:3]] == [f"out/{name}{suffix}" for name in names[:3]]

    assert main([*command, f"in/{names[-1]}.xyz", "-o", "alone/"]) == 0
    assert voxels_in(outputs[names[-1]].replace("out/", "alone/")) == len(names)


def test_a_long_name_that_the_user_chose_is_kept():
    write_cloud("in/a.xyz")
    assert main([*DOWNSAMPLE, "in/a.xyz", "-o", name := "a" * 251 + ".ply"]) == 0
    assert voxels_in(name) == 1


# The inputs below are damaged, so an error about the output shows that it was checked first.
@pytest.mark.parametrize(
    "arguments",
    [
        [*VOXELIZE, "in/a.ply", "-o", "file/deep/a.npz"],
        [*DOWNSAMPLE, "in/a.ply", "-o", "file/deep/a.ply"],
        [*VOXELIZE, "in/a.ply", "-o", "a.npz", "--plot", "file/deep/a.png"],
        ["swap", "in/a.ply", "file/deep/a.npy"],
    ],
    ids=" ".join,
)
def test_a_file_in_place_of_the_outputs_folder_is_found_first(arguments, capsys):
    if "--plot" in arguments:
        pytest.importorskip("matplotlib")
    Path("in/a.ply").write_text("damaged")
    Path("file").touch()
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{arguments[-1]}: cannot be written" in line and "Not a directory" in line
    assert sorted(os.listdir()) == ["file", "in"]


def run_unprivileged(*arguments):
    """Run the command in a process that permissions apply to, even if this one is root's."""
    command = [sys.executable, "-m", "lanewise", *arguments]
    if os.geteuid() == 0:
        drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        os.mkdir("probe", 0o555)
        denied = shutil.which("setpriv") and (
            subprocess.run([*drop, "test", "!", "-w", "probe"], capture_output=True).returncode == 0
        )
        os.rmdir("probe")
        if not denied:
            pytest.skip("root may write anywhere, and setpriv cannot take that right away")
        command = drop + command
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@both_commands
@pytest.mark.parametrize("source", ["in", "in/a.ply"])
def test_a_read_only_output_gets_one_line_before_any_work(command, source):
    for name in "abc":
        Path(f"in/{name}.ply").write_text("damaged")
    os.mkdir("out", 0o555)
    done = run_unprivileged(*command, source, "-o", "out")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "cannot be written" in line and "Permission denied" in line


@pytest.mark.parametrize(
    ("command", "locked"), [(VOXELIZE, "out"), (DOWNSAMPLE, "out"), (DOWNSAMPLE, "out/.lanewise")]
)
def test_finished_results_in_a_read_only_folder_still_count(command, locked):
    write_cloud("in/a.xyz")
    assert main([*command, "in", "-o", "out"]) == 0
    Path("in/b.ply").write_text("damaged")
    os.chmod(locked, 0o555)
    done = run_unprivileged(*command, "in", "-o", "out", "--json")
    os.chmod(locked, 0o755)
    finished, new = json.loads(done.stdout)["files"]
    assert finished["status"] == "skipped" and "cannot be written" in new["error"]


@pytest.mark.parametrize(
    ("names", "options", "reason"),
    [
        ([], [], "there are no files"),
        ([".a.xyz"], [], "passed over 1 hidden file or folder"),
        (["a.obj", "b.obj"], [], "passed over 2 files without a known suffix (.bin "),
        (["a.xyz"], ["--glob", "*.ply"], "passed over 1 file that --glob '*.ply' does not match"),
        (["a.xyz"], ["--glob", "in/*.xyz"], "it matches file names, not paths"),
        (["a.obj", ".b", ".c"], [], "2 hidden files or folders and 1 file without a known"),
    ],
)
def test_an_empty_search_says_what_it_passed_over(names, options, reason, capsys):
    for name in names:
        write_cloud(f"in/{name}")
    assert main([*VOXELIZE, "in", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "nothing to read in in: " in line and reason in line


@both_commands
def test_an_empty_search_counts_the_commands_own_results(command, capsys):
    write_cloud("in/a.xyz")
    assert main([*command, "in", "-o", "out"]) == 0
    assert main([*command, "out", "-o", "out"]) == 1
    assert capsys.readouterr().err.endswith("out: passed over 1 result of this command\n")


@both_commands
def test_a_tree_deeper_than_pythons_stack(command, capsys):
    folders = ["in" + "/d" * depth for depth in range(1, 301)]
    os.makedirs(folders[-1])
    write_cloud(f"{folders[-1]}/a.xyz")
    assert main([*command, "in"]) == 0  # Imports need a deep stack of their own.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(traceback.extract_stack()) + 200)
    try:
        assert main([*command, "in", "-o", "out"]) == main([*command, "in", "-o", "out"]) == 0
        assert main([*command, "in", "-o", "new" + "/d" * 300]) == 0
    finally:
        sys.setrecursionlimit(limit)
    assert "1 already done" in capsys.readouterr().out


@both_commands
def test_a_path_that_is_too_long_costs_only_itself(command, tmp_path, capsys):
    write_cloud("in/a.xyz")
    os.chdir("in")
    for _ in range(17):
        os.mkdir("d" * 255)
        os.chdir("d" * 255)
    os.chdir(tmp_path)
    assert main([*command, "in", "-o", "out"]) == 1
    text, errors = capsys.readouterr()
    assert "1 done" in text and errors.endswith("File name too long\n")


ODD, SHOWN = "点\x1b[2J\n\r\x9b\u202e\udcff", "点" + r"\x1b[2J\n\r\x9b\u202e\udcff"


@pytest.mark.parametrize(
    "arguments",
    [
        [*VOXELIZE, f"in/{ODD}.npy", "-o", f"{ODD}.npz"],
        [*DOWNSAMPLE, f"in/{ODD}.npy", "-o", f"{ODD}.csv"],
        [*DOWNSAMPLE, "in", "-o", ODD],
        [*DOWNSAMPLE, ODD],
        [*VOXELIZE, "in", f"--{ODD}"],
        ["swap", "in/matrix.npy", ODD],
    ],
    ids=ascii,
)
def test_names_cannot_control_the_terminal(arguments, capsys):
    lw.write_points(f"in/{ODD}.npy", np.eye(4), fields=[*"xyz", ODD[:-1]])
    Path(f"in/{ODD}.ply").write_text("damaged")
    np.save("in/matrix.npy", np.eye(4))
    main(arguments)
    text, errors = capsys.readouterr()
    assert SHOWN in text + errors and (text + errors).replace("\n", "").isprintable()
    assert all(line.startswith("lanewise: ") for line in errors.splitlines())
    assert "\n\\r" not in text


def test_the_json_report_has_the_true_name(capsys):
    Path(name := f"in/{ODD}.ply").write_text("damaged")
    assert main([*VOXELIZE, "in", "--json"]) == 1
    text = capsys.readouterr().out
    (file,) = json.loads(text)["files"]
    assert text.isascii() and file["input"] == name and file["error"].count(SHOWN) == 1


@pytest.mark.parametrize("command", [[*VOXELIZE, "-o"], [*DOWNSAMPLE, "-o"], ["swap"]])
def test_a_dash_is_not_taken_for_a_name(command, capsys):
    np.save("in/a.npy", np.eye(4))
    words = [command[0], "in/a.npy", *command[1:]]
    assert main([*words, "-"]) == 2 and os.listdir() == ["in"]
    assert "cannot go to standard output" in capsys.readouterr().err
    assert main([*words, "./-"]) == 0 and os.path.exists("-")
