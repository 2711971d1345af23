"""`lanewise downsample` on folders: names, records, reruns and workers."""

import gzip
import json
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from reading import cloud

import lanewise as lw
from lanewise.cli import _records, main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        """Return the numbers done, skipped and failed, and standard error."""
        workers = "" if "--scheduler" in arguments else "-j 1"
        code = main(shlex.split(f"downsample --voxel-size 30 --json {workers} {arguments}"))
        text, errors = capsys.readouterr()
        if not text:
            assert code
            return None, errors
        report = json.loads(text)
        assert code == (1 if report["failed"] else 0)
        return (report["done"], report["skipped"], report["failed"]), errors

    return run


def write_clouds(*names):
    for shift, name in enumerate(names):
        lw.write_points(name, cloud(301) + np.float32(shift))


def contents(folder):
    paths = (path for path in Path(folder).rglob("*.*") if ".lanewise" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_names_and_formats(run):
    write_clouds("in/a.pcd", "in/a.ply", "in/deep/a.bin")
    np.savetxt("in/b.xyz", cloud(301))
    np.savez("in/c.npz", cloud(301))
    assert run("in -o out -j 2") == ((5, 0, 0), "")
    assert set(contents("out")) == {"a.pcd", "a.ply", "deep/a.bin", "b.xyz.csv", "c.npz.npy"}
    for name in ("a.pcd", "a.ply", "deep/a.bin"):
        wanted = lw.downsample(lw.read_points(f"in/{name}"), 30)
        assert lw.read_points(f"out/{name}", fields=range(4)).tobytes() == wanted.tobytes()
    assert "in/a.pcd and in/a.ply would both give csv/a.csv" in run("in -o csv --format csv")[1]
    os.remove("in/a.ply")
    run("in -o csv --format csv")
    assert set(contents("csv")) == {"a.csv", "deep/a.csv", "b.csv", "c.csv"}


def test_a_rerun_does_only_what_changed(run, monkeypatch):
    write_clouds(*(f"in/{i}.ply" for i in range(3)))
    assert run("in -o out")[0] == (3, 0, 0)
    with monkeypatch.context() as patch:  # Untouched files are not read.
        patch.delattr("lanewise.cli._identity.digest")
        patch.delattr("lanewise.cli._records.digest")
        assert run("in -o out --chunk-points 7")[0] == (0, 3, 0)
    lw.write_points("in/0.ply", cloud(5))
    os.remove("out/1.ply")
    assert run("in -o out")[0] == (2, 1, 0)
    changes = "--voxel-size 9|--origin 1 1 1|--min-points 2|--reduce z=max|--fields x,y,z|--force"
    for change in changes.split("|"):
        run("in -o out")
        assert run(f"in -o out {change}")[0] == (3, 0, 0)
    shutil.copytree("out", "copied", copy_function=shutil.copyfile)
    os.rename("in", "moved")
    assert run("moved -o copied")[0] == (0, 3, 0)


@pytest.mark.parametrize("output", ["in --format pcd", "in/out"])
def test_results_are_not_taken_for_inputs(run, output):
    write_clouds("in/0.ply", "in/1.ply")
    assert run(f"in -o {output}")[0] == (2, 0, 0)
    assert run(f"in -o {output}")[0] == (0, 2, 0)
    assert run(f"{' '.join(map(str, Path('in').glob('[!.]*')))} -o other")[0] == (2, 0, 0)
    os.remove("in/1.ply")
    os.rename("in", "moved")
    assert run("moved -o moved/coarse")[0] == (1, 0, 0)


def test_results_may_be_thinned_further(run):
    write_clouds("in/0.ply", "other/1.ply")
    run("in -o out/fine")
    assert run("out/fine -o out")[0] == (1, 0, 0)
    run("in -o other/out")
    assert run("other -o other/out")[0] == (1, 0, 0)


def test_other_files_are_replaced_only_by_force(run):
    write_clouds(*(f"a/{i}.ply" for i in range(5)), "b/0.ply")
    run("a -o out")
    os.replace("b/0.ply", "a/new.ply")
    for i in range(1, 5):
        shutil.copy(f"a/{i}.ply", "b")
    shutil.copy("a/new.ply", "b/0.ply")
    lw.write_points("out/1.ply", cloud(3))
    os.remove("out/.lanewise/2.ply.json")
    Path("out/.lanewise/3.ply.json").write_text("[")
    Path("out/.lanewise/4.ply.json").write_text('{"format_version": 2}')
    before = contents("out")
    counts, errors = run("b -o out")
    assert counts == (0, 0, 5) and contents("out") == before
    reasons = ["another input", "has changed", "not a result", "is damaged", "version 2"]
    assert all(reason in line for reason, line in zip(reasons, errors.splitlines(), strict=True))
    assert run("b/1.ply -o out")[0] == (0, 0, 1)
    assert run("b -o out --force")[0] == (5, 0, 0)
    assert run("b -o out")[0] == (0, 5, 0)
    assert "would replace the input" in run("b -o b --force")[1]


@pytest.mark.parametrize("earlier", [False, True])
def test_a_run_that_stops_between_the_record_and_the_result(run, monkeypatch, earlier):
    write_clouds("in/0.ply", "other/0.ply")
    if earlier:
        run("in -o out --voxel-size 5")
    write_record = _records.write_record

    def stop_after(*arguments):
        write_record(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_records, "write_record", stop_after)
        for _ in range(2):
            assert "interrupted" in run("in -o out")[1]
    if earlier:
        assert "result of another input" in run("other -o out")[1]
    assert run("in -o out")[0] == (1, 0, 0)
    run("in -o clean")
    assert contents("out") == contents("clean")


def test_version_1_of_the_record(run):
    write_clouds("in/0.ply")
    run("in -o out")
    record = json.loads(Path("out/.lanewise/0.ply.json").read_text())
    assert record["settings"] == {
        "voxel_size": [30, 30, 30],
        "origin": [0, 0, 0],
        "min_points": 1,
        "reduce": {},
        **dict.fromkeys(("fields", "columns", "dtype")),
    }
    assert (record["format_version"], record["relative_source"]) == (1, "../in/0.ply")
    assert record["statistics"]["voxels"] == len(lw.read_points("out/0.ply"))
    assert set(record["result"]) == {"size", "mtime_ns", "inode", "sha256"}


def test_a_file_in_a_records_place_is_kept(run):
    write_clouds("in/0.ply")
    os.makedirs("out/.lanewise")
    (other := Path("out/.lanewise/0.ply.json")).write_text("[" * 100_000)
    assert "is not a record of this command" in run("in -o out")[1]
    assert run("in/0.ply -o out/0.ply")[0] == (1, 0, 0)
    assert other.stat().st_size == 100_000
    assert run("in -o out --force")[0] == (1, 0, 0)
    assert run("in/0.ply -o out/0.ply")[0] == (1, 0, 0) and not other.exists()


def test_force_does_not_write_through_a_link_to_another_input(run):
    write_clouds("in/a.ply", "in/b.ply")
    before = contents("in")
    os.mkdir("out")
    os.symlink("../in/b.ply", "out/a.ply")
    assert "in/a.ply would replace the input in/b.ply" in run("in -o out --force")[1]
    assert contents("in") == before


@pytest.mark.parametrize(
    ("field", "values", "options", "redone"),
    [
        ("intensity", "f4", "", False),
        ("label", "u1", "", False),
        ("label", "f4", "", True),
        ("ring", "u1", "", True),
        ("t", "f8", "", True),
        ("t", "f8", "--reduce t=max", False),
    ],
)
def test_a_record_from_before_fields_had_meanings(run, field, values, options, redone):
    lw.write_points("in/0.ply", {**dict.fromkeys("xyz", np.ones(2)), field: np.ones(2, values)})
    run(f"in -o out {options}")
    record = json.loads((path := Path("out/.lanewise/0.ply.json")).read_text())
    assert field in record.pop("reductions")
    path.write_text(json.dumps(record))
    assert run(f"in -o out {options}")[0] == (redone, not redone, 0)
    assert run(f"in -o out {options}")[0] == (0, 1, 0)


def test_a_result_from_before_words_were_kept_is_redone(run):
    lw.write_points("in/0.csv", {**dict.fromkeys("xyz", np.ones(1)), "label": ["oak"]})
    run("in -o out")
    record = json.loads((path := Path("out/.lanewise/0.csv.json")).read_text())
    path.write_text(json.dumps(record | {"reductions": None}))
    assert run("in -o out")[0] == (1, 0, 0)


@pytest.mark.parametrize("options", ["-o out", "-o out -j 2", "--merge"])
def test_tables_about_the_scans_are_passed_over(run, options, capsys):
    write_clouds("in/0.bin", "in/1.bin")
    tables = {
        "poses.txt": "1 0 0 4 0 1 0 0 0 0 1 0\n" * 20,
        "groundtruth.txt": "# timestamp tx ty tz qx qy qz qw\n" + "1.5 2 3 4 0 0 0.6 0.8\n" * 9,
        "track.csv": "t,x,y,z,qx,qy,qz,qw\n0,5,2,1,0,0,0,1\n",
        "times.txt": "0.0\n0.1\n",
        "calib.txt": "P0: 718.8 0 607.1 0\nTr: 1 0 0 0\n",
        "README.txt": "Two scans.\n",
    }
    for name, text in tables.items():
        Path("in", name).write_text(text)
    assert main(f"downsample in --voxel-size 30 --json {options}".split()) == 0
    text, errors = capsys.readouterr()
    assert json.loads(text)["statistics"]["points"] == 602
    assert errors.count("passed over") == len(tables)
    assert run("in/poses.txt in/0.bin")[0] == (1, 0, 1)


def test_the_names_of_compressed_and_indexed_inputs(run):
    pytest.importorskip("lazrs")
    write_clouds("in/a.laz")
    os.rename("in/a.laz", "in/a.copc.laz")
    Path("in/b.xyz.gz").write_bytes(gzip.compress(b"1.5 2 3\n"))
    assert run("in -o out")[0] == (2, 0, 0) and set(contents("out")) == {"a.laz", "b.xyz.gz.csv"}
