"""PCD and PLY files, each quirk on a file that the test writes."""

import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import read_points, same

from lanewise import _core

POINTS = np.array([[1.5, -2.25, 0.1, 7], [30.0, 4.5, -1.75, 0], [0.1, 0.2, 0.3, 255]], np.float32)
XYZI = [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("intensity", "<f4")]
PCD_ENCODINGS = ["ascii", "binary", "binary_compressed"]
PLY_ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        path = tmp_path / ("cloud.ply" if data[:3] == b"ply" else "cloud.pcd")
        path.unlink(missing_ok=True)  # ext4 would flush a file that is overwritten.
        path.write_bytes(data)
        return read_points(path, **options)

    return read


def lzf(data):
    """A slow, greedy LZF encoder."""
    out, literal, at = bytearray(), bytearray(), 0

    def flush():
        for start in range(0, len(literal), 32):
            run = literal[start : start + 32]
            out.extend(bytes([len(run) - 1]) + run)
        literal.clear()

    while at < len(data):
        source = data.rfind(data[at : at + 3], max(0, at - 8192), at + 2)
        if source < 0 or at + 3 > len(data):
            literal.append(data[at])
            at += 1
            continue
        length = 3
        while (
            length < 264 and at + length < len(data) and data[source + length] == data[at + length]
        ):
            length += 1
        flush()
        high, low = divmod(at - source - 1, 256)
        out.extend([(length - 2) << 5 | high, low] if length < 9 else [224 | high, length - 9, low])
        at += length
    flush()
    return bytes(out)


def pcd(encoding, layout=XYZI, points=POINTS, pack=lzf, store_padding=True, **lines):
    """`layout` has (name, dtype) or (name, dtype, count); `lines` replace or drop header lines."""
    layout = [(name, np.dtype(dtype), *(count or [1])) for name, dtype, *count in layout]
    values = iter(points.T)
    columns = [
        np.full((len(points), count), 9, dtype)
        if name == "_"
        else np.stack([next(values) for _ in range(count)], 1).astype(dtype)
        for name, dtype, count in layout
        if name != "_" or store_padding
    ]
    header = {
        "VERSION": "0.7",
        "FIELDS": " ".join(name for name, _, _ in layout),
        "SIZE": " ".join(str(dtype.itemsize) for _, dtype, _ in layout),
        "TYPE": " ".join(dtype.kind.upper() for _, dtype, _ in layout),
        "COUNT": " ".join(str(count) for _, _, count in layout),
        "WIDTH": len(points),
        "HEIGHT": 1,
        "VIEWPOINT": "0 0 0 1 0 0 0",
        "POINTS": len(points),
        **lines,
        "DATA": encoding,
    }
    text = "# .PCD v0.7\n" + "".join(f"{k} {v}\n" for k, v in header.items() if v is not None)
    rows = range(len(points))
    if encoding == "ascii":
        body = "".join(
            " ".join(str(v) for c in columns for v in c[i]) + "\n" for i in rows
        ).encode()
    elif encoding == "binary":
        body = b"".join(column[i].tobytes() for i in rows for column in columns)
    else:
        plain = b"".join(column.tobytes() for column in columns)
        body = struct.pack("<II", len(pack(plain)), len(plain)) + pack(plain)
    return text.encode() + body


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
class TestPcd:
    @pytest.mark.parametrize(
        "lines",
        [
            {},
            {"VERSION": ".7"},
            {"VERSION": ".5", "COUNT": None, "VIEWPOINT": None},
            {"TYPE": "f f f f"},
            {"WIDTH": 1, "HEIGHT": 3, "POINTS": None},
            {"WIDTH": None, "HEIGHT": None},
            {"FIELDS": "X Y Z Intensity"},
            {"FIELDS": "x y z scalar_intensity"},
            {"FIELDS": "x y z reflectance"},
        ],
        ids=str,
    )
    def test_header_spellings(self, read, encoding, lines):
        same(read(pcd(encoding, **lines)), POINTS)

    def test_unaligned_records_and_repeated_padding(self, read, encoding):
        layout = [("_", "u1", 3), XYZI[0], ("_", "u1", 0), *XYZI[1:3], ("_", "u2"), ("i", "u1")]
        same(read(pcd(encoding, layout)), POINTS)
        if encoding != "binary":
            same(read(pcd(encoding, layout, store_padding=False)), POINTS)

    def test_trailing_bytes(self, read, encoding):
        same(read(pcd(encoding) + bytes(4000)), POINTS)
        same(read(pcd(encoding) + b"written by a tool that signs its files\n"), POINTS)
        with pytest.raises(ValueError, match=r"more bytes follow|goes on after"):
            read(pcd(encoding) * 2)

    def test_an_unknown_header_line(self, read, encoding):
        with pytest.warns(UserWarning, match=r"line 11: not a keyword.*SCALE 0.01"):
            same(read(pcd(encoding, SCALE=0.01)), POINTS)

    @pytest.mark.parametrize("counts", [(1, 3, 1), (2, 1, 3), (0, 0, 3), (3, 0, 0)])
    def test_counts_that_disagree(self, read, encoding, counts):
        lines = dict(zip(("WIDTH", "HEIGHT", "POINTS"), counts, strict=True))
        same(read(pcd(encoding, **lines)), POINTS)

    @pytest.mark.parametrize("count", [0, 2])
    def test_points_beyond_the_count_are_not_dropped(self, read, encoding, count):
        with pytest.raises(ValueError, match=r"cloud\.pcd: (line|byte) \d+"):
            read(pcd(encoding, WIDTH=count, POINTS=count))

    def test_type_b(self, read, encoding):
        same(read(pcd(encoding, [*XYZI[:3], ("i", "u1")], TYPE="F F F B")), POINTS)

    def test_float64_stays_float64(self, read, encoding):
        utm = np.array([[494428.61, 4877455.58, 131.57, 143]])
        same(read(pcd(encoding, [("X", "f8"), ("Y", "f8"), ("Z", "f8"), ("I", "u2")], utm)), utm)

    def test_fields(self, read, encoding):
        points = np.arange(18, dtype=np.float32).reshape(3, 6)
        data = pcd(encoding, [("ring", "u2"), ("normal", "f4", 2), *XYZI[2::-1]], points)
        same(read(data), points[:, [5, 4, 3]])
        same(read(data, fields=["X", "normal", 0]), points[:, [5, 1, 2, 0]])
        with pytest.raises(ValueError, match="no field 'time' among 'ring', 'normal', 'z'"):
            read(data, fields=["time"])

    def test_no_points_and_nan(self, read, encoding):
        same(read(pcd(encoding, points=POINTS[:0])), POINTS[:0])
        holes = np.where(POINTS == 4.5, np.float32("nan"), POINTS)
        same(read(pcd(encoding, points=holes)), holes)

    @pytest.mark.filterwarnings("ignore:.*not a keyword")
    def test_every_truncation_is_an_error(self, read, encoding):
        data = pcd(encoding)
        # Text that ends inside its last number cannot be told from a shorter number.
        for size in range(len(data) - (len("255.0\n") if encoding == "ascii" else 0)):
            with pytest.raises(ValueError, match=r"cloud\.pcd: .*(line|byte) \d+"):
                read(data[:size])


def test_pcd_data_may_begin_with_the_word_data(read):
    points = POINTS.copy()
    points[0, :2] = np.frombuffer(b"DATA bi\n", "<f4")
    same(read(pcd("binary", points=points)), points)


def test_pcd_rows_that_are_longer_than_declared(read):
    def undeclared(points):
        return (
            pcd("binary", XYZI[:3], points).split(b"binary\n")[0] + b"binary\n" + points.tobytes()
        )

    with pytest.raises(ValueError, match=r"12 more bytes follow .* the padding"):
        read(undeclared(POINTS))


@pytest.mark.parametrize(
    ("types", "offsets", "size"),
    [
        ("f4 f8 u2", (16, 24, 32), 48),
        ("u1 f8 u2", (16, 24, 32), 48),
        ("f4 u4 u2 u1 u2 u4", (16, 20, 24, 26, 28, 32), 48),
        ("u2 u1 f8", (12, 14, 16), 24),
    ],
)
def test_the_padding_that_older_pcl_wrote(read, types, offsets, size):
    names = [*"xyz", *(f"f{i}" for i in offsets)]
    layout = {"formats": ["f4"] * 3 + types.split(), "offsets": (0, 4, 8, *offsets)}
    data = np.zeros(3, record := np.dtype({"names": names, "itemsize": size, **layout}))
    entries, written, before = [], 0, 0
    for i, name in enumerate(names):
        data[name], (dtype, offset) = np.arange(3) + i, record.fields[name]
        if written != offset:
            entries.append(("_", 1, "U", gap := offset - before - dtype.itemsize))
            written += gap
        entries.append((name, dtype.itemsize, dtype.kind.upper(), 1))
        written, before = written + dtype.itemsize, offset
    entries += [("_", 1, "U", size - written)] * (written < size)
    words = (" ".join(map(str, line)) for line in zip(*entries, strict=True))
    lines = dict(zip(("FIELDS", "SIZE", "TYPE", "COUNT"), words, strict=True))
    header = pcd("binary", points=POINTS[:0], WIDTH=3, POINTS=3, **lines)
    assert read(header + data.tobytes(), fields=names).tolist() == list(map(list, data.tolist()))


def test_pcd_with_crlf(read):
    same(read(pcd("ascii").replace(b"\n", b"\r\n")), POINTS)


def test_pcd_expansion_limit(read):
    same(read(pcd("binary_compressed"), max_expanded_bytes=48), POINTS)
    with pytest.raises(ValueError, match="to 48 bytes, over the limit of 47"):
        read(pcd("binary_compressed"), max_expanded_bytes=47)


def test_pcd_stored_without_compression(read):
    same(read(pcd("binary_compressed", pack=bytes)), POINTS)
    same(read(pcd("binary_compressed", points=0 * abs(POINTS), pack=bytes)), 0 * POINTS)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pcd("binary", SIZE="4 4 4"), "line 4: 3 entries for 4 fields"),
        (pcd("binary", SIZE="4 4 4 3"), "field 'intensity' has TYPE 'F' with SIZE '3'"),
        (pcd("binary", WIDTH=-3), "line 7: '-3' is not a count"),
        (pcd("binary", COUNT="1 1 1 99999999999"), "line 6: more than 65536 values"),
        (pcd("binary", FIELDS="x y z x"), "2 fields named 'x'"),
        (pcd("zipped"), "line 11: wanted ascii, binary or binary_compressed"),
        (pcd("ascii").replace(b"30.0", b"3O.0"), "line 13: '3O.0' is not a number"),
        (pcd("ascii").replace(b"30.0 ", b""), "line 13: 3 values where the header gives 4"),
        (pcd("binary_compressed", pack=lambda _: b"\x00a\xe0\x00\x05"), r"byte \d+: .* damaged"),
        (pcd("binary_compressed", pack=lambda plain: lzf(plain[:-1])), "after 47 of 48 bytes"),
        (pcd("binary_compressed", pack=lambda plain: lzf(plain + b"!")), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_pcd(read, data, message):
    with pytest.raises(ValueError, match=message):
        read(data)


@settings(deadline=None)
@given(st.lists(st.tuples(st.binary(max_size=40), st.integers(1, 300)), max_size=6))
def test_lzf_round_trip(pieces):
    plain = b"".join(piece * repeats for piece, repeats in pieces)
    packed, out = np.frombuffer(lzf(plain), np.uint8), np.empty(len(plain), np.uint8)
    assert _core.lzf_decode(packed, out) == (packed.size, out.size)
    assert out.tobytes() == plain


@settings(deadline=None)
@given(st.binary(max_size=60), st.integers(0, 80))
def test_lzf_stays_inside_its_output(packed, size):
    guarded = np.full(size + 600, 0xAB, np.uint8)
    read, written = _core.lzf_decode(np.frombuffer(packed, np.uint8), guarded[300 : 300 + size])
    assert read <= len(packed) and written <= size
    assert (guarded[:300] == 0xAB).all() and (guarded[300 + size :] == 0xAB).all()


VERTEX = "element vertex 3\n" + "".join(f"property float {name}\n" for name, _ in XYZI)
VERTEX_ROWS = [("ffff", *point) for point in POINTS]
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
TRIANGLES = [("Biii", 3, 0, 1, 2), ("Biii", 3, 2, 1, 0)]
POLYGONS = [("Biiii", 4, 0, 1, 2, 0), ("Biii", 3, 0, 1, 2)]


def ply(encoding, elements=VERTEX, rows=VERTEX_ROWS, newline="\n", gap=""):
    """Each row is a `struct` format and its values."""
    header = f"ply\nformat {encoding} 1.0\n{elements}end_header\n{gap}".replace("\n", newline)
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row[1:])) + newline for row in rows)).encode()
    order = ">" if "big" in encoding else "<"
    return header.encode() + b"".join(struct.pack(order + row[0], *row[1:]) for row in rows)


@pytest.mark.parametrize("encoding", PLY_ENCODINGS)
class TestPly:
    def test_a_bare_comment_and_a_bool(self, read, encoding):
        elements = f"Made with a modeller\n{VERTEX}property bool keep\n"
        rows = [("ffffB", *point, 1) for point in POINTS]
        same(read(ply(encoding, elements, rows)), POINTS)

    def test_carriage_returns_alone(self, read, encoding):
        elements = VERTEX.replace("3\n", "3\nproperty uchar label\n")
        rows = [("Bffff", 10, *point) for point in POINTS]
        same(read(ply(encoding, elements, rows, newline="\r")), POINTS)

    @pytest.mark.parametrize("newline", ["\n", "\r\n"])
    @pytest.mark.parametrize("gap", ["", "\n"])
    @pytest.mark.parametrize("tail", [b"", b"\n"])
    def test_line_ends_and_blank_lines(self, read, encoding, newline, gap, tail):
        same(read(ply(encoding, newline=newline, gap=gap) + tail), POINTS)

    @pytest.mark.parametrize("tail", [b"", b"\n"])
    def test_first_data_byte_is_a_line_feed(self, read, encoding, tail):
        elements = VERTEX.replace("3\n", "3\nproperty uchar label\n")
        rows = [("Bffff", 10, *point) for point in POINTS]
        same(read(ply(encoding, elements, rows) + tail), POINTS)

    def test_comments_and_names(self, read, encoding):
        elements = "comment end_header is below\nobj_info Größe 3\n" + VERTEX
        elements = elements.replace("intensity", "scalar_Intensity").replace("float x", "float32 X")
        same(read(ply(encoding, elements)), POINTS)

    @pytest.mark.parametrize("faces", [TRIANGLES, POLYGONS], ids=["triangles", "polygons"])
    def test_other_elements(self, read, encoding, faces):
        camera = "element nothing 5\nelement camera 1\nproperty double x\n"
        same(read(ply(encoding, VERTEX + FACES, VERTEX_ROWS + faces)), POINTS)
        same(
            read(ply(encoding, camera + FACES + VERTEX, [("d", 9.0), *faces, *VERTEX_ROWS])), POINTS
        )

    @pytest.mark.parametrize("lengths", [(2, 2, 2), (1, 0, 3)])
    def test_a_list_inside_the_vertex(self, read, encoding, lengths):
        elements = VERTEX.replace("float y\n", "float y\nproperty list ushort short views\n")
        rows = [
            (f"ffH{n}hff", *point[:2], n, *[5] * n, *point[2:])
            for point, n in zip(POINTS, lengths, strict=True)
        ]
        same(read(ply(encoding, elements, rows)), POINTS)

    def test_float64_stays_float64(self, read, encoding):
        elements = "element vertex 1\n" + "".join(f"property double {axis}\n" for axis in "zyx")
        data = ply(encoding, elements, [("ddd", 131.57, 4877455.58, 494428.61)])
        same(read(data), np.array([[494428.61, 4877455.58, 131.57]]))

    def test_no_points(self, read, encoding):
        same(read(ply(encoding, VERTEX.replace("3", "0"), [])), POINTS[:0])

    def test_more_rows_than_the_header_says(self, read, encoding):
        with pytest.raises(ValueError, match=r"cloud\.ply: (line|byte) \d+: .*header"):
            read(ply(encoding, VERTEX.replace("3", "2")))

    def test_every_truncation_is_an_error(self, read, encoding):
        data = ply(encoding, VERTEX + FACES, VERTEX_ROWS + POLYGONS)
        for size in range(3, len(data) - (len("3 0 1 2\n") if encoding == "ascii" else 0)):
            with pytest.raises(ValueError, match=r"cloud\.ply: .*(line|byte) \d+"):
                read(data[:size])


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        (VERTEX.replace("float y", "real y"), "line 5: unknown type 'real'"),
        (VERTEX.replace("vertex", "point"), "wanted one vertex element"),
        (VERTEX.replace("element vertex 3\n", ""), "line 3: not valid at this place"),
        (VERTEX.replace("float z", "float w"), "no field 'z' among 'x', 'y', 'w'"),
    ],
)
def test_inconsistent_ply(read, elements, message):
    with pytest.raises(ValueError, match=message):
        read(ply("binary_little_endian", elements))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("data", [pcd("ascii"), ply("ascii")], ids=["pcd", "ply"])
def test_ascii_digits_that_the_declared_type_cannot_hold(read, data):
    assert read(data.replace(b"30.0", b"5400000.2"))[1:, :2].tolist() == [
        [5400000.2, 4.5],
        [0.1, 0.2],
    ]
    assert read(data.replace(b"30.0", b"1234567.1"))[1, 0] == 1234567.125  # PCL prints it so.


@pytest.mark.parametrize("suffix", ["pcd", "ply"])
def test_ascii_in_utf_16(tmp_path, suffix):
    data = pcd("ascii") if suffix == "pcd" else ply("ascii")
    (path := tmp_path / f"a.{suffix}").write_text(data.decode(), "utf-16")
    same(read_points(path), POINTS)


MANY = 200_000_000


@pytest.mark.parametrize(
    "data",
    [
        *(pcd(encoding, WIDTH=MANY, POINTS=MANY) for encoding in PCD_ENCODINGS),
        pcd("binary_compressed", WIDTH=MANY, POINTS=MANY, pack=bytes).replace(
            struct.pack("<II", 48, 48), struct.pack("<II", 48, 16 * MANY)
        ),
        *(ply(encoding, VERTEX.replace("3", str(MANY))) for encoding in PLY_ENCODINGS),
        ply("binary_big_endian", FACES.replace("2", str(MANY)) + VERTEX),
    ],
    ids=lambda _: "",
)
def test_a_huge_claim_is_refused_before_allocating(read, data):
    read(pcd("ascii"))  # imports the readers
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"truncated|unpacks to|cannot hold"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
