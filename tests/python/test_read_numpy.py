"""NumPy's .npy and .npz files."""

import io
import os
import zipfile

import numpy as np
import pytest
from reading import cloud, read_points, same

from lanewise.io.formats import NotACloudError

pytestmark = pytest.mark.filterwarnings("error")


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
            same(read_points(save(cloud(9, 6, dtype))), cloud(9, 6, dtype))
        same(read_points(save(np.asfortranarray(cloud(9, 6, ">f4")))), cloud(9, 6))
        same(read_points(save(cloud(9, 3, "i4"))), cloud(9, 3, "i4").astype("f8"))
        same(read_points(save(cloud(0))), cloud(0))

    def test_records(self, save):
        points = cloud(9)
        path = save(np.rec.fromarrays(points.T[::-1], names="ring,Z,Y,X"))
        same(read_points(path), points)
        same(read_points(path, fields=["ring"]), points[:, 3:])
        for stored, returned in ("f2", "f2"), (">f8", "f8"), ("g", "f8"):
            path = save(np.rec.fromarrays(points.T.astype(stored), names="x,y,z,t"))
            same(read_points(path), points.astype(returned))

    def test_never_unpickles(self, save, tmp_path):
        with pytest.raises(ValueError, match="pickled Python objects"):
            read_points(save(np.array([MakesAFolder(tmp_path / "unpickled")])))
        assert not (tmp_path / "unpickled").exists()

    @pytest.mark.parametrize(
        "array", [np.zeros(8), np.zeros((8, 2)), np.zeros((2, 8, 3)), np.zeros((8, 3), "c8")]
    )
    def test_not_a_cloud(self, save, array):
        with pytest.raises(ValueError, match=r"a\.np[yz]: .*wanted"):
            read_points(save(array))

    @pytest.mark.parametrize("shape", [(3, 17), (4, 50), (9, 5000), (20, 9000), (1, 3000)])
    def test_transposed(self, save, shape):
        with pytest.raises(ValueError, match=r"looks like \[C, N\]"):
            read_points(path := save(np.ones(shape)))
        assert read_points(path, fields=[0, 1, 2]).shape == (shape[0], 3)

    def test_poses(self, save):
        for poses in (np.tile(np.eye(4)[:3].ravel(), (20, 1)), np.tile(np.eye(4), (20, 1, 1))):
            with pytest.raises(NotACloudError):
                read_points(save(poses))

    def test_two_arrays_in_one_file(self, tmp_path):
        with open(tmp_path / "a.npy", "wb") as file:
            for _ in range(2):
                np.save(file, cloud(9))
        with pytest.raises(ValueError, match="more data follows the array"):
            read_points(tmp_path / "a.npy")

    def test_every_truncation_is_an_error(self, save):
        path = save(cloud(2))
        for size in reversed(range(path.stat().st_size)):
            os.truncate(path, size)
            with pytest.raises(ValueError, match=r"a\.np[yz]: "):
                read_points(path)

    def test_a_huge_claim(self, tmp_path):
        (tmp_path / "a.npy").write_bytes(npy_claiming((10**13, 4)))
        with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
            archive.writestr("points.npy", npy_claiming((10**13, 4)))
        for name in ("a.npy", "a.npz"):
            with pytest.raises(ValueError, match="truncated at byte 192"):
                read_points(tmp_path / name)

    def test_arrays_in_an_archive(self, tmp_path):
        points, path = cloud(9), tmp_path / "a.npz"
        np.savez(path, pose=np.eye(4), points=points)
        with pytest.warns(UserWarning, match="only 'points' was read"):
            same(read_points(path), points)
        np.savez(path, **dict(zip(["intensity", "z", "y", "x"], points.T[::-1], strict=True)))
        same(read_points(path), points)
        np.savez(path, first=points, second=points)
        with pytest.raises(ValueError, match=r"holds the arrays \['first', 'second'\]"):
            read_points(path)

    def test_field_names_beyond_latin_1(self, save):
        with pytest.warns(UserWarning, match="format 3.0"):
            path = save(np.rec.fromarrays(cloud(9).T, names="x,höhe,z,强度"))
        same(read_points(path, fields=["x", "höhe", "z", "强度"]), cloud(9))

    @pytest.mark.parametrize("tail", [b"", bytes(100_000)], ids=["plain", "padded"])
    def test_a_flipped_bit_in_an_archive(self, tmp_path, tail):
        np.save(member := io.BytesIO(), cloud(5000))
        with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
            archive.writestr("points.npy", member.getvalue() + tail)
        data = bytearray(path.read_bytes())
        data[50_000] ^= 1
        path.write_bytes(data)
        with pytest.raises(ValueError, match="damaged"):
            read_points(path)
