"""Reading every field in its own dtype, a chunk at a time.

The tests of each format also read their files in chunks, through `reading.read_points`.
"""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reading import assert_fields, cloud, in_chunks
from test_read_pcd_ply import PCD_ENCODINGS, PLY_ENCODINGS, POINTS, XYZI, pcd, ply

import lanewise as lw
from lanewise.io import _feather, _lzf, _rows, _source


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["held", "streamed"])
def passes(request, monkeypatch):
    """Read text as a small file is read, and as a large one is."""
    if request.param == "streamed":
        monkeypatch.setattr(_rows, "_READ_ONCE_BYTES", 0)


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
    fields, lengths, last = in_chunks("a.pcd", chunk)
    x, y, z, _, _, t = points.T
    pair = points[:, 3:5].astype("u2")
    assert_fields(fields, {"x": x.astype("f8"), "y": y, "z": z, "pair": pair, "t": t.astype("i8")})
    assert last.header["count"] == 1200 and max(lengths) == min(chunk, 1200)


@pytest.mark.parametrize("encoding", PLY_ENCODINGS)
def test_ply(encoding):
    types = {"ring": "uchar", "z": "double", "y": "float", "x": "float"}
    header = "element vertex 3\n" + "".join(f"property {t} {n}\n" for n, t in types.items())
    Path("a.ply").write_bytes(ply(encoding, header, [("Bdff", i, 0.1, 2, i) for i in range(3)]))
    wanted = {"x": np.float32([0, 1, 2]), "y": np.float32([2] * 3), "z": np.full(3, 0.1)}
    assert_fields(in_chunks("a.ply", 2)[0], wanted | {"ring": np.uint8([0, 1, 2])})


@pytest.mark.parametrize(
    ("declared", "cell", "dtype"),
    [
        ("u1", "255.000", "u1"),
        ("u1", "256", "i4"),
        ("u1", "0.5", "f8"),
        ("i4", "nan", "f8"),
        ("i8", "-9007199254740993", "i8"),
        ("u8", "18446744073709551615", "u8"),
        ("f4", "1700000000.25", "f8"),
    ],
)
def test_ascii_keeps_its_declared_type_if_that_holds_the_values(declared, cell, dtype, passes):
    count = 40_000
    header = pcd("ascii", [*XYZI[:3], ("t", declared)], POINTS[:0], WIDTH=count, POINTS=count)
    Path("a.pcd").write_bytes(header + b"1 2 3 4\n" * (count - 1) + f"1 2 3 {cell}\n".encode())
    wanted = np.array([4, int(cell) if cell.lstrip("-").isdigit() else float(cell)], dtype)
    assert_array_equal(in_chunks("a.pcd", 9999)[0]["t"][-2:], wanted, strict=True)
    assert_array_equal(lw.read_points("a.pcd", fields=["t"])[-2:, 0], wanted.astype(float))


@pytest.mark.parametrize(
    ("declared", "cell", "bits"),
    [
        ("f4", "2.3418052e-38", 0xFF0000),
        ("u4", "2.3418052e-38", 0xFF0000),
        ("f4", "4210800", 0x4A8080E0),
        ("f4", "4294901761", 0xFFFF0001),
        ("u4", "255", 0xFF),
    ],
)
def test_packed_colour_in_ascii(declared, cell, bits):
    header = pcd("ascii", [*XYZI[:3], ("rgb", declared)], POINTS[:0], WIDTH=1, POINTS=1)
    Path("a.pcd").write_bytes(header + f"1 2 3 {cell}\n".encode())
    assert lw.read_cloud("a.pcd")["rgb"].view("u4").tolist() == [bits]


def test_the_dtypes_of_a_tables_colours_and_normals():
    Path("a.csv").write_text("x,y,z,nx,ny,nz,R,G,B,i,rgb\n1,2,3,0,0,1,255,256,0,7,#ff0000\n")
    dtypes = [values.dtype for values in lw.read_cloud("a.csv").fields.values()]
    assert dtypes == [*["f8"] * 6, "u1", "u2", "u1", "i4", object]


def test_names_that_repeat_and_coordinates_that_are_not_scalars():
    Path("a.pcd").write_bytes(pcd("binary", [*XYZI[:3], ("t", "f4"), ("t", "u1")], cloud(3, 5)))
    assert list(in_chunks("a.pcd", 9)[0]) == [*"xyzt", "t_4"]
    Path("a.pcd").write_bytes(pcd("binary", [("x", "f4", 2), *XYZI[1:3]], POINTS))
    with pytest.raises(ValueError, match="not one number each for x, y and z"):
        in_chunks("a.pcd", 9)


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize(
    ("early", "late", "dtype", "values"),
    [
        ("7", "-3", "i4", [7, -3]),
        ("7", "3000000000", "u4", [7, 3 * 10**9]),
        ("+7", "1700000000123456789", "i8", [7, 1700000000123456789]),
        ("-9223372036854775808", "9223372036854775807", "i8", [-(2**63), 2**63 - 1]),
        ("7", "18446744073709551615", "u8", [7, 2**64 - 1]),
        ("7,0", "1700000000123456789,00", "i8", [7, 1700000000123456789]),
        (
            "Ta\u00eb T\u00f4d\u00ee",
            "\u00e7l\u00fc",
            "O",
            ["Ta\u00eb T\u00f4d\u00ee", "\u00e7l\u00fc"],
        ),
        ("7", "2,5", "f8", [7, 2.5]),
        ("7,0", "8,0", "f8", [7, 8]),
        ("7", "", "f8", [7, np.nan]),
        ("1700000000123456789", "n/a", "i8", [1700000000123456789, -(2**63)]),
        ("1700000000123456789", "0,5", "O", ["1700000000123456789", "0,5"]),
        ("7", "18446744073709551616", "O", ["7", "18446744073709551616"]),
        ("007", "4a", "O", ["007", "4a"]),
        ("24.12.2020", "12:30:05", "O", ["24.12.2020", "12:30:05"]),
        ('"a;""b"""', "\u6811\uff11\xa0\uff08", "O", ['a;"b"', "\u6811\uff11\xa0\uff08"]),
    ],
)
def test_text_gets_the_dtype_that_holds_its_last_row_too(early, late, dtype, values, passes):
    rows = f"{early};1,5;2;3\n" * 9000 + f"t;X;Y;Z\n{late};1,5;\u22122;3\n"
    Path("a.csv").write_text("t;X;Y;Z\n" + rows, "utf-8")
    whole, (fields, _, last) = lw.read_cloud("a.csv"), in_chunks("a.csv", 5000)
    assert_fields(fields, whole.fields)
    assert list(whole) == [*"xyzt"] and len(whole) == 9001 and whole["y"][-1] == -2
    assert_array_equal(whole["t"][-2:], np.array(values, dtype), strict=True)
    assert whole.missing("t")[-1] == last.missing("t")[-1] == (late in ("", "n/a"))


@pytest.mark.parametrize(
    ("column", "message"),
    [("range\n1,5;2;3;1.234,5", "no thousands separators"), ("i\n1,5;2;3;high", "not a number")],
)
def test_a_bad_number_is_not_taken_for_a_word(column, message):
    Path("a.csv").write_text(f"x;y;z;{column}\n")
    with pytest.raises(ValueError, match=message):
        lw.read_cloud("a.csv")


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


def test_feather_with_late_gaps_words_and_times():
    pyarrow, feather = map(pytest.importorskip, ("pyarrow", "pyarrow.feather"))
    stamps = np.int64([2**60 + 1, 2, 3, 4])
    more = {"ring": [1, 2, 3, None], "id": [2**60 + 1, 2, 3, None], "name": [*"abc", None]}
    more |= {"kind": pyarrow.array([*"abba"]).dictionary_encode(), "when": stamps.view("M8[ns]")}
    feather.write_feather(pyarrow.table(labelled(4) | more), "a.feather", chunksize=2)
    wanted = {"ring": np.array([1, 2, 3, np.nan]), "id": np.int64([2**60 + 1, 2, 3, -(2**63)])}
    wanted |= {"name": np.array([*"abc", ""], object), "kind": np.array([*"abba"], object)}
    for fields in (in_chunks("a.feather", 2)[0], (whole := lw.read_cloud("a.feather")).fields):
        assert_fields(fields, labelled(4) | wanted | {"when": stamps})
    assert all(whole.missing(name).tolist() == [0, 0, 0, 1] for name in ("ring", "id", "name"))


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
    for module in (_source, _lzf):
        monkeypatch.setattr(module, "_BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(_feather, "_MAX_LOADED_BYTES", 0)
    fields = labelled(250_000)
    path, at = save(kind, fields), 0
    next(lw.iter_cloud(path, 2))  # This imports what the reader needs.
    tracemalloc.start()
    try:
        for chunk in lw.iter_cloud(path, 3000):
            first, at = at, at + len(chunk["x"])
            assert (chunk["intensity"] == fields["intensity"][first:at]).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert at == 250_000 and peak < path.stat().st_size / 3
