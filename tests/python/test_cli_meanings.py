"""A field's meaning picks its reduction in `lanewise downsample`."""

import json
import shlex
import statistics
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_read_e57_feather import write_scans

import lanewise as lw
from lanewise.cli import main


@pytest.fixture
def thin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def thin(source, options="", target="out.npy"):
        """Return the result with the report as its header, or else the error."""
        failed = main(
            shlex.split(f"downsample {source} -o {target} --voxel-size 1 --json {options}")
        )
        text, errors = capsys.readouterr()
        if failed:
            return errors
        cloud = lw.read_cloud(target)
        cloud.header = json.loads(text)
        return cloud

    return thin


def one_voxel(name, /, no_data=(), crs=None, **fields):
    xyz = dict.fromkeys("xyz", np.full(len(next(iter(fields.values()))), 0.5))
    fields = {field: np.asarray(values) for field, values in fields.items()}
    lw.write_points(name, lw.Cloud(xyz | fields, no_data=dict(no_data), crs=crs))
    return name


@pytest.mark.parametrize("suffix", ["npy", "pcd", "csv"])
def test_every_meaning_against_a_plain_loop(thin, suffix):
    rng, count = np.random.default_rng(0), 400
    fields = dict(zip("xyz", rng.uniform(0, 3, (3, count)), strict=True))
    means = {"scalar_Intensity": rng.random(count), **{c: rng.random(count) for c in "RGB"}}
    normals = {f"Normal{axis}": rng.normal(size=count) for axis in "XYZ"}
    others = {"stamp": rng.integers(2**62, size=count), "azimuth": rng.random(count)}
    others |= {"ring": rng.integers(32, size=count), "rot_0": rng.random(count)}
    fields |= means | normals | others | {"Semantic": rng.integers(3, size=count) * 1.0}
    lw.write_points(f"a.{suffix}", fields)
    out, voxels = thin(f"a.{suffix}", "--chunk-points 33"), {}
    for row, cell in enumerate(np.floor(lw.Cloud(fields).points()).tolist()):
        voxels.setdefault(tuple(cell), []).append(row)
    for i, rows in enumerate(voxels.values()):
        assert_allclose([out[n][i] for n in means], [v[rows].mean() for v in means.values()])
        mean = np.array([v[rows].mean() for v in normals.values()])
        assert_allclose([out[n][i] for n in normals], mean / np.linalg.norm(mean))
        assert [out[n][i].item() for n in others] == [v[rows[0]].item() for v in others.values()]
        assert out["Semantic"][i] == min(statistics.multimode(fields["Semantic"][rows]))


def test_a_mean_normal_that_vanishes_gives_way_to_a_real_one(thin):
    normals = [[np.nan] * 3, [0, 0.6, 0.8], [0, -0.6, -0.8]]
    assert thin(one_voxel("a.npy", normals=normals))["normals"].tolist() == [normals[1]]
    assert np.isnan(thin(one_voxel("a.npy", normals=normals[:1]))["normals"]).all()


@pytest.mark.parametrize(
    ("name", "width", "row"),
    [("a.npy", 4, [2]), ("a.pcd.bin", 5, [2, 1]), ("a.npy", 5, [1, 1]), ("a.xyz", 6, [1, 1, 1])],
)
@pytest.mark.filterwarnings("ignore")
def test_columns_without_names(thin, name, width, row):
    points = np.float32([[0.5] * 3 + [value] * (width - 3) for value in (1, 3)])
    np.savetxt(name, points) if name == "a.xyz" else lw.write_points(name, points)
    out = thin(name)
    assert out.points(list(out))[0, 3:].tolist() == row


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize("suffix", ["las", "csv"])
def test_missing_values_stay_out(thin, suffix):
    pytest.importorskip("laspy")
    fields = {"tree": [-1, 2**60 + 1, 5], "t": [1.0, 2, 3], "h": np.int16([-1, 10, 12])}
    fields |= {"intensity": [np.nan, 1, 2], "none": [-1, -1, -1]}
    source = one_voxel(f"a.{suffix}", dict.fromkeys(["tree", "h", "none"], -1), **fields)
    out = thin(source, "--reduce h=mean --reduce none=max", f"out.{suffix}")
    assert [out[name].item() for name in list(fields)[:4]] == [2**60 + 1, 2, 11, 1.5]
    assert out.missing("none").all()


@pytest.mark.parametrize("suffix", ["las", "ply"])
def test_withheld_points_are_deleted(thin, suffix):
    pytest.importorskip("laspy")
    out = thin(one_voxel(f"a.{suffix}", z=[0.9, 0.25, 7], Withheld=[1, 0, 1]))
    assert out["z"].tolist() == [0.25]
    counts = {"points": 3, "kept": 1, "not_finite": 0, "lost_to_min_points": 0, "voxels": 1}
    assert out.header["statistics"] == counts | {"withheld": 2}


def test_words(thin):
    source = one_voxel("a.csv", name=["p1", "p2", "p3", "p4"], label=["car", "", "tree", "tree"])
    out = thin(source, "--chunk-points 1", "out.csv")
    assert (out["name"].item(), out["label"].item()) == ("p1", "tree")
    assert "cannot take the max of 'name'" in thin(source, "--reduce name=max")


def coloured(name, x, white, dtype):
    """Write an orange and a black point, as the format does not usually store them."""
    colour = {"red": [0, white], "green": [0, white / 5], "blue": [0, 0]}
    fields = dict.fromkeys("xyz", np.array([0.5, x]))
    lw.write_points(name, fields | {channel: np.array(v, dtype) for channel, v in colour.items()})
    return name


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        ("las", (255, "u2"), (65535, "u2")),
        ("las", (65535, "u2"), (255, "u2")),
        ("ply", (255, "u1"), (65535, "u2")),
        ("ply", (255, "u1"), (1, "f4")),
        ("npy", (1, "f4"), (255, "f8")),
    ],
)
def test_a_merge_gives_colours_one_depth(thin, suffix, first, second):
    pytest.importorskip("laspy")
    files = coloured(f"a.{suffix}", 1.5, *first), coloured(f"b.{suffix}", 2.5, *second)
    out = thin(" ".join(files), "--merge --chunk-points 1", "out.ply")
    assert out.points(["red", "green", "blue"]).tolist() == [[0] * 3, *[[255, 51, 0]] * 2]


def test_a_merge_gives_stated_intensities_one_scale(thin):
    for name, value, limits in (("a", 0.25, (0, 1)), ("b", 500, (-1000, 1000))):
        write_scans(
            f"{name}.e57", {"intensity": np.float64([value]), "limits": {"intensity": limits}}
        )
    assert thin("a.e57 b.e57", "--merge")["intensity"].tolist() == [0.5]


def test_counts_and_fractions_are_not_merged_as_one_intensity(thin):
    one_voxel("a.npy", intensity=np.uint8([200])), one_voxel("b.npy", intensity=[0.5])
    for files in ("a.npy b.npy", "b.npy a.npy"):
        assert "its scales may differ" in thin(files, "--merge")


def test_a_merge_has_one_coordinate_system(thin):
    wkt = 'PROJCS["LV95",UNIT["metre",1,AUTHORITY["EPSG","9001"]],AUTHORITY["EPSG","2056"]]'
    for name, crs in {"none": None, "a": "EPSG:2056", "b": "EPSG:26910", "wkt": wkt}.items():
        one_voxel(f"{name}.ply", crs=crs, t=[1])
    for files in ("a.ply b.ply", "none.ply wkt.ply b.ply"):
        assert "b.ply: has another coordinate system" in thin(files, "--merge")
    out = thin("none.ply a.ply wkt.ply ./a.ply", "--merge", "out.pcd")
    assert out.crs == "EPSG:2056" and out.header["statistics"]["points"] == 3


def test_surveys_that_mean_different_things_are_not_merged(thin):
    laspy = pytest.importorskip("laspy")
    for name, meridian in (("a.las", -123.0), ("b.las", -117.0)):
        las = laspy.read(one_voxel(name, gps_time=[5.0]))
        keys = np.uint16([1, 1, 0, 2, 3072, 0, 1, 32767, 3080, 34736, 1, 0])
        for number, data in ((34735, keys), (34736, np.float64([meridian]))):
            las.vlrs.append(laspy.VLR("LASF_Projection", number, "", data.tobytes()))
        las.write(name)
    assert "another coordinate system" in thin("a.las b.las", "--merge")
    one_voxel("c.las", gps_time=[4e8])
    assert "c.las: 'gps_time' is week time in only some" in thin("a.las c.las", "--merge")


def test_a_merge_widens_dtypes_as_far_as_that_is_exact(thin):
    for name, rows in {
        "a": "",
        "b": "0,0,0,7\n",
        "c": "1,0,0,0.5\n",
        "d": f"2,0,0,{2**60 + 1}\n",
    }.items():
        Path(f"{name}.csv").write_text(f"x,y,z,t\n{rows}")
    assert thin("a.csv b.csv c.csv", "--merge")["t"].tolist() == [7, 0.5]
    assert thin("b.csv d.csv", "--merge")["t"].tolist() == [7, 2**60 + 1]
    assert "d.csv: its 't' fits no dtype" in thin("d.csv c.csv", "--merge")


def test_a_channel_of_whole_numbers_beside_fractions(thin):
    Path("a.csv").write_text("x,y,z,r,g,b\n0,0,0,1,0.2,0\n0,0,0,0,0.2,0\n")
    out = thin("a.csv", target="out.ply")
    assert out.points(["red", "green", "blue"]).tolist() == [[128, 51, 0]]


def test_a_merge_is_not_rounded_to_the_first_files_scale(thin):
    pytest.importorskip("laspy")
    one_voxel("a.las", x=[0.5]), one_voxel("b.las", x=[1.50001])
    assert_allclose(thin("a.las b.las", "--merge", "out.las")["x"], [0.5, 1.50001], rtol=1e-12)


def test_a_table_keeps_its_text(thin):
    Path("a.csv").write_text(text := "x,y,z,t,id,kind\n0.5,0.5,0.5,1700000000123456789,3,oak\n")
    assert_array_equal(thin("a.csv", target="out.csv")["id"], np.int32([3]), strict=True)
    assert Path("out.csv").read_text() == text
