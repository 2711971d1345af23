"""`lanewise downsample` on one file: its fields, its formats, its report and its picture."""

import json
import os
import shlex
import statistics
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import in_chunks
from test_read_pcd_ply import XYZI, pcd

import lanewise as lw
from lanewise.cli import _console, _plot, main

# Three points share a voxel, a fourth is alone, and a fifth is not finite.
SMALL = {
    "x": np.float32([0.25, -0.5, 0.5, 0.75, np.nan]),
    "y": np.float32([0, 0, 0, 0.75, 0]),
    "z": np.float32([2, 2, 2, 2, 2]),
    "intensity": np.uint8([200, 7, 200, 250, 0]),
    "label": np.int16([9, 4, -3, 9, 1]),
    "t": np.float64([1, 5, 2, 6, 0]),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lw.write_points("small.ply", SMALL)

    def run(arguments, code=0):
        """Return standard output and standard error."""
        assert main(["downsample", *shlex.split(arguments)]) == code
        return capsys.readouterr()

    return run


def values(path):
    return {name: column.tolist() for name, column in in_chunks(path, 10**6)[0].items()}


def scene(count=2000):
    rng = np.random.default_rng(0)
    fields = dict(zip("xyz", rng.uniform(-2, 2, (3, count)).astype("f4"), strict=True))
    fields["intensity"] = rng.integers(0, 60000, count).astype("u2")
    return fields | {"label": rng.integers(0, 4, count).astype("u1"), "t": rng.normal(size=count)}


def members(xyz, size, origin=0):
    """Return the rows of each voxel, with the voxels in the order of their first points."""
    voxels = {}
    for row, cell in enumerate(np.floor((xyz.astype("f8") - origin) / size).tolist()):
        voxels.setdefault(tuple(cell), []).append(row)
    return list(voxels.values())


def test_each_field_gets_its_reduction_and_keeps_its_dtype(run):
    text, errors = run("small.ply -o out.ply --voxel-size 1")
    wanted = {"x": [0.5, -0.5], "y": [0.25, 0], "z": [2, 2], "intensity": [217, 7]}
    assert values("out.ply") == wanted | {"label": [9, 4], "t": [1, 5]}
    assert [a.dtype for a in in_chunks("out.ply", 9)[0].values()] == [
        a.dtype for a in SMALL.values()
    ]
    assert errors == "" and sorted(os.listdir()) == ["out.ply", "small.ply"]
    assert [" ".join(line.split()) for line in text.splitlines()] == [
        "small.ply",
        "points in 5",
        "NaN or infinite 1 20.0%",
        "under min_points (1) 0 0.0%",
        "points out 2 40.0%",
        "mean of x, y, z, intensity",
        "mode of label",
        "first of t",
        "wrote out.ply",
    ]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--reduce Intensity=sum --reduce label=min", {"intensity": [650, 7], "label": [-3, 4]}),
        ("--reduce t=max --reduce label=mean", {"t": [6, 5], "label": [5, 4]}),
        ("--reduce intensity=mode --reduce x=first", {"intensity": [200, 7], "x": [0.25, -0.5]}),
        ("--reduce t=sum --reduce first", {"x": [0.25, -0.5], "y": [0, 0], "t": [9, 5]}),
        ("--min-points 2", {"x": [0.5]}),
        ("--origin -0.625 0 0", {"x": [-0.125, 0.625]}),
        ("--voxel-size 1 0.5 1", {"x": [0.375, -0.5, 0.75]}),
        ("--fields y,x,z,t", {"x": [0.25, 0], "t": [1, 5]}),
    ],
)
def test_options(run, options, wanted):
    run(f"small.ply -o out.pcd --voxel-size 1 {options}")
    result = values("out.pcd")
    assert {name: result[name] for name in wanted} == wanted


@pytest.mark.parametrize("suffix", ["pcd", "ply", "npy", "csv", "las", "laz"])
def test_the_result_is_right_and_does_not_depend_on_the_chunks(run, suffix):
    if suffix.startswith("la"):
        pytest.importorskip("laspy")
    lw.write_points(f"a.{suffix}", scene())
    for chunk in (2_000_000, 333, 50):
        run(f"a.{suffix} -o {chunk}.npy --voxel-size 0.7 --chunk-points {chunk}")
        assert Path(f"{chunk}.npy").read_bytes() == Path("2000000.npy").read_bytes()
    fields, result = scene(), np.load("50.npy")
    voxels = members(lw.read_points(f"a.{suffix}")[:, :3], 0.7)
    for name, tolerance in {"x": 1e-6, "z": 1e-6, "intensity": 0.5}.items():
        means = [statistics.fmean(fields[name][rows].tolist()) for rows in voxels]
        assert_allclose(result[name], means, rtol=0, atol=tolerance)
    assert result["t"].tolist() == [fields["t"][rows[0]] for rows in voxels]
    assert result["label"].tolist() == [
        min(statistics.multimode(fields["label"][r])) for r in voxels
    ]


@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin", "a.npy"])
def test_a_bare_matrix_gives_the_bits_of_the_library(run, name):
    points = np.random.default_rng(0).uniform(0, (9, 9, 1, 200, 30), (5000, 5)).astype("f4")
    lw.write_points(name, points := points[:, : 4 if name == "a.bin" else 5])
    means = "--reduce intensity=mean --reduce column4=mean" * (name != "a.bin")
    assert run(f"{name} -o out --voxel-size 0.9 --chunk-points 700 {means}").err == ""
    result = np.load("out/a.npy") if name == "a.npy" else np.fromfile(f"out/{name}", "f4")
    assert result.tobytes() == lw.downsample(points, 0.9).tobytes()


def test_a_table_as_a_spreadsheet_saves_it(run):
    rows = ["Punkt;X;Y;Z;Klasse Nr;R;G;B", "a;0,5;0;0;2;10;0;0", "b;0,75;0;0;2;20;0;0"]
    Path("a.csv").write_text("\r\n".join([*rows, "c;0,25;0;0;8;60;0;3"]), "utf-16")
    errors = run("a.csv -o out.ply --voxel-size 1").err
    assert "'Punkt' was left out" in errors and "'Klasse Nr' is named 'Klasse_Nr'" in errors
    colour = {"red": [30], "green": [0], "blue": [1]}
    assert values("out.ply") == {"x": [0.5], "y": [0], "z": [0], "Klasse_Nr": [2], **colour}


def test_a_missing_label_does_not_turn_the_others_into_means(run):
    Path("a.csv").write_text("x,y,z,label\n0,0,0,2\n0,0,0,9\n0,0,0,9\n5,0,0,\n")
    assert "missing values" in run("a.csv -o out.npy --voxel-size 1").err
    assert_array_equal(np.load("out.npy")["label"], [9, np.nan])


class TestColour:
    PACKED = np.uint32([0xFF80_00FF, 0xFFFF_0A01, 0xFF80_00FF])  # As floats, these are all NaN.
    XYZ = dict.fromkeys("xyz", np.float32([0, 0, 0]))

    @pytest.mark.parametrize("dtype", ["f4", "u4"])
    @pytest.mark.parametrize(
        ("option", "wanted"),
        [("", 0xFFAA_03AA), ("--reduce rgb=max", 0xFFFF_0AFF), ("--reduce rgb=mode", 0xFF80_00FF)],
    )
    def test_packed_colour_is_reduced_by_channel(self, run, dtype, option, wanted):
        lw.write_points("a.pcd", {**self.XYZ, "rgb": self.PACKED.view(dtype)})
        run(f"a.pcd -o out.pcd --voxel-size 1 {option}")
        result = in_chunks("out.pcd", 9)[0]["rgb"]
        assert result.dtype == dtype and result.view("u4").tolist() == [wanted]

    def test_each_format_gets_its_own_form(self, run):
        laspy = pytest.importorskip("laspy")
        normal = {f"normal_{axis}": [float(axis == "x")] * 3 for axis in "xyz"}
        lw.write_points("a.pcd", {**self.XYZ, **normal, "rgb": self.PACKED.view("f4")})
        for step in ("a.pcd -o b.ply", "b.ply -o c.pcd", "c.pcd -o d.las"):
            run(f"{step} --voxel-size 1")
        colour = {"red": [170], "green": [3], "blue": [170]}
        assert values("b.ply") == {
            "x": [0],
            "y": [0],
            "z": [0],
            "nx": [1],
            "ny": [0],
            "nz": [0],
            **colour,
        }
        fields = in_chunks("c.pcd", 9)[0]
        assert list(fields)[3:] == [*normal, "rgb"] and fields["rgb"].view("u4") == 0xAA03AA
        assert [laspy.read("d.las")[name][0] for name in colour] == [170 * 256, 3 * 256, 170 * 256]


def test_pcd_keeps_its_viewpoint_and_its_arrays(run):
    layout, points = [*XYZI[:3], ("pair", "f8", 2)], np.array([[0, 0, 0, 1, 2], [0, 0, 0, 2, 4]])
    Path("a.pcd").write_bytes(pcd("binary_compressed", layout, points, VIEWPOINT="1.5 2 3 0 1 0 0"))
    run("a.pcd -o out.pcd --voxel-size 1 --reduce pair=mean")
    assert values("out.pcd")["pair"] == [[1.5, 3]]
    assert b"VIEWPOINT 1.5 2 3 0 1 0 0\n" in Path("out.pcd").read_bytes()


@pytest.mark.parametrize(("point_format", "suffix"), [(3, "las"), (7, "laz"), (10, "las")])
def test_las_keeps_its_header_and_every_dimension(run, point_format, suffix):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = [0.01, 0.01, 0.001], [494000, 4877000, 0]
    las.header.file_source_id = 77
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    height = laspy.ExtraBytesParams("height", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    las.add_extra_dims([height, laspy.ExtraBytesParams("tree", "3u4")])
    records = las.vlrs if point_format == 3 else las.evlrs or laspy.vlrs.vlrlist.VLRList()
    records.append(laspy.VLR("LASF_Projection", 2112, "", b'PROJCS["UTM zone 10N"]\0'))
    records.append(laspy.VLR("LAStools", 30, "An index of the points", b"stale"))
    las.evlrs = None if point_format == 3 else records
    las.x, las.y = np.array([494428.1, 494428.2, 494428.64]), np.full(3, 4877455.5)
    las.z = np.array([1, 1.002, 1.004])
    given = {"intensity": [1, 2, 6], "red": [0, 0, 900], "gps_time": [1e9, 1e9, 1e9 + 3]}
    given |= {"classification": [2, 6, 6], "synthetic": [1, 1, 0], "key_point": [0, 1, 0]}
    given |= {"return_number": [1, 2, 2], "number_of_returns": [3, 3, 2], "height": [1, 2, 6.1]}
    for name, column in (given | {"tree": [[1, 2, 3]] * 3}).items():
        las[name] = np.array(column)
    las.write(f"a.{suffix}")

    assert run(f"a.{suffix} -o out.{suffix} --voxel-size 1").err == ""
    out = laspy.read(f"out.{suffix}")
    assert (out.point_format, out.header.version) == (las.point_format, las.header.version)
    assert_array_equal(
        [out.header.scales, out.header.offsets], [las.header.scales, las.header.offsets]
    )
    assert (out.header.file_source_id, out.header.global_encoding.gps_time_type) == (77, 1)
    [crs] = [r for r in (*out.vlrs, *(out.evlrs or ())) if r.user_id != "LASF_Spec"]
    assert crs.string == 'PROJCS["UTM zone 10N"]'
    assert (out.X[0], out.Y[0], out.Z[0], out.tree.tolist()) == (42831, 45550, 1002, [[1, 2, 3]])
    assert [out[name][0] for name in given] == [3, 300, 1e9, 6, 1, 0, 1, 3, 1]
    assert out.header.number_of_points_by_return[:2].tolist() == [1, 0]
    assert "cannot store the coordinate system" in run(f"a.{suffix} -o a.csv --voxel-size 1").err


def test_las_1_0_becomes_1_2(run):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=1, file_version="1.1")
    las.x = las.y = las.z = np.array([0.25, 0.75])
    las.write("a.las")
    with open("a.las", "r+b") as file:
        file.seek(25)
        file.write(b"\0")
    run("a.las -o out.las --voxel-size 1")
    out = laspy.read("out.las")
    assert (str(out.header.version), out.xyz.tolist()) == ("1.2", [[0.5] * 3])


def test_json_and_the_warnings_about_an_empty_result(run):
    text, errors = run("small.ply -o out.npy --voxel-size 1 --min-points 4 --reduce t=max --json")
    report = json.loads(text)
    counts = {"points": 5, "kept": 0, "not_finite": 1, "lost_to_min_points": 4, "voxels": 0}
    assert report["statistics"] == counts and report["settings"]["reduce"] == {"t": "max"}
    assert report["files"][0]["reductions"]["label"] == "mode"
    assert "the fullest has 3" in errors and np.load("out.npy").shape == (0,)
    assert "holds no points" in run("out.npy -o again.csv --voxel-size 1").err


@pytest.mark.parametrize("words", ["1 small.ply", "1 1 1 small.ply", "1 00"])
def test_inputs_may_follow_the_voxel_size(run, words):
    lw.write_points("00/small.ply", SMALL)
    assert json.loads(run(f"--json --voxel-size {words}").out)["statistics"]["voxels"] == 2


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("small.ply", 2, "required: --voxel-size"),
        ("--voxel-size 1", 2, "name a file"),
        ("small.ply --voxel-size 1 2", 2, "one or three positive numbers, got 1 2"),
        ("small.ply --voxel-size 0", 2, "positive numbers, got 0"),
        ("small.ply --voxel-size nan", 2, "positive numbers, got nan"),
        ("small.ply --voxel-size 0,5", 2, "positive numbers, got 0,5"),
        ("small.ply --voxel-size 1 --origin 0 0 inf", 2, "finite"),
        ("small.ply --voxel-size 1 --reduce label=median", 2, "FIELD=HOW"),
        ("small.ply --voxel-size 1 --reduce max", 2, "FIELD=HOW"),
        ("small.ply --voxel-size 1 -o a.e57", 2, "-o takes a .pcd, .ply"),
        ("small.ply --voxel-size 1 -o a.ply --format las", 2, "contradicts"),
        (
            "small.ply --voxel-size 1 -o a.ply --reduce lable=max",
            1,
            "small.ply: has no field 'lable'",
        ),
        ("small.ply --voxel-size 1 -o a.ply --reduce x=sum", 1, "sum of 'x'"),
        ("small.ply --voxel-size 1e-12 -o a.ply", 1, "--origin"),
        ("small.ply --voxel-size 1 -o small.ply", 1, "would replace the input"),
        ("small.ply --voxel-size 1 -o .", 1, "would replace the input"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, arguments, code, message):
    [line] = run(arguments, code).err.splitlines()
    assert message in line and os.listdir() == ["small.ply"]


def test_a_fault_at_the_end_of_the_input_writes_nothing(run):
    Path("a.csv").write_text("x,y,z\n" + "1,2,3\n" * 50_000 + "1,2\n")
    assert "a.csv: line 50002" in run("a.csv -o a.ply --voxel-size 1 --chunk-points 9", 1).err
    assert not Path("a.ply").exists()


def test_a_file_of_several_chunks_shows_its_progress(run, monkeypatch):
    monkeypatch.setattr(_console, "_LOG_SECONDS", 1e-9)
    assert "progress: 40%" in run("small.ply --voxel-size 1 --chunk-points 2").err


def test_the_picture_shows_what_was_kept(run):
    pytest.importorskip("matplotlib")
    assert "wrote a.png" in run("small.ply --voxel-size 1 --min-points 9 --plot a.png").out
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    fields = {"x": [-1.5, 0.5, 0.5, 1e6], "y": [7.5, 8.5, 8.5, 8], "z": [1, 3, 2, 1e6]}
    fields = {name: np.array(values) for name, values in fields.items()}
    figure = _plot.draw_downsampled(lw.Cloud(fields), np.array([3, 2, 1, 2, 2]), [1, 1, 1], 2, "a")
    above, histogram = figure.axes[:2]
    assert above.images[0].get_array().filled(0).tolist() == [[1, 0, 0], [0, 0, 3]]
    assert list(above.images[0].get_extent()) == [-2, 1, 7, 9] and "1 far" in above.get_title()
    assert above.images[0].get_clim()[1] == 3
    assert [sum(bars.datavalues) for bars in histogram.containers] == [1, 4]
    fields["rgb"] = np.uint32([0xFF0000, 0x0000FF, 0x00FF00, 0]).view("f4")
    image = (
        _plot.draw_downsampled(lw.Cloud(fields), np.ones(4), [1, 1, 1], 1, "a").axes[0].images[0]
    )
    assert image.get_array()[[0, 1, 1], [0, 2, 0]].tolist() == [[1, 0, 0, 1], [0, 0, 1, 1], [0] * 4]


@pytest.mark.parametrize("xy", [[[0, 99], [0, 0]], [[0, 50, 99], [50, 99, 0]]])
def test_the_picture_shows_all_of_a_few_points(xy):
    pytest.importorskip("matplotlib")
    few = lw.Cloud(dict(zip("xyz", np.float64([*xy, xy[0]]), strict=True)))
    figure = _plot.draw_downsampled(few, np.ones(len(few)), [1, 1, 1], 1, "a")
    assert figure.axes[0].images[0].get_array().count() == len(few)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_unusual_names_come_through_unchanged(run, suffix):
    names = [*"xyz", 'a "b", c', "=SUM(A1)", "強度"]
    lw.write_points("a.csv", np.full((1, 6), 0.5), fields=names)
    run(f"a.csv -o b.{suffix} --voxel-size 1")
    assert list(values(f"b.{suffix}")) == names


def test_a_changed_name_does_not_collide_with_another(run):
    Path("a.csv").write_text("x,y,z,a b,a_b\n1,2,3,4,5\n")
    assert "'a b' is named '2_a_b'" in run("a.csv -o b.ply --voxel-size 1").err
    assert lw.read_points("b.ply", fields=["2_a_b", "a_b"]).tolist() == [[4, 5]]


def test_packed_colour_in_text_is_averaged_by_channel(run):
    rgb = np.uint32([0xFE0000, 0x0000FE]).view(np.float32)
    lw.write_points("a.csv", {**dict.fromkeys("xyz", np.ones(2)), "rgb": rgb})
    run("a.csv -o b.ply --voxel-size 1")
    assert lw.read_points("b.ply", fields=["red", "green", "blue"]).tolist() == [[127, 0, 127]]


def test_coordinates_that_overflow_the_carried_las_header_get_a_new_offset(run):
    pytest.importorskip("laspy")
    lw.write_points("a.las", np.float64([[500001, 5000002, 3]]))
    run("a.las -o b.las --voxel-size 1 --fields y,x,z")
    assert lw.read_cloud("b.las").points().tolist() == [[5000002, 500001, 3]]


def test_a_far_point_gets_one_remedy(run):
    error = run("small.ply --voxel-size 1e-12", 1).err
    assert error.count(";") == 1
    assert error.endswith("; raise --voxel-size, or move --origin\n")
