"""What `write_points` writes reads back equal, here and in independent readers."""

import csv
import errno
import os
import resource
import signal
import struct
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw
from lanewise.io import _write

pytestmark = pytest.mark.filterwarnings("error")
EXACT = ["pcd", "ply", "npy", "csv"]
UTM = (494428, 4877455, 131, 0)


@pytest.fixture(autouse=True)
def small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_write, "_BLOCK_VALUES", 500)


@pytest.fixture
def laspy():
    return pytest.importorskip("laspy")


def scan(count=300, dtype=np.float32):
    return (
        np.random.default_rng(0)
        .uniform((-60, -60, -2, 0), (60, 60, 1, 1), (count, 4))
        .astype(dtype)
    )


def mixed(count=300):
    """Return x, y and z, and a field of each dtype that reaches both ends of its range."""
    fields = dict(zip("xyz", scan(count).T, strict=False))
    for code in ("i1", "u1", "i2", "u2", "i4", "u4"):
        fields[code] = np.resize(np.array([np.iinfo(code).min, np.iinfo(code).max, 7], code), count)
    fields["stamp"] = np.arange(count) + 2**52
    fields["half"] = np.resize(np.float16([0.1, np.nan, -np.inf]), count)
    fields["flag"] = np.arange(count) % 2 == 0
    fields["swapped"] = (np.arange(count) / 7).astype(">f8")
    return fields


@pytest.mark.parametrize("suffix", [*EXACT, "bin", "PCD"])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_scan_reads_back_equal(suffix, count):
    points = scan(count)
    lw.write_points(f"new/a.{suffix}", points)
    wanted = points.astype(np.float64) if suffix == "csv" else points
    assert_array_equal(lw.read_points(f"new/a.{suffix}"), wanted, strict=True)


@pytest.mark.parametrize("suffix", EXACT)
def test_float64_nan_and_any_layout(suffix):
    points = scan(dtype=np.float64) + UTM
    points[5] = np.nan, np.inf, -0.0, 5e-324
    lw.write_points(f"a.{suffix}", np.asfortranarray(points)[::-1])
    assert lw.read_points(f"a.{suffix}").tobytes() == points[::-1].tobytes()


@pytest.mark.parametrize("suffix", [*EXACT, "las", "laz"])
@pytest.mark.parametrize("form", ["mapping", "records"])
def test_fields_of_every_dtype(suffix, form, request):
    if suffix.startswith("la"):
        request.getfixturevalue("laspy")
    fields = mixed()
    records = np.rec.fromarrays(list(fields.values()), names=list(fields))
    lw.write_points(f"a.{suffix}", fields if form == "mapping" else records)
    names = list(fields)[3 * suffix.startswith("la") :]
    wanted = np.stack([fields[name].astype(np.float64) for name in names], axis=1)
    assert_array_equal(lw.read_points(f"a.{suffix}", fields=names), wanted)


def test_fields_name_columns_or_choose_among_named_ones():
    lw.write_points("a.ply", scan(), fields=["t", "Z", "y", "x"])
    assert_array_equal(lw.read_points("a.ply", fields=[*"xyzt"]), scan()[:, ::-1])
    lw.write_points("a.npy", {**mixed(), "words": ["a"] * 300}, fields=["u1", *"xyz"])
    assert np.load("a.npy").dtype == [("u1", "u1"), ("x", "f4"), ("y", "f4"), ("z", "f4")]
    lw.write_points("a.csv", [[1, 2, 3, 4, 5]])
    with open("a.csv") as file:
        assert file.read() == "x,y,z,intensity,column4\n1,2,3,4,5\n"


def test_the_bytes_of_pcd_and_ply():
    fields = {"x": [1.0], "y": np.float16([2]), "z": np.int16([3]), "n": np.array([[4, 5]])}
    lw.write_points("a.pcd", fields)
    lw.write_points("a.ply", fields)
    xyz = np.array([(1, 2, 3)], "<f8,<f4,<f4").tobytes()
    with open("a.pcd", "rb") as pcd, open("a.ply", "rb") as ply:
        assert pcd.read().partition(b"\n")[2] == (
            b"VERSION 0.7\nFIELDS x y z n\nSIZE 8 4 4 8\nTYPE F F F I\nCOUNT 1 1 1 2\nWIDTH 1\n"
            b"HEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 1\nDATA binary\n"
            + xyz
            + np.array([4, 5], "<i8").tobytes()
        )
        assert ply.read() == (
            b"ply\nformat binary_little_endian 1.0\nelement vertex 1\nproperty double x\n"
            b"property float y\nproperty float z\nproperty int n_0\nproperty int n_1\nend_header\n"
            + xyz
            + np.array([4, 5], "<i4").tobytes()
        )


def test_numpy_opens_npy_and_bin():
    lw.write_points("a.npy", scan(dtype=np.float16))
    assert_array_equal(np.load("a.npy"), scan(dtype=np.float16), strict=True)
    five = np.hstack([scan(), scan()[:, :1]])
    lw.write_points("a.pcd.bin", five)
    assert_array_equal(np.fromfile("a.pcd.bin", "<f4").reshape(-1, 5), five)
    with pytest.warns(UserWarning, match="suggests 4 columns.*columns=4, dtype='float64'"):
        lw.write_points("a.bin", scan(dtype=np.float64))
    assert_array_equal(np.fromfile("a.bin", "<f8").reshape(-1, 4), scan(dtype=np.float64))


def test_csv_spells_floats_as_python_does():
    rng = np.random.default_rng(0)
    edges = [
        0.0,
        -0.0,
        1e-4,
        9.9e-5,
        1e16,
        1e16 - 2,
        100.0,
        np.inf,
        -np.inf,
        np.nan,
        -np.nan,
        5e-324,
    ]
    usual = rng.standard_normal(3000) * 10.0 ** rng.integers(-6, 18, 3000)
    points = np.concatenate([edges, usual, np.frombuffer(rng.bytes(24_000))]).reshape(-1, 3)
    lw.write_points("a.csv", points)
    with open("a.csv") as file:
        assert list(csv.reader(file))[1:] == [list(map(repr, row)) for row in points.tolist()]


def test_names_stay_text_in_csv():
    names = [*"xyz", "=1+1", 'a,"b"', "Höhe über NN"]
    lw.write_points("a.csv", np.eye(6) / 2, fields=names)
    with open("a.csv", encoding="utf-8-sig") as file:
        assert next(csv.reader(file)) == [*"xyz", "'=1+1", *names[4:]]
    assert lw.read_points("a.csv", fields=["=1+1", names[5]])[3:].tolist() == [
        [0.5, 0],
        [0, 0],
        [0, 0.5],
    ]


@pytest.mark.parametrize(
    "name",
    ["a;=1", "a; +1", 'a;"@b', "a,-1", "a|=1", "a =1", "'=1", "a;'=1", " =1", "a;\uff1d1", "a-b"],
)
def test_no_separator_uncovers_a_formula(name):
    lw.write_points("a.csv", np.eye(4) / 2, fields=[*"xyz", name])
    with open("a.csv", encoding="utf-8-sig") as file:
        header = file.readline()
    for separator in ",;| ":
        cells = [*header.split(separator), *next(csv.reader([header], delimiter=separator))]
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@\uff1d")) for cell in cells)
    assert lw.read_points("a.csv", fields=[name])[:, 0].tolist() == [0, 0, 0, 0.5]


def test_a_files_name_stays_text_in_errors_and_warnings():
    with pytest.warns(UserWarning, match=r"^a\\x1b\.bin: "):
        lw.write_points("a\x1b.bin", ONE)
    for call in (lw.read_points, lambda name: lw.write_points(name + ".obj", ONE)):
        with pytest.raises(ValueError, match=r"^a\\x1b\.bin"):
            call("a\x1b.bin")


def test_a_tensor(torch):
    lw.write_points("a.pcd", torch.from_numpy(scan()).requires_grad_())
    assert_array_equal(lw.read_points("a.pcd"), scan())


@pytest.mark.parametrize("suffix", ["las", "laz"])
class TestLas:
    @pytest.mark.parametrize(
        ("points", "scale"),
        [
            (scan(dtype=np.float64) + UTM, 1e-7),
            ((scan(dtype=np.float64) + UTM).round(2), 1e-3),
            (scan().round(4), 1e-4),
            (scan(dtype=np.float64) * (1e4, 1, 1, 1), 1e-3),
            (scan(dtype=np.float64) * (1e7, 1, 1, 1), 1),
        ],
    )
    def test_coordinates_are_within_the_scale(self, laspy, suffix, points, scale):
        lw.write_points(f"a.{suffix}", points)
        las = laspy.read(f"a.{suffix}")
        assert las.header.scales[0] == scale
        assert las.header.are_points_compressed == (suffix == "laz")
        error = np.abs(las.xyz.astype(points.dtype) - points[:, :3])
        assert (error <= las.header.scales / 2 + 1e-8).all()
        assert_array_equal([las.header.mins, las.header.maxs], [las.xyz.min(0), las.xyz.max(0)])
        assert_array_equal(lw.read_points(f"a.{suffix}")[:, 3], points[:, 3])

    def test_standard_dimensions(self, laspy, suffix):
        values = {"Intensity": 65535.0, "classification": 200, "red": 9, "gps_time": 0.1}
        values |= {"return_number": 15, "withheld": False, "scan_angle": -3}
        lw.write_points(
            f"a.{suffix}", {k: [v] for k, v in {**dict.fromkeys("xyz", 1), **values}.items()}
        )
        las = laspy.read(f"a.{suffix}")
        assert las.point_format.id == 7 and not list(las.point_format.extra_dimensions)
        assert {name: las[name.lower()][0] for name in values} == values
        assert las.number_of_returns[0] == 15

    def test_values_that_a_standard_dimension_cannot_hold(self, laspy, suffix):
        names = [*"xyz", "intensity", "return_number", "classification", "bit_fields"]
        points = np.array([[1, 2, 3, 0.25, 16, -1, 5]])
        lw.write_points(f"a.{suffix}", points, fields=names)
        assert_array_equal(lw.read_points(f"a.{suffix}", fields=names), points)
        las = laspy.read(f"a.{suffix}")
        assert (las.intensity[0], las.exact_intensity[0], las.classification[0]) == (16384, 0.25, 0)

    def test_no_points(self, laspy, suffix):
        lw.write_points(f"a.{suffix}", scan(0))
        assert lw.read_points(f"a.{suffix}").shape == (0, 4)


ONE = {"x": [1.0], "y": [2.0], "z": [3.0]}


@pytest.mark.parametrize(
    ("name", "points", "fields", "error", "message"),
    [
        ("a.e57", ONE, None, ValueError, r"a\.e57: cannot write this format; .* \.pcd"),
        ("a.pcd", np.ones((4, 2)), None, ValueError, r"shape \(4, 2\)"),
        ("a.pcd", np.ones(4), None, ValueError, r"shape \(4,\)"),
        ("a.pcd", np.ones((4, 3), "c8"), None, TypeError, "complex64"),
        ("a.pcd", np.ma.ones((4, 3)), None, TypeError, "masked"),
        ("a.pcd", np.ones((4, 3)), "xyz", TypeError, "list of names"),
        ("a.pcd", np.ones((4, 3)), [0, 1, 2], TypeError, "a field is named 0"),
        ("a.pcd", np.ones((4, 4)), [*"xyz"], ValueError, "3 names for 4 columns"),
        ("a.pcd", np.ones((4, 4)), [*"xyzz"], ValueError, "two fields are named 'z'"),
        ("a.pcd", np.ones((4, 3)), [*"xyw"], ValueError, "expected x, y and z"),
        ("a.pcd", ONE, [*"xyzt"], ValueError, "no field 't'"),
        ("a.pcd", {**ONE, "t": [1, 2]}, None, ValueError, r"'t' has shape \(2,\)"),
        ("a.pcd", {**ONE, "a b": [1]}, None, ValueError, "'a b' is not one word"),
        ("a.ply", {**ONE, "a\nb": [1]}, None, ValueError, "is not one word"),
        ("a.csv", {**ONE, "a\nb": [1]}, None, ValueError, "control character"),
        ("a.ply", {**ONE, "n": [[1, 2]], "n_1": [1]}, None, ValueError, "share a name"),
        ("a.ply", {**ONE, "t": [2**53 + 1]}, None, ValueError, "'t' has integers beyond"),
        ("a.bin", {**ONE, "t": [2**63 - 1]}, None, ValueError, "'t' has integers beyond"),
        ("a.las", {**ONE, "y": [np.nan]}, None, ValueError, "y of point 0 is not finite"),
        ("a.las", {**ONE, "n" * 33: [1]}, None, ValueError, "at most 32 bytes"),
        ("a.las", np.ones((1, 400)), None, ValueError, "396 extra fields are more than the 341"),
        ("a.las", [[0, 0, 0], [1e10, 0, 0]], None, ValueError, "too far for LAS"),
    ],
)
def test_a_refusal_leaves_the_old_file(name, points, fields, error, message, request):
    if name == "a.las":
        request.getfixturevalue("laspy")
    with open(name, "w") as file:
        file.write("old")
    with pytest.raises(error, match=message):
        lw.write_points(name, points, fields=fields)
    assert os.listdir() == [name] and os.path.getsize(name) == 3


@pytest.mark.parametrize("suffix", [*EXACT, "bin", "las", "laz"])
def test_a_write_that_fails_midway_leaves_the_old_file(suffix, laspy):
    lw.write_points(name := f"a.{suffix}", scan(7))
    before, limits = lw.read_points(name), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=name):
            lw.write_points(name, scan(10_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir() == [name]
    assert_array_equal(lw.read_points(name), before)


def test_a_folder_is_not_replaced_and_a_missing_extra_is_named(monkeypatch):
    os.mkdir("a.ply")
    with pytest.raises(ValueError, match="not a regular file"):
        lw.write_points("a.ply", ONE)
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(ImportError, match=r"pip install 'lanewise\[las\]'"):
        lw.write_points("a.las", ONE)


def test_an_interrupt_passes_through_the_laz_encoder(laspy):
    """The signal comes from a write, in the middle of the compressed points."""
    lw.write_points("a.laz", ONE)  # An import under the limit would cut its bytecode file short.
    os.remove("a.laz")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def interrupt(*_):
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGXFSZ, interrupt)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(KeyboardInterrupt):
            lw.write_points("a.laz", scan(10_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, before)
    assert not os.listdir()


ACL = "system.posix_acl_access"


def acl(group):
    """Return an ACL that lets user 77 write, the owning group do `group`, and others read."""
    entries = [(1, 6, -1), (2, 6, 77), (4, group, -1), (16, 6, -1), (32, 4, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError:
        pytest.skip(f"this file system does not take {name}")


class TestReplacing:
    @pytest.fixture(autouse=True, params=["unnamed", "named"])
    def old_file(self, request, monkeypatch, small_blocks):
        if request.param == "named":
            monkeypatch.delattr(os, "O_TMPFILE")
        lw.write_points("a.ply", ONE)

    def test_keeps_the_acl_and_other_attributes(self):
        set_attribute("a.ply", ACL, acl(0))
        set_attribute("a.ply", "user.site", b"7")
        lw.write_points("a.ply", scan())
        assert (os.getxattr("a.ply", ACL), os.getxattr("a.ply", "user.site")) == (acl(0), b"7")

    def test_takes_no_acl_from_the_folder(self):
        set_attribute(".", "system.posix_acl_default", acl(0))
        lw.write_points("a.ply", scan())
        lw.write_points("new.ply", scan())
        assert ACL not in os.listxattr("a.ply") and ACL in os.listxattr("new.ply")

    def test_is_refused_if_the_acl_would_be_lost(self, monkeypatch):
        def refuse(file, *_):
            raise OSError(errno.EINVAL, "Invalid argument", file)

        set_attribute("a.ply", ACL, acl(0))
        monkeypatch.setattr(os, "setxattr", refuse)
        with pytest.raises(OSError, match=r"ACL.*a\.ply"):
            lw.write_points("a.ply", scan())
        assert os.listdir() == ["a.ply"] and len(lw.read_points("a.ply")) == 1

    @pytest.mark.parametrize("with_acl", [False, True])
    def test_gives_another_group_no_new_right(self, with_acl, monkeypatch):
        try:
            os.chown("a.ply", 76, 78)
        except OSError:
            pytest.skip("only root may give a file away")
        os.chmod("a.ply", 0o664)
        if with_acl:
            set_attribute("a.ply", ACL, acl(6))
        lw.write_points("a.ply", scan())
        status = os.stat("a.ply")
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (76, 78, 0o664)
        monkeypatch.setattr(os, "fchown", lambda *_: None)
        lw.write_points("a.ply", scan())
        if with_acl:
            assert os.getxattr("a.ply", ACL) == acl(4)
        else:
            assert os.stat("a.ply").st_mode & 0o777 == 0o644
