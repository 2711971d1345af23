"""The arguments of `read_points`, and the real scans."""

import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pytest
from reading import cloud, read_points, same

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("error")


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


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
@pytest.mark.parametrize("name", ["a.csv", "a.ply", "a.pcd.bin"])
def test_compressed_files(tmp_path, name, suffix, module):
    lw.write_points(plain := tmp_path / name, cloud(200, 5))
    (path := tmp_path / f"{name}.{suffix}").write_bytes(data := module.compress(plain.read_bytes()))
    same(read_points(path), read_points(plain))
    with pytest.raises(ValueError, match="over the limit of 99"):
        read_points(path, max_expanded_bytes=99)
    for damaged in (data[:-9], data[:40] + bytes(9) + data[49:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated or damaged"):
            read_points(path)
    plain.write_bytes(data)
    with pytest.raises(ValueError, match=f"like a .{suffix.lower()} file; add that suffix"):
        read_points(plain)


@pytest.mark.parametrize("name", ["a.bin", "a.txt", "a.laz", "a.npy", "a.csv.gz", "a.other"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 9\n", "git lfs pull"),
        ("<!DOCTYPE html>\n<p>1 2 3", "a web page"),
        ("# A mesh\nCOFF\n3 1 0\n", "is OFF, which Lanewise does not read"),
        ("OFF3 1 0\n1 2 3\n", "is OFF"),
        ("# A mesh\no part\nv 1.5 2 3\n", "is OBJ"),
        ("2\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n", "is PTX"),
    ],
)
def test_a_file_of_another_kind_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read_points(tmp_path / name)


def test_importing_lanewise_loads_no_reader_and_no_extra():
    code = "import sys, lanewise; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "lanewise.io" in loaded
    assert not loaded & {"lanewise.io.formats", "lanewise.cli", "laspy", "matplotlib", "dask"}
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
        points = read_points(clouds / name)
        assert (points.shape, points.dtype) == (shape, dtype)

    def test_values(self, clouds):
        same(read_points(clouds / "lidar_binary.pcd"), read_points(clouds / "lidar_binary.ply"))
        organized = read_points(clouds / "organized_nan_compressed.pcd")
        assert np.isnan(organized).any(axis=1).sum() == 97920
        first = read_points(clouds / "autzen_utm_f64.pcd")[0, :3]
        np.testing.assert_allclose(first, [494428.61, 4877455.58, 131.57], rtol=0, atol=1e-8)

    def test_float16_sweeps(self, clouds):
        path = clouds / "nuscenes_multisweep_fp16.bin"
        assert read_points(path, columns=5, dtype="float16").shape == (271156, 5)
        with pytest.raises(ValueError, match="suggest columns=5, dtype='float16'"):
            read_points(path)

    def test_a_renamed_nuscenes_scan_is_not_read_as_kitti(self, clouds, tmp_path):
        (tmp_path / "scan.bin").symlink_to(clouds / "nuscenes_lidar_top.pcd.bin")
        with pytest.raises(ValueError, match="suggest columns=5, dtype='float32'"):
            read_points(tmp_path / "scan.bin")
