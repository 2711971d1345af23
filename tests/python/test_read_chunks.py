"""Reading every field in its own dtype, a chunk at a time.

The tests of each format also read their files in chunks, through `reading.read_points`.
"""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import cloud, in_chunks
from test_read_pcd_ply import PCD_ENCODINGS, PLY_ENCODINGS, POINTS, XYZI, pcd, ply

import lanewise as lw
from lanewise.io import _bytes, _feather, _lzf
from lanewise.io._chunks import read_chunks
from lanewise.io._request import Request


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_fields(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert_array_equal(actual[name], values, strict=True, err_msg=name)


def labelled(count):
    fields = dict(zip(("x", "y", "z", "intensity"), cloud(count).T, strict=True))
    return fields | {"label": np.arange(count, dtype="i2") // 90, "t": np.arange(count) / 3}


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
@pytest.mark.parametrize("chunk", [1, 67, 5000])
def test_pcd(encoding, chunk, monkeypatch):
    monkeypatch.setattr(_lzf, "_BLOCK_BYTES", 500)
    # The values repeat at a distance that is close to the farthest that LZF can refer back.
    points = np.resize(cloud(1010, 6).round(), (1200, 6))
    layout = [("X", "f8"), ("_", "u1", 3), *XYZI[1:3], ("pair", "u2", 2), ("t", "i8")]
    Path("a.pcd").write_bytes(pcd(encoding, layout, points))
    fields, lengths, request = in_chunks("a.pcd", chunk)
    x, y, z, _, _, t = points.T
    pair = points[:, 3:5].astype("u2")
    assert_fields(fields, {"x": x.astype("f8"), "y": y, "z": z, "pair": pair, "t": t.astype("i8")})
    assert request.count == 1200 and (encoding == "ascii" or max(lengths) == min(chunk, 1200))


@pytest.mark.parametrize("encoding", PLY_ENCODINGS)
def test_ply(encoding):
    types = {"ring": "uchar", "z": "double", "y": "float", "x": "float"}
    header = "element vertex 3\n" + "".join(f"property {t} {n}\n" for n, t in types.items())
    Path("a.ply").write_bytes(ply(encoding, header, [("Bdff", i, 0.1, 2, i) for i in range(3)]))
    wanted = {"x": np.float32([0, 1, 2]), "y": np.float32([2] * 3), "z": np.full(3, 0.1)}
    assert_fields(in_chunks("a.ply", 2)[0], wanted | {"ring": np.uint8([0, 1, 2])})


def test_ascii_that_its_declared_type_cannot_hold():
    Path("a.pcd").write_bytes(pcd("ascii", [*XYZI[:3], ("ring", "u1")]).replace(b"255", b"256"))
    with pytest.raises(ValueError, match="'ring' holds 256, which its declared type uint8 cannot"):
        in_chunks("a.pcd", 9)


def test_names_that_repeat_and_coordinates_that_are_not_scalars():
    Path("a.pcd").write_bytes(pcd("binary", [*XYZI[:3], ("t", "f4"), ("t", "u1")], cloud(3, 5)))
    assert list(in_chunks("a.pcd", 9)[0]) == [*"xyzt", "t_4"]
    Path("a.pcd").write_bytes(pcd("binary", [("x", "f4", 2), *XYZI[1:3]], POINTS))
    with pytest.raises(ValueError, match="not one number each for x, y and z"):
        in_chunks("a.pcd", 9)


def test_text_gives_integers_where_every_value_is_whole():
    rows = [f"P{i};{i};2;3;7;{i % 256};{2**40 + i};{i / 9000 // 1 / 2}" for i in range(9001)]
    Path("a.csv").write_text(
        "\n".join(["name;E;N;H;label;R;stamp;late", *rows]).replace("E;N;H", "X;Y;Z")
    )
    fields, _, request = in_chunks("a.csv", 100)
    dtypes = {name: values.dtype.str[1:] for name, values in fields.items()}
    assert dtypes == dict.fromkeys([*"xyz", "late"], "f8") | {
        "label": "i4",
        "R": "u1",
        "stamp": "i8",
    }
    assert request.doubts == ["column 'name' holds text, not numbers, and was left out"]
    assert request.count == 9001 and fields["stamp"][-1] == 2**40 + 9000


def test_a_date_is_text_and_a_number_with_thousands_is_an_error():
    for cell in ("24.12.2020", "2020-12-24", "12:30:05"):
        Path("a.csv").write_text(f"x;y;z;when\n1,5;2;3;{cell}\n")
        assert list(in_chunks("a.csv", 9)[0]) == [*"xyz"]
    Path("a.csv").write_text("x;y;z;range\n1,5;2;3;1.234,5\n")
    with pytest.raises(ValueError, match="no thousands separators"):
        in_chunks("a.csv", 9)


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("a.pts", ["intensity", "red", "green", "blue"]),
        ("a.xyz", [f"column{i}" for i in (3, 4, 5, 6)]),
    ],
)
def test_the_names_of_a_table_without_a_header(name, names):
    Path(name).write_text("1.5 2.5 3.5 -9 10 20 30\n")
    assert list(in_chunks(name, 9)[0])[3:] == names


def test_feather_with_a_late_gap_and_a_column_of_text():
    pyarrow, feather = map(pytest.importorskip, ("pyarrow", "pyarrow.feather"))
    table = pyarrow.table(labelled(4) | {"ring": [1, 2, 3, None], "name": [*"abcd"]})
    feather.write_feather(table, "a.feather", chunksize=2)
    fields, _, request = in_chunks("a.feather", 2)
    assert_fields(fields, labelled(4) | {"ring": np.array([1, 2, 3, np.nan])})
    assert "'name' is 'string'" in request.doubts[0] and "NaN: 1" in request.doubts[1]
    assert request.gapped_integers == {"ring"}


def test_e57_keeps_integers():
    pye57 = pytest.importorskip("pye57")
    scan = {f"cartesian{axis}": np.arange(3.0) for axis in "XYZ"}
    scan |= {f"color{name}": np.uint8([1, 2, 255]) for name in ("Red", "Green", "Blue")}
    with pye57.E57("a.e57", "w") as file:
        file.write_scan_raw(scan | {"cartesianInvalidState": np.int8([0, 2, 0])})
    fields = in_chunks("a.e57", 9)[0]
    assert list(fields) == [*"xyz", "colorRed", "colorGreen", "colorBlue"]
    assert_array_equal(fields["colorRed"], np.uint8([1, 255]), strict=True)


def save(kind, fields):
    """Write a large file of this kind, and return its path."""
    matrix = np.stack(list(fields.values())[:4], axis=1)
    match kind:
        case "a.bin" | "matrix.npy":
            lw.write_points(kind, matrix)
        case "fortran.npy":
            np.save(kind, np.asfortranarray(matrix))
        case "points.npz":
            np.savez(kind, points=matrix)
        case "fields.npz":
            np.savez(kind, **fields)
        case "a.feather":
            table = pytest.importorskip("pyarrow").table(fields)
            pytest.importorskip("pyarrow.feather").write_feather(table, kind, chunksize=1000)
        case "compressed.pcd":

            def literals(plain):
                return np.insert(
                    np.frombuffer(plain, "u1").reshape(-1, 32), 0, 31, axis=1
                ).tobytes()

            Path(kind).write_bytes(pcd("binary_compressed", XYZI, matrix, pack=literals))
        case _:
            if kind == "a.las":
                pytest.importorskip("laspy")
            lw.write_points(kind, fields)
    return Path(kind)


@pytest.mark.parametrize(
    "kind",
    [
        "a.bin",
        "matrix.npy",
        "fortran.npy",
        "a.npy",
        "points.npz",
        "fields.npz",
        "a.feather",
        "a.pcd",
        "compressed.pcd",
        "a.ply",
        "a.las",
    ],
)
def test_memory_follows_the_chunk_and_not_the_file(kind, monkeypatch):
    for module in (_bytes, _lzf):
        monkeypatch.setattr(module, "_BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(_feather, "_MAX_LOADED_BYTES", 0)
    fields = labelled(250_000)
    path, at = save(kind, fields), 0
    next(read_chunks(path, Request(chunk_points=2)))  # This imports what the reader needs.
    tracemalloc.start()
    try:
        for chunk in read_chunks(path, Request(chunk_points=3000)):
            first, at = at, at + len(chunk["x"])
            assert (chunk["intensity"] == fields["intensity"][first:at]).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert at == 250_000 and peak < path.stat().st_size / 3
