"""Coverage-guided fuzzing of the file readers: `make fuzz-readers`.

Usage: fuzz_readers.py CORPUS_FOLDER [libFuzzer options]. An input's first byte picks the suffix,
and the rest is the file. Any file must give a float matrix or one line that names it, without
another exception, a stray warning, a hang or a large allocation. It must give the same cloud whole
and in chunks, and the writers must take that cloud or refuse it.
"""

import contextlib
import gzip
import io
import struct
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import laspy
import numpy as np
import pyarrow.dataset
import pyarrow.feather
import pye57

with atheris.instrument_imports(include=["lanewise"]):
    from lanewise.io import formats
    from lanewise.io._source import FormatError

SUFFIXES = [".bin", ".npy", ".npz", ".pcd", ".ply", ".laz", ".csv", ".pts", ".e57", ".feather"]
SUFFIXES += [".xyz.gz"]
POINTS = np.float32([[1.5, -2.25, 0.5, 7], [30, 4.5, -1.75, 0]])
ROWS = b"1.5 -2.25 0.5 7\n30 4.5 -1.75 0\n"


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def seeds():
    yield ".bin", np.tile(POINTS, (10, 1)).tobytes()
    yield ".npy", saved(np.save, POINTS)
    yield ".npy", saved(np.save, np.rec.fromarrays(POINTS.T, names="x,y,z,ring"))
    yield ".npz", saved(np.savez, x=POINTS[0], y=POINTS[0], z=POINTS[1])
    yield ".npz", saved(np.savez_compressed, points=POINTS)

    pcd = b"FIELDS x y z _\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\nWIDTH 2\nPOINTS 2\n"
    old = b"# crs: EPSG:4326\nFIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 0 1\n"
    yield ".pcd", old + b"POINTS 2\nDATA binary\n" + POINTS.tobytes()
    packed = b"\x03abcd\x40\x03\xe0\x0f\x07"
    yield ".pcd", pcd + b"DATA ascii\n" + ROWS
    yield ".pcd", pcd + b"DATA binary\n" + POINTS.tobytes()
    yield ".pcd", pcd + b"DATA binary_compressed\n" + struct.pack("<II", len(packed), 32) + packed

    ply = (
        b"ply\nformat %s 1.0\nelement vertex 2\nproperty float x\nproperty float y\n"
        b"property float z\nproperty %s i\n"
        b"element face 2\nproperty list uchar short v\nend_header\n"
    )
    yield ".ply", ply % (b"ascii", b"int") + ROWS + b"1 0\n2 0 1\n"
    yield ".ply", ply % (b"ascii", b"list uchar int") + b"1 2 3 1 4\n5 6 7 0\n0\n0\n"
    yield ".ply", ply % (b"binary_little_endian", b"int") + POINTS.tobytes() + b"\1ab\2abcd"
    yield ".ply", ply % (b"binary_big_endian", b"list uchar int") + b"\n" + bytes(28)

    for point_format in (1, 6):
        las = laspy.create(point_format=point_format)
        las.add_extra_dim(laspy.ExtraBytesParams("tree", "u2", no_data=[0]))
        las.vlrs.append(
            laspy.VLR(
                "LASF_Projection", 34735, "", struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 2056)
            )
        )
        las.x, las.y, las.z = POINTS.T[:3]
        for compress in (False, True):
            yield ".laz", saved(las.write, do_compress=compress)

    yield ".csv", ROWS
    yield ".csv", b'Title\r\n# note\r\nX [m];"Y";z;Intensity\r\nm;m;m;-\r\n1,5;2;n/a;4\r\n;;;\r\n'
    yield ".csv", "//x,y,z\n2\n1e3,nan,3,\n4,5,6,\n".encode("utf-16")
    yield ".csv", b"%t,a,b,c,d,e,f,g\n" + b"1,2,3,4,0,0,0.6,0.8\n" * 9
    yield ".csv", b'x,y,z,t,label,R,G,B\n1,2,3,9007199254740993,"a,""b",1,2,3\n4,5,6,,=c,7,8,9\n'
    yield ".xyz.gz", gzip.compress(ROWS)
    yield ".pts", b"1\n1 2 3 -9 1 2 3\n1\n4 5 6 -9 1 2 3\n"

    table = pyarrow.table(dict(zip("xyzi", POINTS.T.copy(), strict=True)))
    for compression in ("uncompressed", "lz4"):
        yield (
            ".feather",
            saved(lambda file, how: pyarrow.feather.write_feather(table, file, how), compression),
        )
    with tempfile.TemporaryDirectory() as folder:
        with pye57.E57(f"{folder}/a.e57", "w") as file:
            file.write_scan_raw({f"cartesian{a}": POINTS[:, i] for i, a in enumerate("XYZ")})
        yield ".e57", Path(folder, "a.e57").read_bytes()


def check(folder, data):
    if not data:
        return
    path = folder / f"cloud{SUFFIXES[data[0] % len(SUFFIXES)]}"
    path.write_bytes(data[1:])
    options = formats.ReadOptions()
    try:
        points, _ = formats.read_matrix(path, options, bool)
    except FormatError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
        return
    assert points.dtype.kind == "f" and points.dtype.isnative
    assert points.ndim == 2 and points.shape[1] >= 3
    assert points.flags.c_contiguous and points.flags.writeable
    with contextlib.suppress(FormatError):  # A further field may be at fault.
        [cloud] = formats.read_chunks(path, options, bool, None)
        chunks = list(formats.read_chunks(path, options, bool, 3 + len(cloud) // 9))
        for name, values in cloud.fields.items():
            joined = np.concatenate([chunk[name] for chunk in chunks])
            assert joined.dtype == values.dtype
            assert joined.tobytes() == values.tobytes() or joined.tolist() == values.tolist()
        assert len(cloud) == len(points) or "withheld" in cloud
        suffix = formats.WRITE_SUFFIXES[len(data) % len(formats.WRITE_SUFFIXES)]
        formats.write_cloud(io.BytesIO(), Path(f"out{suffix}"), cloud, bool)


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (suffix, data) in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(bytes([SUFFIXES.index(suffix)]) + data)
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: check(Path(folder), data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
