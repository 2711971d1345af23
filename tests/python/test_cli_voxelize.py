"""`lanewise voxelize` on one file, its result format, its picture, and `lanewise info`."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from examples.simulate import simulate_scan
from lanewise.cli import _parser, _plot, main

GRID = "--voxel-size 1 1 1 --range 0 0 0 4 3 1 --max-points 2 --max-voxels 2"
# Three points in one cell, one in a second, one in a third, one outside and one NaN.
SMALL = np.array(
    [
        [3.5, 1.5, 0.5],
        [3.25, 1.5, 0.5],
        [3, 1, 0],
        [0.5, 2.5, 0.5],
        [1, 1, 0],
        [9, 9, 9],
        [np.nan, 0, 0],
    ],
    np.float32,
)
SMALL_STATISTICS = {
    "points": 7,
    "kept": 3,
    "not_finite": 1,
    "out_of_range": 1,
    "lost_to_max_points": 1,
    "lost_to_max_voxels": 1,
    "voxels": 2,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("small.npy", SMALL)

    def run(command):
        return (main(shlex.split(command)), *capsys.readouterr())

    return run


def test_format_version_1(run):
    """Stored results must open for ever: add to this test, but never change what it says."""
    assert run(f"voxelize small.npy {GRID} -o out.npz")[0] == 0
    with np.load("out.npz", allow_pickle=False) as file:
        result = dict(file)
    assert set(result) == {
        "format_version",
        "settings",
        "source",
        "statistics",
        "voxels",
        "coors",
        "num_points",
        "checksums",
    }
    assert_array_equal(result["format_version"], np.int64(1), strict=True)
    assert json.loads(result["settings"].item()) == {
        "preset": None,
        "voxel_size": [1, 1, 1],
        "point_range": [0, 0, 0, 4, 3, 1],
        "max_points": 2,
        "max_voxels": 2,
        "order": "first_seen",
        "mode": "hard",
        "legacy": False,
        "with_distance": False,
        "fields": None,
        "columns": None,
        "dtype": None,
    }
    assert json.loads(result["source"].item()) == {
        "path": os.path.abspath("small.npy"),
        "size": 212,
        "mtime_ns": os.stat("small.npy").st_mtime_ns,
        "ctime_ns": os.stat("small.npy").st_ctime_ns,
        "inode": os.stat("small.npy").st_ino,
        "sha256": hashlib.sha256(Path("small.npy").read_bytes()).hexdigest(),
    }
    assert json.loads(result["statistics"].item()) == SMALL_STATISTICS
    assert_array_equal(
        result["voxels"], np.float32([SMALL[:2], [SMALL[3], [0, 0, 0]]]), strict=True
    )
    assert_array_equal(result["coors"], np.int32([[0, 1, 3], [0, 2, 0]]), strict=True)
    assert_array_equal(result["num_points"], np.int32([2, 1]), strict=True)


@pytest.mark.parametrize(
    ("options", "key", "call"),
    [
        ("", "voxels", lambda v, p: v(p)),
        ("--mode mean --compress", "features", lambda v, p: v.mean(p)),
        ("--mode pillars", "features", lambda v, p: v.pillars(p)),
        ("--mode pillars --legacy", "features", lambda v, p: v.pillars(p, legacy=True)),
        (
            "--mode pillars --with-distance",
            "features",
            lambda v, p: v.pillars(p, with_distance=True),
        ),
        (
            "--mode pillars --no-z-offset",
            "features",
            lambda v, p: v.pillars(p, with_z_offset=False),
        ),
        ("--fields y,0,z", "voxels", lambda v, p: v(p[:, [1, 0, 2]])),
    ],
)
def test_equals_the_library(run, options, key, call):
    points = simulate_scan(5000)
    points.tofile("scan.bin")
    command = (
        f"voxelize scan.bin --preset kitti-pillars --max-points 7 --order sorted -o out {options}"
    )
    code, _, errors = run(command)
    assert (code, errors) == (0, "")
    expected = call(lw.Voxelizer.preset("kitti-pillars", max_points=7, order="sorted"), points)
    with np.load("out/scan.bin.npz") as result:
        for name, array in zip((key, "coors", "num_points"), expected, strict=True):
            assert_array_equal(result[name], array, strict=True)
        settings = json.loads(result["settings"].item())
    assert (settings["preset"], settings["voxel_size"]) == ("kitti-pillars", [0.16, 0.16, 4])


def test_report(run):
    _, text, _ = run(f"voxelize small.npy {GRID}")
    assert [" ".join(line.split()) for line in text.splitlines()] == [
        "small.npy",
        "points 7",
        "kept 3 42.9%",
        "NaN or infinite 1 14.3%",
        "out of range 1 14.3%",
        "over max_points (2) 1 14.3%",
        "over max_voxels (2) 1 14.3%",
        "voxels 2",
    ]
    assert os.listdir() == ["small.npy"]
    report = json.loads(run(f"voxelize small.npy {GRID} --json -o out.npz")[1])
    assert report["statistics"] == report["files"][0]["statistics"] == SMALL_STATISTICS
    assert (report["done"], report["files"][0]["output"]) == (1, "out.npz")


def test_the_preset_suggests_a_raw_layout(run):
    def points_read(options):
        return json.loads(run(f"voxelize scan.bin --json {options}")[1])["statistics"]["points"]

    points = simulate_scan(2000)[:1000]
    points.tofile("scan.bin")
    assert points_read("--preset nuscenes-pillars") == 1000
    np.column_stack([points, np.zeros(1000, np.float32)]).tofile("scan.bin")
    assert points_read("--preset nuscenes-pillars") == 1000
    assert points_read("--preset kitti-pillars --columns 5") == 1000
    code, _, errors = run("voxelize scan.bin --preset kitti-pillars")
    assert code == 1 and "--columns 5" in errors


def test_every_point_out_of_range(run):
    Path("utm.csv").write_text("x,y,z\n494428.61,4877455.58,131.57\n494500,4877400,140\n")
    code, _, errors = run("voxelize utm.csv --preset kitti-pillars")
    assert code == 0
    assert "every point is out of range" in errors
    assert "x 494428.61 to 494500, y 4877400 to 4877455.58, z 131.57 to 140" in errors


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("thin", 2, "COMMAND"),
        ("voxelize small.npy", 2, "give --preset"),
        ("voxelize small.npy --voxel-size 1 1 1", 2, "--range and --max-points"),
        ("voxelize small.npy --preset kitti", 2, "kitti-pillars"),
        ("voxelize small.npy GRID --voxel-size 0 1 1", 2, "--voxel-size takes"),
        ("voxelize small.npy GRID --max-points 0", 2, "--max-points"),
        (f"voxelize small.npy GRID --max-points {10**30}", 2, "points"),
        ("voxelize small.npy GRID --legacy", 2, "--mode pillars"),
        ("voxelize small.npy GRID --fields x,y", 2, "three or more"),
        ("voxelize small.npy GRID --columns 4", 2, "describe raw files"),
        ("voxelize small.npy GRID -o out.png", 2, ".npz file or a folder"),
        ("voxelize small.npy GRID -o out.npz --plot out.doc", 2, ".png"),
        ("voxelize . GRID -o out.npz", 2, "must be a folder"),
        ("voxelize . GRID --plot out.png", 2, "draws one file"),
        ("voxelize . GRID --glob '*.pcd'", 1, "nothing to read"),
        ("voxelize absent.bin GRID", 1, "absent.bin: No such file"),
        ("voxelize small.npy GRID --fields x,y,t", 1, "small.npy: has no field 't'"),
        ("voxelize small.npy GRID -o small.npy/out.npz", 1, "small.npy"),
    ],
)
def test_a_mistake_gets_one_line(run, command, code, message):
    actual, text, errors = run(command.replace("GRID", GRID))
    assert (actual, text) == (code, "")
    (line,) = errors.splitlines()
    assert line.startswith("lanewise: error: ") and message in line
    assert os.listdir() == ["small.npy"]


def test_the_input_is_never_replaced(run):
    np.savez("cloud.npz", SMALL)
    os.symlink("cloud.npz", "link.npz")
    code, _, errors = run(f"voxelize cloud.npz {GRID} -o link.npz --force")
    assert code == 1 and "would replace the input" in errors
    assert_array_equal(lw.read_points("cloud.npz"), SMALL)


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [("matplotlib", "--plot a.png", "plot"), ("distributed", "--scheduler unused", "dask")],
)
def test_a_missing_extra_names_its_install_command(run, monkeypatch, module, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    code, _, errors = run(f"voxelize small.npy {GRID} -o out.npz {options}")
    assert code == 1 and f"pip install 'lanewise[{extra}]'" in errors
    assert os.listdir() == ["small.npy"]


class TestPicture:
    @pytest.fixture(autouse=True)
    def matplotlib(self):
        pytest.importorskip("matplotlib")

    def test_shows_the_right_cells_and_counts(self):
        voxelizer = lw.Voxelizer(
            voxel_size=(1, 1, 1), point_range=(0, -1, 0, 4, 3, 1), max_points=2
        )
        above, histogram = _plot.draw(SMALL, voxelizer, "small").axes[:2]
        (image,) = above.images
        assert (image.origin, list(image.get_extent())) == ("lower", [0, 4, -1, 3])
        assert image.get_array().filled(0).tolist() == [
            [0] * 4,
            [0] * 4,
            [0, 1, 0, 3],
            [1, 0, 0, 0],
        ]
        assert (above.get_xlabel(), above.get_ylabel()) == ("x", "y")
        bars = {bar.get_center()[0]: bar.get_height() for bar in histogram.patches}
        assert {x: height for x, height in bars.items() if height} == {1: 2, 3: 1}
        assert histogram.lines[0].get_xdata()[0] == 2.5

    def test_one_grouping_serves_report_result_and_picture(self, run, monkeypatch):
        calls, products = [], lw.Voxelizer._products
        monkeypatch.setattr(
            lw.Voxelizer, "_products", lambda *a, **k: calls.append(a) or products(*a, **k)
        )
        assert run(f"voxelize small.npy {GRID} -o out.npz --plot out.svg")[0] == 0
        assert len(calls) == 1 and "3 of 7 points kept in 2 voxels" in Path("out.svg").read_text()

    def test_shows_the_extent_of_a_cloud_out_of_range(self):
        above = _plot.draw(SMALL + 1000, lw.Voxelizer.preset("kitti-pillars"), "far").axes[0]
        assert "out of range" in above.get_title()
        assert 990 < above.get_xlim()[0] < 1000.5 and 1009 < above.get_xlim()[1] < 1020

    @pytest.mark.parametrize("points", [SMALL, SMALL[:0]], ids=["huge grid", "no points"])
    def test_is_written(self, run, points):
        np.save("a$^$.npy", points)
        assert run("voxelize a$^$.npy --preset argoverse2 --plot new/a.png")[0] == 0
        assert Path("new/a.png").read_bytes().startswith(b"\x89PNG")


def test_info(run):
    code, text, _ = run("info")
    assert code == 0 and lw.runtime_info()["isa"] in text and "0.16 0.16 4" in text
    info = json.loads(subprocess.check_output([sys.executable, "-m", "lanewise", "info", "--json"]))
    assert info["version"] == lw.__version__
    assert list(info["presets"]) == list(lw.Voxelizer.presets())


def test_info_on_a_file(run):
    fields = {"x": [1.5, np.nan, -2], "y": [0, 99, 4], "z": [7, 7, 7], "label": np.uint8([1, 2, 3])}
    lw.write_points("a.pcd", lw.Cloud(fields | {"v\u00b5": np.ones((3, 2))}, crs="EPSG:2056"))
    facts = json.loads(run("info a.pcd --json")[1])
    assert (facts["format"], facts["count"], facts["crs"]) == ("pcd", 3, "EPSG:2056")
    assert facts["bounds"] == {"min": [-2, 0, 7], "max": [1.5, 4, 7]}
    assert facts["fields"]["label"] == {"dtype": "uint8", "shape": [], "meaning": "class"}
    text = " ".join(run("info a.pcd")[1].split())
    assert "EPSG:2056 x -2 to 1.5" in text and "v\u00b5 float64[2] other" in text
    np.zeros((0, 6), "f4").tofile("a.bin")
    assert json.loads(run("info a.bin --columns 6 --json")[1])["bounds"] is None
    assert run("info absent.ply")[0] == 1


def test_help_and_its_examples(run, capsys):
    code, text, _ = run("")
    assert code == 0
    for command in ("voxelize", "downsample", "swap", "info"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        example = shlex.split(capsys.readouterr().out.splitlines()[-1])
        assert command in text and example[:2] == ["lanewise", command]
        assert _parser().parse_args(example[1:])


@pytest.mark.parametrize("words", ["small.npy --voxel-size 2", "--voxel-size 2 2 2 small.npy"])
def test_one_voxel_size_or_three(run, words):
    report = run(f"voxelize --json --range 0 0 0 4 4 4 --max-points 1 {words}")[1]
    assert json.loads(report)["settings"]["voxel_size"] == [2, 2, 2]


def test_a_real_scan(run, clouds):
    scan = clouds / "kitti_full_000002.bin"
    assert run(f"voxelize '{scan}' --preset kitti-pillars -o out.npz")[0] == 0
    with np.load("out.npz") as result:
        assert (result["voxels"].shape, result["num_points"].sum()) == ((5035, 32, 4), 34316)


def test_negative_numbers_with_exponents(run):
    code, out, _ = run(f"voxelize small.npy {GRID} --range -1e2 -1E+2 -.5 1e2 1e2 1.5 --json")
    assert code == 0
    assert json.loads(out)["settings"]["point_range"] == [-100, -100, -0.5, 100, 100, 1.5]


def test_a_bad_environment_is_one_error_for_a_whole_folder(run):
    np.save("other.npy", SMALL)
    done = subprocess.run(
        [sys.executable, "-m", "lanewise", "voxelize", ".", *GRID.split()],
        env=os.environ | {"LANEWISE_ISA": "sse9"},
        capture_output=True,
        text=True,
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "LANEWISE_ISA: 'sse9'" in line
