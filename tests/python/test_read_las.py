"""LAS and LAZ files."""

import struct
import sys

import numpy as np
import pytest
from reading import cloud, read_points

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("error")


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
        np.testing.assert_allclose(read_points(write()), self.POINTS, rtol=0, atol=1e-8)
        chosen = read_points(write(), fields=["Z", "Classification"])
        np.testing.assert_allclose(chosen, [[131.57, 2], [130, 2]])
        assert read_points(write(self.POINTS[:0])).shape == (0, 4)

    def test_truncated(self, write):
        path = write()
        data = path.read_bytes()
        for size in range(0, len(data) - 6, 7):
            path.write_bytes(data[:size])
            with pytest.raises(ValueError, match=r"a\.la[sz]: .*byte \d+"):
                read_points(path)

    def test_withheld_points(self, write):
        las = pytest.importorskip("laspy").read(path := write())
        las.withheld = [0, 1]
        las.write(path)
        np.testing.assert_allclose(lw.read_points(path), self.POINTS[:1], rtol=0, atol=1e-8)
        assert len(lw.read_cloud(path, fields=[*"xyz"])) == 1 and len(lw.read_cloud(path)) == 2
        assert read_points(path, fields=["withheld"]).tolist() == [[0], [1]]

    def test_running_out_of_memory_is_not_damage(self, write, monkeypatch):
        path = write()
        monkeypatch.setattr("lanewise.io.formats.gather", lambda _: np.empty(2**60, np.uint8))
        with pytest.raises(MemoryError):
            read_points(path)

    def test_a_huge_claim(self, write, point_format):
        path = write()
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, 107 if point_format == 1 else 247, 4_000_000_000)
        path.write_bytes(data)
        with pytest.raises(ValueError, match="4000000000 points"):
            read_points(path)


@pytest.mark.parametrize("count", [0, 4])
def test_las_with_more_points_than_its_header_gives(tmp_path, count):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=3, file_version="1.2")
    cloud.x = cloud.y = cloud.z = np.arange(10.0)
    cloud.write(tmp_path / "a.las")
    with (tmp_path / "a.las").open("r+b") as file:
        file.seek(107)
        file.write(count.to_bytes(4, "little"))
    with pytest.raises(ValueError, match=f"gives {count} points, but the file holds more"):
        read_points(tmp_path / "a.las")


def test_las_1_4_with_only_the_legacy_count(tmp_path):
    las = pytest.importorskip("laspy").create(point_format=1, file_version="1.4")
    las.x = las.y = las.z = np.arange(10.0)
    las.write(path := tmp_path / "a.las")
    data = bytearray(path.read_bytes())
    data[107], data[247] = 10, 0
    path.write_bytes(data)
    assert read_points(path)[:, 0].tolist() == list(range(10))


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_several_extra_bytes_records_and_no_data(tmp_path, suffix):
    laspy = pytest.importorskip("laspy")
    las, one = laspy.create(point_format=6), np.ones(1)
    scaled = laspy.ExtraBytesParams("h", "i2", scales=one / 4, offsets=one, no_data=[-9])
    las.add_extra_dims([laspy.ExtraBytesParams("tree", "u8"), scaled])
    las.x = las.y = las.z = np.zeros(2)
    las.tree, las.h = [2**64 - 1, 1], np.array([1 - 9 / 4, 3.5])
    [record] = las.vlrs.extract("ExtraBytesVlr")
    las.vlrs.extend(laspy.VLR("LASF_Spec", 4, "", bytes(s)) for s in record.extra_bytes_structs)
    las.write(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_points(path, fields=["h"]), [[np.nan], [3.5]])
    lw.write_points(path, lw.read_cloud(path))
    cloud = lw.read_cloud(path)
    assert cloud["tree"].tolist() == [2**64 - 1, 1] and cloud.missing("h").tolist() == [1, 0]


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
        ValueError,
        match="gives 0 points" if change == "count" else "lazrs cannot decode",
    ):
        read_points(path)


@pytest.mark.parametrize("point_format", [6, 7, 8, 9, 10])
def test_the_chunks_of_laz_are_checked_before_they_are_decoded(tmp_path, point_format):
    laspy = pytest.importorskip("laspy")
    las = laspy.create(point_format=point_format)
    las.add_extra_dim(laspy.ExtraBytesParams("tree", "u2"))
    las.x = las.y = las.z = np.arange(50_010.0)
    las.write(path := tmp_path / "a.laz")
    assert len(lw.read_points(path)) == 50_010
    data = path.read_bytes()
    first_size = laspy.read(path).header.offset_to_point_data + 8 + las.point_format.size + 4
    for at, value, message in ((247, 50_005, "holds more"), (first_size, 2**32 - 1, "a chunk")):
        path.write_bytes(data[:at] + struct.pack("<I", value) + data[at + 4 :])
        with pytest.raises(ValueError, match=message):
            lw.read_points(path)


def test_las_without_laspy_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (tmp_path / "a.las").touch()
    with pytest.raises(ImportError, match=r"pip install 'lanewise\[las\]'"):
        read_points(tmp_path / "a.las")
