"""Raw files, whose layout comes from the user or the name."""

import os
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import cloud, read_points, same

pytestmark = pytest.mark.filterwarnings("error")


class TestRaw:
    @pytest.mark.parametrize(("name", "columns"), [("a.bin", 4), ("a.pcd.bin", 5), ("A.BIN", 4)])
    @pytest.mark.parametrize("count", [0, 1, 600])
    def test_the_name_gives_the_layout(self, tmp_path, name, columns, count):
        cloud(count, columns).tofile(tmp_path / name)
        same(read_points(tmp_path / name), cloud(count, columns))

    @pytest.mark.parametrize(
        ("stored", "returned"), [("f2", "f2"), ("f8", "f8"), (">f4", "f4"), ("i2", "f4")]
    )
    def test_columns_and_dtype(self, tmp_path, stored, returned):
        points = cloud(600, 6, stored)
        points.tofile(path := tmp_path / "scan.dat")
        same(read_points(path, columns=6, dtype=stored), points.astype(returned))
        chosen = read_points(path, columns=6, dtype=stored, fields=["z", 5])
        same(chosen, points[:, [2, 5]].astype(returned))

    @pytest.mark.parametrize(
        ("columns", "dtype"),
        [(3, "float32"), (5, "float32"), (6, "float32"), (4, "float64"), (5, "float16")],
    )
    def test_another_layout_is_named_not_misread(self, tmp_path, columns, dtype):
        cloud(1200, columns, dtype).tofile(tmp_path / "a.bin")  # always a multiple of 16 bytes
        with pytest.raises(ValueError, match=f"suggest columns={columns}, dtype='{dtype}'"):
            read_points(tmp_path / "a.bin")

    def test_a_layout_that_the_values_contradict_must_be_confirmed(self, tmp_path):
        cloud(600, 5).tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match=r"suggest columns=5.* dtype='f4,f4,f4,f4'"):
            read_points(tmp_path / "a.bin", columns=4)
        same(read_points(tmp_path / "a.bin", dtype="f4,f4,f4,f4"), cloud(600, 5).reshape(-1, 4))

    def test_alternating_beams_look_like_longer_rows(self, tmp_path):
        points = cloud(600)
        points[::2] *= -0.01
        points.tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match=r"repeat every 8.* columns=4"):
            read_points(tmp_path / "a.bin")
        same(read_points(tmp_path / "a.bin", columns=4), points)

    def test_values_that_do_not_tell(self, tmp_path):
        np.random.default_rng(0).random(4000, np.float32).tofile(tmp_path / "a.bin")
        with pytest.warns(UserWarning, match="4 columns of float32; if it has 5"):
            assert read_points(tmp_path / "a.bin").shape == (1000, 4)

    @pytest.mark.parametrize("count", [8, 1024])
    def test_a_round_object_is_not_taken_for_a_scan(self, tmp_path, count):
        points = np.random.default_rng(0).standard_normal((count, 3), np.float32)
        points.tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match=r"fourth is negative.* if it has 3.* columns=4"):
            read_points(tmp_path / "a.bin")
        same(read_points(tmp_path / "a.bin", columns=3), points)
        same(read_points(tmp_path / "a.bin", columns=4), points.reshape(-1, 4))

    def test_truncated(self, tmp_path):
        (tmp_path / "a.bin").write_bytes(cloud(600).tobytes()[:-3])
        with pytest.raises(ValueError, match=r"a\.bin: ends at byte 9597, 13 bytes into point 599"):
            read_points(tmp_path / "a.bin")

    def test_another_format_under_this_suffix(self, tmp_path):
        with open(tmp_path / "a.bin", "wb") as file:
            np.save(file, cloud(600))
        with pytest.raises(ValueError, match=r"begins like a \.npy file"):
            read_points(tmp_path / "a.bin")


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
        same(read_points(path, dtype=dtype), np.float32(points))
        same(read_points(path, dtype=dtype, fields=["z", 4]), np.float32(points)[:, [2, 4]])
        os.truncate(path, 15)
        with pytest.raises(ValueError, match="7 bytes into point 1"):
            read_points(path, dtype=dtype)

    def test_records_with_padding_in_another_order(self, tmp_path):
        (path := tmp_path / "a.bin").write_bytes(struct.pack(">d2x3f", 1e9 + 0.5, 3, 2, 1))
        points = read_points(path, dtype="t:>f8,gap:V2,z:>f4,y:>f4,x:>f4")
        same(points, np.array([[1, 2, 3, 1e9 + 0.5]]))

    @pytest.mark.parametrize("columns", [None, 4])
    @pytest.mark.parametrize("count", [601, 20002])
    def test_stored_column_by_column(self, tmp_path, count, columns):
        (tmp_path / "a.bin").write_bytes(cloud(count).T.tobytes())
        with pytest.raises(ValueError, match="all x, then all y"):
            read_points(tmp_path / "a.bin", columns=columns)

    def test_an_empty_start_is_not_taken_for_a_column(self, tmp_path):
        points = cloud(6001)
        points[:2000] = 0
        points.tofile(tmp_path / "a.bin")
        same(read_points(tmp_path / "a.bin", columns=4), points)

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
        with pytest.raises(ValueError, match="a point of mixed types"):
            read_points(tmp_path / "a.bin")

    def test_float64_with_few_digits_is_not_called_float32(self, tmp_path):
        cloud(1200, 3).round().astype("f8").tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match="suggest columns=3, dtype='float64'"):
            read_points(tmp_path / "a.bin")

    def test_pairs_of_float32_are_not_called_float64(self, tmp_path):
        points = cloud(600, 5) / np.float32([6, 6, 1, 255, 1])
        np.rec.fromarrays([*points.T[:4], np.linspace(0, 0.1, 600)]).tofile(tmp_path / "a.bin")
        with pytest.raises(ValueError, match="a point of mixed types"):
            read_points(tmp_path / "a.bin")

    @pytest.mark.parametrize("columns", [None, 4])
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
    def test_text_is_not_raw(self, tmp_path, columns, encoding):
        (tmp_path / "a.dat").write_text("Höhe\n1.5 2.5 -3.5\n", encoding)
        with pytest.raises(ValueError, match="is text, not a raw file"):
            read_points(tmp_path / "a.dat", columns=columns)

    def test_text_under_long_titles_is_not_raw(self, tmp_path):
        (tmp_path / "a.dat").write_text("A line of title\n" * 100 + "1.5 2.5 -3.5 10\n")
        with pytest.raises(ValueError, match="is text, not a raw file"):
            read_points(tmp_path / "a.dat", columns=4)

    @pytest.mark.parametrize("name", ["a.pts", "a.ASC"])
    def test_a_binary_file_with_a_suffix_of_text_is_raw(self, tmp_path, name):
        points = cloud(600, 5).astype(np.float32)
        points.tofile(tmp_path / name)
        assert_array_equal(read_points(tmp_path / name, columns=5), points)


def test_raw_float16_is_not_read_as_float32_in_silence(tmp_path):
    points = np.random.default_rng(0).uniform((0, -5, -3, 0.1), (70, 5, 1, 1), (2000, 4))
    points.astype("<f4").tofile(tmp_path / "single.bin")
    points.astype("<f2").tofile(tmp_path / "half.bin")
    read_points(tmp_path / "single.bin")
    read_points(tmp_path / "half.bin", dtype="float16")
    with pytest.raises(ValueError, match="look like float16"):
        read_points(tmp_path / "half.bin")


def test_big_endian_raw_is_not_said_to_be_float16(tmp_path):
    cloud(2000, dtype=">f4").tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match="describe the file with columns and dtype"):
        read_points(tmp_path / "a.bin")
