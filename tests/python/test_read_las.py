"""LAS and LAZ files."""

import struct
import sys

import numpy as np
import pytest
from reading import cloud, read_points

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
        with pytest.warns(UserWarning, match="1 of 2 points are marked as withheld"):
            assert len(read_points(path)) == 2
        assert read_points(path, fields=["withheld"]).tolist() == [[0], [1]]

    def test_running_out_of_memory_is_not_damage(self, write, monkeypatch):
        path = write()
        monkeypatch.setattr("lanewise.io._fields.gather", lambda _: np.empty(2**60, np.uint8))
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
    with pytest.warns(UserWarning, match=f"gives {count} points; data for {10 - count} more"):
        assert len(read_points(tmp_path / "a.las")) == count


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
        read_points(path)


def test_las_without_laspy_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (tmp_path / "a.las").touch()
    with pytest.raises(ImportError, match=r"pip install 'lanewise\[las\]'"):
        read_points(tmp_path / "a.las")
