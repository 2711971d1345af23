"""A `Cloud` on its way from file to file, as independent readers see it."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import assert_fields
from test_read_pcd_ply import XYZI, pcd

import lanewise as lw
from lanewise.io.fields import meanings

laspy = pytest.importorskip("laspy")
pytestmark = pytest.mark.filterwarnings("error")
WKT = 'PROJCS["Réseau \\ ' + "long " * 400 + '",\nUNIT["foot",0.3048]]'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two(crs=None, **fields):
    xyz = dict.fromkeys("xyz", np.float32([0.5, 1.5]))
    return lw.Cloud(xyz | {name: np.asarray(v) for name, v in fields.items()}, crs=crs)


def through(name, cloud):
    lw.write_points(name, cloud)
    return lw.read_cloud(name)


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("intensity", "Intensity scalar_Intensity REFLECTANCE i"),
        ("colour", "R G B A colorRed colorGreen colorBlue scalar_Red nir rgb"),
        ("normal", "nx ny nz NormalX NormalY NormalZ nor:normalX nor:normalY nor:normalZ"),
        ("normal", "scalar_normal_x scalar_normal_y scalar_normal_z Normals:0 Normals:1 Normals:2"),
        ("class", "Classification scalar_class label semantic segment sem_label class_id"),
        ("other", "r b nx t ring treeID instance segment_id ClassFlags azimuth color column3"),
    ],
)
def test_names_give_meanings(meaning, names):
    assert set(meanings(dict.fromkeys(names.split(), np.ones(2, "f4"))).values()) == {meaning}


def test_a_cloud_gives_fields_rows_and_points():
    cloud = two(scalar_GpsTime=[7, -1])
    cloud.no_data["scalar_GpsTime"] = -1
    assert cloud["gps_time"].tolist() == [7, -1] and len(cloud[cloud["x"] > 1]) == 1
    assert_array_equal(cloud.points(["z", "gps_time"]), [[0.5, 7], [1.5, np.nan]])
    with pytest.raises(KeyError, match="no fields are named 'ring'"):
        cloud["ring"]
    lw.write_points("a.ply", cloud)
    with pytest.raises(ValueError, match="must begin with the coordinates"):
        lw.read_cloud("a.ply", fields=["z"])


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(("version", "form"), [("1.2", 0), ("1.2", 3), ("1.4", 1), ("1.4", 8)])
def test_a_survey_comes_back_with_the_same_records(suffix, version, form):
    header, one = laspy.LasHeader(version=version, point_format=form), np.ones(1)
    header.scales, header.offsets = [0.01, 0.00025, 1 / 3], [494000.123, -4877000, 0]
    extras = [laspy.ExtraBytesParams(n, t) for n, t in (("id", "u8"), ("v", "3i2"), ("b", "7u1"))]
    scaled = laspy.ExtraBytesParams("h", "i4", scales=one / 10, offsets=one, no_data=[-1])
    header.add_extra_dims([*extras, scaled])
    header.vlrs.append(laspy.VLR("a survey", 9, "", b"kept"))
    dtype = header.point_format.dtype()
    records = np.frombuffer(np.random.default_rng(0).bytes(500 * dtype.itemsize), dtype).copy()
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    las.write(f"a.{suffix}")
    lw.write_points(f"b.{suffix}", lw.read_cloud(f"a.{suffix}"))
    out = laspy.read(f"b.{suffix}")
    assert out.points.array.tobytes() == records.tobytes()
    assert out.vlrs.get_by_id("a survey")[0].record_data == b"kept"
    entries = out.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert entries[3].no_data == -1 and entries[0].min is entries[0].max is None
    assert Path(f"b.{suffix}").read_bytes()[107:109] == (500 * (form < 6)).to_bytes(2, "little")


def test_bytes_that_no_record_describes_come_back():
    lw.write_points("a.las", two(t=[1.5, 2], v=np.uint8([3, 4])))
    Path("a.las").write_bytes(Path("a.las").read_bytes().replace(b"LASF_Spec", b"something"))
    lw.write_points("b.las", lw.read_cloud("a.las"))
    assert laspy.read("b.las").points.array.tobytes() == laspy.read("a.las").points.array.tobytes()


@pytest.mark.parametrize("suffix", ["pcd", "ply", "npy", "csv"])
def test_other_formats_come_back_as_they_were(suffix):
    given = two(r=[0.5, 1], g=[0.5, 1], b=[0.5, 1], normal_x=[0.1, 1], t=np.int32([-5, 7]))
    lw.write_points(f"a.{suffix}", given.fields)
    lw.write_points(f"b.{suffix}", lw.read_cloud(f"a.{suffix}"))
    assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()


def test_an_organised_cloud_stays_so_while_it_is_whole():
    Path("a.pcd").write_bytes(pcd("binary", XYZI, np.ones((6, 4)), WIDTH=3, HEIGHT=2))
    assert through("b.pcd", cloud := lw.read_cloud("a.pcd")).header["height"] == 2
    assert through("b.pcd", cloud[:4]).header["height"] == 1


COLOURS = {
    "bytes": {"R": np.uint8([255, 0]), "G": np.uint8([51, 0]), "B": np.uint8([0, 102])},
    "16 bits": {"red": np.uint16([65535, 0]), "green": [13107, 0], "blue": [0, 26214]},
    "8 bits in 16": {"red": np.uint16([255, 0]), "green": [51, 0], "blue": [0, 102]},
    "to 1": {"diffuse_red": [1.0, 0], "diffuse_green": [0.2, 0], "diffuse_blue": [0, 0.4]},
    "floats to 255": {"colorRed": [255.0, 0], "colorGreen": [51.0, 0], "colorBlue": [0, 102.0]},
    "packed": {"rgb": np.uint32([0xFF3300, 0x000066]).view("f4")},
    "one array": {"colors": [[1, 0.2, 0], [0, 0, 0.4]]},
}


@pytest.mark.parametrize("fields", COLOURS.values(), ids=COLOURS)
def test_each_format_gets_its_own_colour(fields):
    wanted, channels = np.uint8([[255, 0], [51, 0], [0, 102]]), ("red", "green", "blue")
    ply = through("a.ply", cloud := two(**fields))
    assert_fields(ply.fields, two(**dict(zip(channels, wanted, strict=True))).fields)
    assert through("a.pcd", cloud)["rgb"].view("u4").tolist() == [0xFF3300, 0x000066]
    lw.write_points("b.ply", through("a.las", cloud))
    las = laspy.read("a.las")
    assert_array_equal([las[name] >> 8 for name in channels], wanted)
    assert_array_equal(lw.read_cloud("b.ply").points(channels).T, wanted)
    assert not list(las.point_format.extra_dimensions)


def test_other_programs_names_reach_the_dimensions_of_las():
    given = {"GpsTime": [4e8, 4e8 + 1], "scalar_Return_Number": [1.0, 3], "Class": [2.0, 6]}
    given |= {"Reflectivity": [5, 9], "PointSourceId": [7, 8], "ScanAngleRank": [-30, 6]}
    lw.write_points("a.las", two(**given, normals=[[0.0, 0, 1]] * 2))
    las = laspy.read("a.las")
    names = "gps_time return_number classification intensity point_source_id"
    assert [list(las[name]) for name in names.split()] == list(given.values())[:5]
    assert list(las.scan_angle) == [-5000, 1000] and list(las.number_of_returns) == [1, 3]
    assert las.header.global_encoding.gps_time_type == 1 and list(las.NormalZ) == [1, 1]
    lw.write_points("a.las", two(gps_time=[0.0, 604799], label=[3, 4]))
    las = laspy.read("a.las")
    assert las.header.global_encoding.gps_time_type == 0 and list(las.classification) == [3, 4]


@pytest.mark.parametrize(
    ("intensity", "seen"),
    [([0.25, 1], [16384, 65535]), ([-20.0, 5], [0, 65535]), ([7.25, 200], [7, 200])],
)
def test_an_intensity_that_las_cannot_hold_keeps_its_order_and_its_values(intensity, seen):
    assert through("a.las", two(intensity=intensity))["intensity"].tolist() == intensity
    assert list(laspy.read("a.las").intensity) == seen


def test_the_intensities_of_pts_have_one_scale_in_las():
    for low, seen in (("-2048", 0), ("0", 32776)):
        Path("a.pts").write_text(f"2\n0.5 0.5 0.5 {low}\n1.5 0.5 0.5 2047\n")
        lw.write_points("a.las", lw.read_cloud("a.pts"))
        assert list(laspy.read("a.las").intensity) == [seen, 65535]


@pytest.mark.parametrize("crs", [WKT, "EPSG:26910", "EPSG:4326+5703"], ids=lambda crs: crs[:6])
def test_the_coordinate_system_travels(crs):
    pytest.importorskip("lazrs")
    cloud = two(crs)
    for name in ("a.ply", "a.las", "a.pcd", "a.laz", "b.las"):
        cloud = through(name, cloud)
        assert cloud.crs == crs
    assert laspy.read("a.las").header.global_encoding.wkt == (crs == WKT)
    header = Path("a.ply").read_bytes().partition(b"end_header")[0]
    assert header.isascii() and max(map(len, header.splitlines())) < 1000
    with pytest.warns(UserWarning, match="cannot store the coordinate system"):
        lw.write_points("a.csv", cloud)


@pytest.mark.parametrize(
    ("x", "dtype"),
    [([0.51, 90.1], "f4"), ([494428.61, 494500], "f8"), ([47.123456, 47.1235], "f8")],
)
def test_pcd_gets_float32_unless_that_moves_points(x, dtype):
    warnings.filterwarnings("ignore", ".*float32 would round")
    cloud = through("a.pcd", lw.Cloud({"x": x, "y": x, "z": [1, 2], "intensity": [7, 8]}))
    assert [cloud[name].dtype for name in cloud] == [dtype, dtype, dtype, "f4"]
    assert_allclose(cloud["x"], x, rtol=1e-7)


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_words_stay_text(suffix):
    for words in (["=1+1", 'a, "b"; -c'], ["\u6811\uff11", ""], ["'@a", "oak - old"]):
        assert through(f"a.{suffix}", two(kind=words))["kind"].tolist() == words
    lw.write_points("a.csv", two(kind=["=1+1", "a;@b"]))
    assert Path("a.csv").read_text().splitlines()[1:] == ["0.5,0.5,0.5,'=1+1", "1.5,1.5,1.5,a;'@b"]
    with pytest.raises(ValueError, match="'kind' holds words"):
        lw.write_points("a.ply", two(kind=["a", "b"]))


def test_a_first_column_of_words_makes_no_row_a_comment():
    lw.write_points("a.csv", two(name=["#1", "//2"]), fields=["name", *"xyz"])
    assert lw.read_cloud("a.csv")["name"].tolist() == ["#1", "//2"]


@pytest.mark.parametrize(("code", "key"), [(4326, 2048), (2056, 3072), (32632, 3072)])
def test_a_projection_is_not_taken_for_degrees_near_its_origin(code, key):
    lw.write_points("a.las", two(f"EPSG:{code}"))
    keys = laspy.read("a.las").vlrs.get("GeoKeyDirectoryVlr")[0].geo_keys
    assert {entry.id: entry.value_offset for entry in keys}[key] == code


def test_a_scan_angle_in_degrees_becomes_steps():
    for name, cloud in (("a.las", two(scalar_Scan_Angle=[-30.0, 6])), ("b.las", None)):
        lw.write_points(name, cloud or lw.read_cloud("a.las"))
        assert list(laspy.read(name).scan_angle) == [-5000, 1000]
    assert lw.read_cloud("b.las")["scan_angle"].tolist() == [-30, 6]


@pytest.mark.parametrize(("given", "stored"), [("u1", "u1"), ("u2", "i4"), ("u4", "i4")])
def test_a_class_gets_a_type_of_ply_that_open3d_reads(given, stored):
    label = through("a.ply", two(label=np.array([3, 250], given)))["label"]
    assert_array_equal(label, np.array([3, 250], stored), strict=True)


def test_missing_values_stay_missing():
    cloud = two(t=[2**60 + 1, -1], ring=np.int8([-1, 3]))
    cloud.no_data = {"t": -1, "ring": -1}
    with pytest.warns(UserWarning, match="missing values"):
        copies = through("a.las", cloud), through("a.csv", cloud)
    for copy in copies:
        assert copy.missing("t").tolist() == [0, 1] and copy.missing("ring").tolist() == [1, 0]
        assert int(copy["t"][0]) == 2**60 + 1


def test_a_name_that_promises_an_index_is_refused():
    with pytest.raises(ValueError, match="COPC"):
        lw.write_points("a.copc.laz", two())
