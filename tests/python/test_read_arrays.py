"""Raw, NumPy and LAS files, the arguments of `read_points`, and the real scans."""

import io
import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("error")


def cloud(count, columns=4, dtype=np.float32):
    """Shuffled points with a scan's ranges: x, y, z, intensity, ring, time."""
    low, high = (-60, -60, -2, 0, 0, 0), (60, 60, 1, 255, 32, 0.5)
    return np.random.default_rng(0).uniform(low, high, (count, 6))[:, :columns].astype(dtype)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous and actual.flags.writeable


class TestRaw:
    @pytest.mark.parametrize(("name", "columns"), [("a.bin", 4), ("a.pcd.bin", 5), ("A.BIN", 4)])
    @pytest.mark.parametrize("count", [0, 1, 600])
    def test_the_name_gives_the_layout(self, tmp_path, name, columns, count):
        cloud(count, columns).tofile(tmp_path / name)
        same(lw.read_points(tmp_path / name), cloud(count, columns))

    @pytest.mark.parametrize(
        ("stored", "returned"), [("f2", "f2"), ("f8", "f8"), (">f4", "f4"), ("i2", "f4")]
    )
    def test_columns_and_dtype(self, tmp_path, stored, returned):
        points = cloud(600, 6, stored)
        points.tofile(path := tmp_path / "scan.dat")
        same(lw.read_points(path, columns=6, dtype=stored), points.astype(returned))
        chosen = lw.read_points(path, columns=6, dtype=stored, fields=["z", 5])
        same(chosen, points[:, [2, 5]].astype(returned))

    @pytest.mark.parametrize(
        ("columns", "dtype"),
        [(3, "float32"), (5, "float32"), (6, "float32"), (4, "float64"), (5, "float16")],
    )
    def test_another_layout_is_named_not_misread(self, tmp_path, columns, dtype):
        cloud(1200, columns, dtype).tofile(tmp_path / "a.bin")  # always a multiple of 16 bytes
        with pytest.raises(ValueError, match=f"suggest columns={columns}, dtype='{dtype}'"):
            lw.read_points(tmp_path / "a.bin")

    def test_the_users_word_wins_with_a_warning(self, tmp_path):
        cloud(600, 5).tofile(tmp_path / "a.bin")
        with pytest.warns(UserWarning, match="suggest columns=5"):
            assert lw.read_points(tmp_path / "a.bin", columns=4).shape == (750, 4)

    def test_alternating_beams_are_only_a_warning(self, tmp_path):
        points = cloud(600)
        points[::2] *= -0.01
        points.tofile(tmp_path / "a.bin")
        with pytest.warns(UserWarning, match="repeat every 8"):
            same(lw.read_points(tmp_path / "a.bin"), points)
        same(lw.read_points(tmp_path / "a.bin", columns=4), points)

    def test_values_that_do_not_tell(self, tmp_path):
        np.random.default_rng(0).random(4000, np.float32).tofile(tmp_path / "a.bin")
        with pytest.warns(UserWarning, match="ambiguous: read as 4 columns of float32, but 5"):
            assert lw.read_points(tmp_path / "a.bin").shape == (1000, 4)

    def test_truncated(self, tmp_path):
        (tmp_path / "a.bin").write_bytes(cloud(600).tobytes()[:-3])
        with pytest.raises(ValueError, match=r"a\.bin: ends at byte 9597, 13 bytes into point 599"):
            lw.read_points(tmp_path / "a.bin")

    def test_another_format_under_this_suffix(self, tmp_path):
        with open(tmp_path / "a.bin", "wb") as file:
            np.save(file, cloud(600))
        with pytest.raises(ValueError, match=r"begins like a \.npy file"):
            lw.read_points(tmp_path / "a.bin")


class TestRawLayouts:
    @pytest.mark.parametrize(
        "dtype",
        [
            [("x", "<u2"), ("y", "<u2"), ("z", "<u2"), ("i", "u1"), ("beam", "u1")],
            [("xyz", "<u2", 3), ("level", "u1"), ("beam", "u1")],
            "<u2,<u2,<u2,u1,u1",
            "x:u2, y:u2, z:u2, intensity:u1, beam:u1",
        ],
        ids=str,
    )
    def test_records(self, tmp_path, dtype):
        points = [[20000, 40000, 7, 255, 31], [1, 2, 3, 4, 5]]
        (path := tmp_path / "a.dat").write_bytes(b"".join(struct.pack("<3H2B", *p) for p in points))
        same(lw.read_points(path, dtype=dtype), np.float32(points))
        same(lw.read_points(path, dtype=dtype, fields=["z", 4]), np.float32(points)[:, [2, 4]])
        os.truncate(path, 15)
        with pytest.raises(ValueError, match="7 bytes into point 1"):
            lw.read_points(path, dtype=dtype)

    def test_records_with_padding_in_another_order(self, tmp_path):
        (path := tmp_path / "a.bin").write_bytes(struct.pack(">d2x3f", 1e9 + 0.5, 3, 2, 1))
        points = lw.read_points(path, dtype="t:>f8,gap:V2,z:>f4,y:>f4,x:>f4")
        same(points, np.array([[1, 2, 3, 1e9 + 0.5]]))

    @pytest.mark.parametrize("columns", [None, 4])
    @pytest.mark.parametrize("count", [601, 20002])
    def test_stored_column_by_column(self, tmp_path, count, columns):
        (tmp_path / "a.bin").write_bytes(cloud(count).T.tobytes())
        with pytest.warns(UserWarning, match="all x, then all y"):
            lw.read_points(tmp_path / "a.bin", columns=columns)

    def test_an_empty_start_is_not_taken_for_a_column(self, tmp_path):
        points = cloud(6001)
        points[:2000] = 0
        points.tofile(tmp_path / "a.bin")
        same(lw.read_points(tmp_path / "a.bin", columns=4), points)

    @pytest.mark.parametrize(
        "record",
        [
            "u2,u2,u2,u1,u1",
            "i2,i2,i2,i2",
            "f2,f2,f2,u1,u1",
            "f4,f4,f4,u4",
            "f4,f4,f4,u1",
            "f4,f4,f4,f4,u2",
            "f4,f4,f4,f4,u2,f4",
            "f4,f4,f4,f4,u4,f8",
        ],
    )
    def test_no_float_layout_is_advised_for_other_types(self, tmp_path, record):
        points = cloud(4800, 6)
        points[:, :3] = {"u": (points[:, :3] / 3 + 100) * 200, "i": points[:, :3] * 100}.get(
            record[0], points[:, :3]
        )
        np.rec.fromarrays(points.T[: record.count(",") + 1], record).tofile(tmp_path / "a.bin")
        with pytest.raises((ValueError, UserWarning), match="a point of mixed types"):
            lw.read_points(tmp_path / "a.bin")

    def test_float64_with_few_digits_is_not_called_float32(self, tmp_path):
        cloud(1200, 3).round().astype("f8").tofile(tmp_path / "a.bin")
        with pytest.raises((ValueError, UserWarning), match="suggest columns=3, dtype='float64'"):
            lw.read_points(tmp_path / "a.bin")

    def test_pairs_of_float32_are_not_called_float64(self, tmp_path):
        points = cloud(600, 5) / np.float32([6, 6, 1, 255, 1])
        np.rec.fromarrays([*points.T[:4], np.linspace(0, 0.1, 600)]).tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match="a point of mixed types"):
            lw.read_points(tmp_path / "a.bin")

    @pytest.mark.parametrize("columns", [None, 4])
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
    def test_text_is_not_raw(self, tmp_path, columns, encoding):
        (tmp_path / "a.dat").write_text("Höhe\n1.5 2.5 -3.5\n", encoding)
        with pytest.raises(ValueError, match="is text, not a raw file"):
            lw.read_points(tmp_path / "a.dat", columns=columns)

    def test_text_under_long_titles_is_not_raw(self, tmp_path):
        (tmp_path / "a.dat").write_text("A line of title\n" * 100 + "1.5 2.5 -3.5 10\n")
        with pytest.raises(ValueError, match="is text, not a raw file"):
            lw.read_points(tmp_path / "a.dat", columns=4)

    @pytest.mark.parametrize("name", ["a.pts", "a.ASC"])
    def test_a_binary_file_with_a_suffix_of_text_is_raw(self, tmp_path, name):
        points = cloud(600, 5).astype(np.float32)
        points.tofile(tmp_path / name)
        assert_array_equal(lw.read_points(tmp_path / name, columns=5), points)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def npy_claiming(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + bytes(64)


class TestNumpy:
    @pytest.fixture(
        params=[(np.save, "a.npy"), (np.savez, "a.npz"), (np.savez_compressed, "a.npz")]
    )
    def save(self, request, tmp_path):
        function, name = request.param

        def save(array):
            function(tmp_path / name, array)
            return tmp_path / name

        return save

    def test_keeps_all_columns(self, save):
        for dtype in ("f2", "f4", "f8"):
            same(lw.read_points(save(cloud(9, 6, dtype))), cloud(9, 6, dtype))
        same(lw.read_points(save(np.asfortranarray(cloud(9, 6, ">f4")))), cloud(9, 6))
        same(lw.read_points(save(cloud(9, 3, "i4"))), cloud(9, 3, "i4").astype("f8"))
        same(lw.read_points(save(cloud(0))), cloud(0))

    def test_records(self, save):
        points = cloud(9)
        path = save(np.rec.fromarrays(points.T[::-1], names="ring,Z,Y,X"))
        same(lw.read_points(path), points)
        same(lw.read_points(path, fields=["ring"]), points[:, 3:])
        for stored, returned in ("f2", "f2"), (">f8", "f8"), ("g", "f8"):
            path = save(np.rec.fromarrays(points.T.astype(stored), names="x,y,z,t"))
            same(lw.read_points(path), points.astype(returned))

    def test_never_unpickles(self, save, tmp_path):
        with pytest.raises(ValueError, match="pickled Python objects"):
            lw.read_points(save(np.array([MakesAFolder(tmp_path / "unpickled")])))
        assert not (tmp_path / "unpickled").exists()

    @pytest.mark.parametrize(
        "array", [np.zeros(8), np.zeros((8, 2)), np.zeros((2, 8, 3)), np.zeros((8, 3), "c8")]
    )
    def test_not_a_cloud(self, save, array):
        with pytest.raises(ValueError, match=r"a\.np[yz]: .*wanted"):
            lw.read_points(save(array))

    def test_transposed(self, save):
        with pytest.warns(UserWarning, match=r"looks like \[C, N\]"):
            lw.read_points(save(cloud(500).T))

    def test_every_truncation_is_an_error(self, save):
        path = save(cloud(2))
        data = path.read_bytes()
        for size in range(len(data)):
            path.write_bytes(data[:size])
            with pytest.raises(ValueError, match=r"a\.np[yz]: "):
                lw.read_points(path)

    def test_a_huge_claim(self, tmp_path):
        (tmp_path / "a.npy").write_bytes(npy_claiming((10**13, 4)))
        with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
            archive.writestr("points.npy", npy_claiming((10**13, 4)))
        for name in ("a.npy", "a.npz"):
            with pytest.raises(ValueError, match="truncated at byte 192"):
                lw.read_points(tmp_path / name)

    def test_arrays_in_an_archive(self, tmp_path):
        points, path = cloud(9), tmp_path / "a.npz"
        np.savez(path, pose=np.eye(4), points=points)
        same(lw.read_points(path), points)
        np.savez(path, **dict(zip(["intensity", "z", "y", "x"], points.T[::-1], strict=True)))
        same(lw.read_points(path), points)
        np.savez(path, first=points, second=points)
        with pytest.raises(ValueError, match=r"holds the arrays \['first', 'second'\]"):
            lw.read_points(path)

    def test_field_names_beyond_latin_1(self, save):
        with pytest.warns(UserWarning, match="format 3.0"):
            path = save(np.rec.fromarrays(cloud(9).T, names="x,höhe,z,强度"))
        same(lw.read_points(path, fields=["x", "höhe", "z", "强度"]), cloud(9))

    @pytest.mark.parametrize("tail", [b"", bytes(100_000)], ids=["plain", "padded"])
    def test_a_flipped_bit_in_an_archive(self, tmp_path, tail):
        np.save(member := io.BytesIO(), cloud(5000))
        with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
            archive.writestr("points.npy", member.getvalue() + tail)
        data = bytearray(path.read_bytes())
        data[50_000] ^= 1
        path.write_bytes(data)
        with pytest.raises(ValueError, match="damaged"):
            lw.read_points(path)


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("suffix", [".las", ".laz"])
class TestLas:
    POINTS = np.array([[494428.61, 4877455.58, 131.57, 143], [494429.02, 4877450.11, 130.0, 7]])

    @pytest.fixture
    def write(self, tmp_path, suffix, point_format):
        laspy = pytest.importorskip("laspy")

        def write(points=self.POINTS):
            las = laspy.create(point_format=point_format)
            las.header.offsets, las.header.scales = [494000, 4877000, 0], [0.01] * 3
            las.x, las.y, las.z = points.T[:3]
            las.intensity = points[:, 3].astype(np.uint16)
            las.classification = np.full(len(points), 2)
            las.write(tmp_path / f"a{suffix}")
            return tmp_path / f"a{suffix}"

        return write

    def test_coordinates_are_scaled_in_float64(self, write):
        np.testing.assert_allclose(lw.read_points(write()), self.POINTS, rtol=0, atol=1e-8)
        chosen = lw.read_points(write(), fields=["Z", "Classification"])
        np.testing.assert_allclose(chosen, [[131.57, 2], [130, 2]])
        assert lw.read_points(write(self.POINTS[:0])).shape == (0, 4)

    def test_truncated(self, write):
        path = write()
        data = path.read_bytes()
        for size in range(0, len(data) - 6, 7):
            path.write_bytes(data[:size])
            with pytest.raises(ValueError, match=r"a\.la[sz]: .*byte \d+"):
                lw.read_points(path)

    def test_withheld_points(self, write):
        las = pytest.importorskip("laspy").read(path := write())
        las.withheld = [0, 1]
        las.write(path)
        with pytest.warns(UserWarning, match="1 of 2 points are marked as withheld"):
            assert len(lw.read_points(path)) == 2
        assert lw.read_points(path, fields=["withheld"]).tolist() == [[0], [1]]

    def test_running_out_of_memory_is_not_damage(self, write, monkeypatch):
        path = write()
        monkeypatch.setattr("lanewise.io._las.gather", lambda _: np.empty(2**60, np.uint8))
        with pytest.raises(MemoryError):
            lw.read_points(path)

    def test_a_huge_claim(self, write, point_format):
        path = write()
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, 107 if point_format == 1 else 247, 4_000_000_000)
        path.write_bytes(data)
        with pytest.raises(ValueError, match="4000000000 points"):
            lw.read_points(path)


def test_raw_float16_is_not_read_as_float32_in_silence(tmp_path):
    points = np.random.default_rng(0).uniform((0, -5, -3, 0.1), (70, 5, 1, 1), (2000, 4))
    points.astype("<f4").tofile(tmp_path / "single.bin")
    points.astype("<f2").tofile(tmp_path / "half.bin")
    lw.read_points(tmp_path / "single.bin")
    lw.read_points(tmp_path / "half.bin", dtype="float16")
    with pytest.warns(UserWarning, match="look like float16"):
        lw.read_points(tmp_path / "half.bin")


def test_big_endian_raw_is_not_said_to_be_float16(tmp_path):
    cloud(2000, dtype=">f4").tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match="describe the file with columns and dtype"):
        lw.read_points(tmp_path / "a.bin")


@pytest.mark.parametrize("count", [0, 4])
def test_las_with_more_points_than_its_header_gives(tmp_path, count):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=3, file_version="1.2")
    cloud.x = cloud.y = cloud.z = np.arange(10.0)
    cloud.write(tmp_path / "a.las")
    with (tmp_path / "a.las").open("r+b") as file:
        file.seek(107)
        file.write(count.to_bytes(4, "little"))
    with pytest.warns(UserWarning, match=f"gives {count} points; data for {10 - count} more"):
        assert len(lw.read_points(tmp_path / "a.las")) == count


@pytest.mark.parametrize("change", ["version", "compressor", "count"])
def test_laz_that_is_not_read_whole(tmp_path, change):
    las = pytest.importorskip("laspy").create(point_format=6)
    las.x, las.y, las.z = cloud(100, 3).T
    las.write(path := tmp_path / "a.laz")
    data = bytearray(path.read_bytes())
    description = data.index(b"laszip encoded") + 52
    at = {"version": description + 38, "compressor": description, "count": 247}[change]
    data[at] = {"version": 9, "compressor": 0, "count": 0}[change]
    path.write_bytes(data)
    with pytest.raises(
        (ValueError, UserWarning),
        match="gives 0 points" if change == "count" else "lazrs cannot decode",
    ):
        lw.read_points(path)


def test_las_without_laspy_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (tmp_path / "a.las").touch()
    with pytest.raises(ImportError, match=r"pip install 'lanewise\[las\]'"):
        lw.read_points(tmp_path / "a.las")


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("missing.pcd", {}, FileNotFoundError, "missing.pcd"),
        (".", {}, ValueError, "is a folder"),
        ("a.dat", {}, ValueError, "unknown format; the known suffixes are .bin"),
        ("a.npy", {"columns": 4}, ValueError, "describe raw files"),
        ("a.bin", {"columns": 2}, ValueError, "columns must be at least 3"),
        ("a.bin", {"columns": 4.0}, TypeError, "columns must be an integer"),
        ("a.bin", {"dtype": "object"}, ValueError, "float or integer type"),
        ("a.bin", {"dtype": "real"}, ValueError, "such as float32"),
        ("a.bin", {"dtype": "x:f4,y:U3"}, ValueError, "float or integer type"),
        ("a.bin", {"dtype": "f4,f4,f4", "columns": 3}, ValueError, "leave out columns"),
        ("a.bin", {"max_line_length": 0}, ValueError, "at least 1"),
        ("a.bin", {"fields": "xyz"}, TypeError, "fields must be a list"),
        ("a.bin", {"fields": []}, ValueError, "at least one"),
        ("a.bin", {"fields": [4]}, ValueError, "no column 4; its columns are 0 to 3"),
    ],
)
def test_bad_arguments(tmp_path, name, options, error, message):
    for existing in ("a.dat", "a.npy", "a.bin"):
        (tmp_path / existing).touch()
    with pytest.raises(error, match=message):
        lw.read_points(tmp_path / name, **options)


def test_importing_lanewise_loads_no_reader_and_no_extra():
    code = "import sys, lanewise; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "lanewise.io" in loaded
    assert not loaded & {"lanewise.io._formats", "lanewise.cli", "laspy", "matplotlib", "dask"}
    assert not loaded & {"charset_normalizer", "tqdm", "pyarrow", "pye57"}


class TestRealScans:
    @pytest.mark.parametrize(
        ("name", "shape", "dtype"),
        [
            ("kitti_full_000002.bin", (126891, 4), "f4"),
            ("nuscenes_lidar_top.pcd.bin", (34688, 5), "f4"),
            ("waymo_spconv_benchmark.npy", (198130, 3), "f4"),
            ("lidar_binary.pcd", (69088, 4), "f4"),
            ("lidar_binary.ply", (69088, 4), "f4"),
            ("organized_nan_compressed.pcd", (307200, 3), "f4"),
            ("padding_field_ascii.pcd", (1397, 3), "f4"),
            ("autzen_utm_f64.pcd", (1065, 4), "f8"),
        ],
    )
    def test_counts(self, clouds, name, shape, dtype):
        points = lw.read_points(clouds / name)
        assert (points.shape, points.dtype) == (shape, dtype)

    def test_values(self, clouds):
        same(
            lw.read_points(clouds / "lidar_binary.pcd"), lw.read_points(clouds / "lidar_binary.ply")
        )
        organized = lw.read_points(clouds / "organized_nan_compressed.pcd")
        assert np.isnan(organized).any(axis=1).sum() == 97920
        first = lw.read_points(clouds / "autzen_utm_f64.pcd")[0, :3]
        np.testing.assert_allclose(first, [494428.61, 4877455.58, 131.57], rtol=0, atol=1e-8)

    def test_float16_sweeps(self, clouds):
        path = clouds / "nuscenes_multisweep_fp16.bin"
        assert lw.read_points(path, columns=5, dtype="float16").shape == (271156, 5)
        with pytest.raises(ValueError, match="suggest columns=5, dtype='float16'"):
            lw.read_points(path)

    def test_a_renamed_nuscenes_scan_is_not_read_as_kitti(self, clouds, tmp_path):
        (tmp_path / "scan.bin").symlink_to(clouds / "nuscenes_lidar_top.pcd.bin")
        with pytest.raises(ValueError, match="suggest columns=5, dtype='float32'"):
            lw.read_points(tmp_path / "scan.bin")
