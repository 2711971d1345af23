"""Text files as people save them: the same points, or a message that names the cause."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lanewise as lw

HEADER = "x,y,z,intensity\n"
ROWS = "1.5,2.25,-0.75,10\n494428.61,-3.5,0.5,200\n7,8.5,1.25,31\n"
CLEAN = HEADER + ROWS
POINTS = np.array([[1.5, 2.25, -0.75, 10], [494428.61, -3.5, 0.5, 200], [7, 8.5, 1.25, 31]])


@pytest.fixture
def read(tmp_path):
    def read(content, name="cloud.csv", **options):
        (tmp_path / name).unlink(missing_ok=True)  # ext4 would flush a file that is overwritten.
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return lw.read_points(tmp_path / name, **options)

    return read


def each_row(change, text=CLEAN, separator=","):
    return "".join(separator.join(change(line.split(","))) + "\n" for line in text.splitlines())


def european(text, separator=";"):
    return text.replace(",", separator).replace(".", ",")


SPELLINGS = {
    "clean": CLEAN,
    "no header": ROWS,
    "no final line end": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs that align": CLEAN.replace(",", "\t\t"),
    "tabs that align, no header": ROWS.replace(",", "\t\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": each_row(lambda cells: [cell.rjust(12) for cell in cells], separator=""),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": european(CLEAN),
    "decimal commas and spaces": european(ROWS, " "),
    "decimal commas and tabs": european(CLEAN, "\t"),
    "decimal commas in quotes": each_row(lambda cells: [f'"{c.replace(".", ",")}"' for c in cells]),
    "decimal commas beside dates": european(CLEAN).replace("\n", ";24.12.2020\n"),
    "quotes": each_row(lambda cells: [f'"{cell}"' for cell in cells]),
    "BOM": "\ufeff" + CLEAN,
    "BOM, no header": "\ufeff" + ROWS,
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-be"),
    "Windows code page": ("Straße 5\n" + CLEAN).encode("cp1252"),
    "title": "Scan 12 of 30\n\n" + CLEAN,
    "many titles": "Some title\n" * 1500 + each_row(reversed),
    "many titles, no header": "Some title\n" * 1500 + ROWS,
    "title, no header": "Scan 12 of 30\n" + ROWS,
    "title that names the axes": "Survey in x y z\n" + CLEAN,
    "export details": "Exported,2020-01-02\nOrigin,0,0,0\nPoints,3\n" + CLEAN,
    "sep line": "sep=;\n" + european(CLEAN),
    "comments": "# 1 2 3\n% a\n" + CLEAN.replace("7,", "// note\n7,"),
    "comment that names the axes": "# x y z are in metres\n" + ROWS,
    "commented header": "# " + each_row(reversed, separator=" "),
    "commented header with a label": "# columns: intensity z y x\n" + each_row(reversed, ROWS),
    "CloudCompare": "//X,Y,Z,Scalar_Intensity\n3\n" + ROWS,
    "ParaView": '"Points:0","Points:1","Points:2","intensity"\n' + ROWS,
    "Ouster Studio": "Point:0,Point:1,Point:2,Reflectivity\n" + ROWS,
    "angles beside VeloView's names": "elevation,Points_m_XYZ_0,Points_m_XYZ_1,Points_m_XYZ_2,i\n"
    + each_row(lambda c: ["9", *c], ROWS),
    "a height beside Ouster's names": "height,X1,Y1,Z1,i\n" + each_row(lambda c: ["9", *c], ROWS),
    "an array's names": "xyz[0],xyz[1],xyz[2],i\n" + ROWS,
    "count line": "3\n" + ROWS.replace(",", " "),
    "count line with a control character": "\x1e3\n" + ROWS,
    "ROS": "%time,field.x,field.y,field.z,field.intensity\n" + each_row(lambda c: ["9", *c], ROWS),
    "Ouster, two returns": "# frame num: 0\n# ROW, REFLECTIVITY (%), REFLECTIVITY2 (%), "
    + "X1 (m), Y1 (m), Z1 (m), X2 (m), Y2 (m), Z2 (m)\n"
    + each_row(lambda c: ["0", c[3], "5", *c[:3], "0", "0", "0"], ROWS),
    "UTF-32": CLEAN.encode("utf-32"),
    "Chinese code page": ("点云数据\n" + CLEAN).encode("gbk"),
    "Russian code page": ("Облако точек\n" + CLEAN).encode("cp1251"),
    "minus sign far below the start": "#\n" * 10_000 + CLEAN.replace("-", "\N{MINUS SIGN}"),
    "wide digits and spaces": CLEAN.replace(",", "\u3000")
    .replace("7.", "\uff17\uff0e")
    .replace("8.", "\uff18\uff0e"),
    "commented header in quotes": '"//X","Y","Z","Intensity"\n' + ROWS,
    "doubled quotes": "label," + HEADER + each_row(lambda c: ['"a ""b,c"" d"', *c], ROWS),
    "letter case": CLEAN.upper(),
    "units": ("X [m],Y (m),z_m,Reflectance\n" + ROWS).replace(",", " "),
    "units row": HEADER + "m,m,m,-\n" + ROWS,
    "units row with a range": HEADER + "(m),(m),(m),(0-255)\n" + ROWS,
    "types row": HEADER + "float64,float64,float64,uint8\n" + ROWS,
    "count line padded by a spreadsheet": "3,,,\n" + ROWS,
    "empty column between tabs": "x\ty\tnote\tz\ti\n"
    + each_row(lambda c: [*c[:2], "", *c[2:]], ROWS, "\t"),
    "survey names": "Easting,Northing,Elevation,Intensity\n" + ROWS,
    "column order": each_row(reversed),
    "pandas index": "," + HEADER + "".join(f"{i},{r}\n" for i, r in enumerate(ROWS.split())),
    "text column": "label," + HEADER + each_row(lambda c: ['"tree, 2 m #1 木"', *c], ROWS),
    "empty last column": "x,y,z,intensity,note\n" + ROWS.replace("\n", ",\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on one row": CLEAN.replace("200", "200,"),
    "repeated header": CLEAN.replace("7,", HEADER + "7,"),
    "exponents and signs": CLEAN.replace("1.5", "+.15E1").replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_reads_like_a_clean_file(read, content):
    assert_array_equal(read(content), POINTS, strict=True)


@pytest.mark.parametrize("name", ["a.xyz", "a.txt", "a.tsv", "A.CSV", "a.pts", "a.asc"])
def test_suffixes(read, name):
    assert_array_equal(read(CLEAN, name), POINTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        ("Just some notes.\n", "holds no rows"),
        (CLEAN + "1,2", "line 5: '1,2' has 2 values, not 4"),
        (CLEAN + "End of file\n", "line 5"),
        (CLEAN.replace("8.5", "ca. 8.5"), "line 4, column 'y': 'ca. 8.5' is not a number"),
        (CLEAN.replace("8.5", "8_5"), "'8_5' is not a number"),
        (CLEAN.replace("1.5,", "#DIV/0!,"), "line 2, column 'x'"),
        (CLEAN.replace("1.5,", "####,"), "line 2, column 'x'"),
        (CLEAN.replace("8.5", '"8.5'), "line 4"),
        (ROWS.replace("1.5,", "oops,"), "line 1, column 0: 'oops'"),
        ("1.5 2.5\n1 2 3\n4 5 6\n", "line 1"),
        ("1.5\n1 2 3\n4 5 6\n", "line 1"),
        ("x,y,z\n1.5m,2.5m,3m\n4m,5m,6m\n", "line 2, column 'x': '1.5m' is not a number"),
        ("x y z\n1.5D+00 2.5D+00 3.5D+00\n", "line 2"),
        ("x y z\nE1.5 N2.5 H3.5\n", "line 2"),
        ("x;y;z\n2'600'000;1'200'000;1'003\n1;2;3\n", "line 2, .* no thousands separators"),
        ("x;y;z\n1.234,5;2.234,5;3.234,5\n", "line 2, .* no thousands separators"),
        ('"4,428.6","1,455.5",3\n' + ROWS, "line 1"),
        ("1 2\n3 4\n", "line 1: '1 2' has too few values"),
        (CLEAN.replace("494428", "494,428"), "line 3: .* 5 values, not 4; if the numbers contain"),
        (CLEAN.replace("494428.61", '"494,428.61"'), "line 3, .* no thousands separators"),
        (european(CLEAN).replace("494428", "494.428"), "line 3, .* no thousands separators"),
        (european(CLEAN).replace("8,5", "8.500"), "line 4, .* decimal comma"),
        ("x\ty\tz\n1,234\t5\t6\n", "line 2: '1,234' is ambiguous"),
        ("494 428,61\t4 877 455,58\t131,5\n", "line 1, column 0: .* no thousands separators"),
        ("494\xa0428,61 4\xa0877\xa0455,58 131,5\n", "line 1: .* no thousands separators"),
        ("id,x,y,z\na,1,2,3\nb,1,2,3\nTotal,2,4,6\n", "line 4: .* is a summary"),
        ("1,5,2,25,-0,75\n3,5,4,0,1,25\n", "line 1: .* is ambiguous"),
        ("x,y,z\n1,5,2,25,-0,75\n", "line 2: 6 values under the 3 names of line 1"),
        ("# id x y z\n1 2 3 4 5\n", "line 2: 5 values under the 4 names"),
        ("x,y,intensity\n1,2,3\n", "header on line 1 has no field 'z'"),
        ("lat lon alt\n1 2 3\n", "no field 'x' among 'lat', 'lon', 'alt'"),
        ("name,x,y,z\n#1,1,2,3\n#2,4,5,6\n", "every row below line 1 begins like a comment"),
        ("x,y,z,x\n1,2,3,4\n", "2 fields named 'x'"),
        (ROWS + CLEAN, "line 1: .* stands above the header on line 4"),
        ("x y z " + "1.5 2.5 3.5 " * 5, "line 1: each point needs a line of its own"),
        ("5\n" + ROWS, "promises 5 points, and there are 3"),
        (CLEAN + "\0\0\0", "line 5: a zero byte"),
        (CLEAN.encode("utf-16")[:-1], "a zero byte; the file is damaged"),
        ("ncols 3\nnrows 2\ncellsize 5\n1 2 3\n4 5 6\n", "Esri grid"),
        ("1\n1 2 3\n2\n4 5 6\n", "promise 3 points, and there are 2"),
    ],
)
def test_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=r"cloud\.csv: .*" + message):
        read(content)


@pytest.mark.parametrize("cell", ["", "n/a", "#N/A"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_missing_values_are_nan_with_a_warning(read, cell, separator):
    with pytest.warns(UserWarning, match="NaN: 1, the first on line 2"):
        points = read(CLEAN.replace("1.5,", cell + ",").replace(",", separator))
    assert_array_equal(points, np.where(POINTS == 1.5, np.nan, POINTS))


def test_a_first_row_with_one_value_is_a_point(read):
    with pytest.warns(UserWarning, match="NaN: 2, the first on line 1"):
        assert_array_equal(read("1.5,,\n4,5,6\n7,8,9\n")[0], [1.5, np.nan, np.nan])


def test_the_column_numbers_that_pandas_writes_are_not_a_point(read):
    indexed = "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split()))
    assert_array_equal(read(",0,1,2,3\n" + indexed), POINTS)
    for content in ("0,1,2,3\n" + ROWS, european("0,1,2,3\n" + ROWS)):
        with pytest.warns(UserWarning, match="line 1 was read as the columns' numbers"):
            assert_array_equal(read(content), POINTS)
    assert_array_equal(read("0,1,2\n3,4,5\n"), [[0, 1, 2], [3, 4, 5]])
    assert_array_equal(read(HEADER + "0,1,2,3\n" + ROWS), [[0, 1, 2, 3], *POINTS])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("%stamp,a,b,c\n" + ROWS, "line 1: .* may be a header"),
        ("Survey 7\n# lat lon alt\n1.5 2.5 3.5\n", "line 2: .* may be a header"),
        ("GPS time Lat Lon Alt\n" + ROWS.replace(",", " "), "may be a header"),
        ("stamp;a;b;c\n" + ROWS, "may be a header"),
        ("//X Y Z R G B Echo Number Intensity\n1 2 3 4 5 6 7 8\n", "may be a header"),
        ("//X Y Z Number Of Returns Intensity\n1 2 3 4 5\n", "may be a header"),
        ("//X Y Z Scalar field 1 Intensity\n1 2 3 4 5\n", "may be a header"),
        ("# x y z\n1 2 3 4\n", "may be a header"),
        ("".join(f"{n},5,6,7\n" for n in (1, 2, 4, 8, 9, 10, 11, 20)), "counts up"),
        ("".join(f"{n},5.5,6.5,7\n" for n in (7, 3, 3, 5)), "looks like a number or a time"),
        ("1305031102.17 1.5 2.5 3.5\n", "looks like a number or a time"),
        ("1.5 2.5 3.5 " * 3, "1 rows of 9 values"),
        pytest.param(("1.5 2.5 3.5 " * 40 + "\n") * 200, "200 rows of 120 values", id="long rows"),
        ("0.6 -0.8 0 5 0.8 0.6 0 2 0 0 1 1\n" * 20, "looks like poses"),
        ("0.6 -0.8 0 5\n0.8 0.6 0 2\n0 0 1 1\n0 0 0 1\n", "looks like poses"),
        ("0.5 5.5 2.5 1.5 0 0 0.6 0.8\n0.6 5.5 2.5 1.5 0 0 0 1\n", "looks like poses"),
        ("t,tx,ty,tz,qx,qy,qz,qw\n0,5,2,1,0,0,0,1\n", "looks like poses"),
        (("1.5 " * 200 + "\n") * 3, "3 rows of 200 values"),
        ("1 0.5 1.5 2.5\n2 3.5 4.5 5.5\n", "counts up"),
        ("".join(f"{n // 3} {n % 3} 0.5 1.{n}5 2.5\n" for n in range(9)), "a number or a time"),
        ("".join(f"{n / 8} {n % 3}.5 {n % 5}.5 -1.7\n" for n in range(20)), "a number or a time"),
        ("t,id,position_x,position_y\n7,1,2.5,3.5,4.5\n", "does not name each of the 5"),
        ("2 0 0\n0.5 1.5 2.5\n3.5 4.5 5.5\n", "counts of a mesh"),
        ("x,y,height\n1,2,3\n", "no field 'z'"),
    ],
)
def test_a_doubt_is_a_refusal_that_fields_settle(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, fields=[0, 1, 2]).shape[1] == 3


def test_the_advice_for_a_point_number_names_the_right_columns(tmp_path):
    (path := tmp_path / "a.txt").write_text("1 0.5 1.5 2.5 9\n2 3.5 4.5 5.5 8\n")
    cloud = lw.read_cloud(path, fields=[1, 2, 3, 4, 0])
    assert list(cloud) == [*"xyz", "column4", "column0"] and cloud["x"].tolist() == [0.5, 3.5]


def test_a_cut_inside_the_last_number(read):
    text = "1.500 2.250 3.125\n" * 30
    assert len(read(text[:-1])) == len(read(text[:-2] + "\n")) == 30
    with pytest.raises(ValueError, match="truncated inside its last number"):
        read(text[:-2])


@pytest.mark.filterwarnings("error")
def test_pts_has_a_count_for_each_scan_and_the_intensity_before_the_colour(read):
    rows = each_row(lambda c: [*c, "1", "2", "3"], ROWS, " ")
    assert_array_equal(read(f"3\n{rows}3\n{rows}", "a.pts"), [*POINTS, *POINTS])


@pytest.mark.parametrize(("rest", "name"), [("0 60 80", "red"), ("0 0.6 -0.8", "column3")])
def test_six_columns_of_pts_are_a_colour_unless_they_cannot_be(tmp_path, rest, name):
    (path := tmp_path / "a.pts").write_text(f"1\n1.5 2.5 3.5 {rest}\n")
    assert list(lw.read_cloud(path))[3] == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_a_file_of_many_blocks(read, encoding, shift):
    points = np.random.default_rng(0).normal(size=(12_000, 3))
    rows = [f"{'树' * 20};{x!r};{y!r};{z!r}\r\n" for x, y, z in points.tolist()]
    text = " " * shift + "名;x;y;z\r\n" + "".join(rows).replace(".", ",")
    assert_array_equal(read(text.encode(encoding)), points)
    with pytest.raises(ValueError, match=r"line 12002, column 'y': '2.5'"):
        read((text + "a;1;2.5;3").encode(encoding))


def test_the_advice_for_a_late_byte_of_a_code_page_works(read):
    text = ROWS * 1000 + "1\xa0,2,3,4\n"
    with pytest.raises(ValueError, match=r"line 3001, .* UTF-8 with a byte order mark"):
        read(text.encode("cp1252"))
    assert_array_equal(read(text.encode("utf-8-sig"))[-1], [1, 2, 3, 4])


@pytest.mark.filterwarnings("error")
def test_the_advice_for_endless_titles_works(read):
    text = ("title " * 200 + "\n") * 1000 + CLEAN
    with pytest.raises(ValueError, match=r"no rows in its first \d+ lines; .* max_line_length"):
        read(text)
    assert_array_equal(read(text, max_line_length=len(text)), POINTS)


def test_numbers_are_rounded_as_python_rounds_them(read):
    cells = ["0.1", "9007199254740993", "4.9e-324", "1e999", "-1e-999", "1." + "3" * 400, "-.5E+1"]
    rng = np.random.default_rng(0)
    cells += [f"{rng.normal() * 10.0 ** rng.integers(-3, 9):.{n % 17}f}" for n in range(3000)]
    points = read("x y z\n" + "".join(f"{cell} 0 0\n" for cell in cells))
    assert points[:, 0].tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_nan_rows_are_points(read):
    points = read("x y z\nnan nan nan\n-nan(ind) inf 1\n")
    assert_array_equal(points, [[np.nan] * 3, [np.nan, np.inf, 1]])


def test_three_decimals_after_a_comma(read):
    assert_array_equal(read("1,234;5,678;9,012\n"), [[1.234, 5.678, 9.012]])
    assert_array_equal(read("1,234 5,678 0,012\n"), [[1.234, 5.678, 0.012]])


def test_the_first_decimal_comma_may_come_late(read):
    assert_array_equal(read("0;0;0\n" * 500 + "1,5;2;3\n")[-1], [1.5, 2, 3])


@pytest.mark.parametrize(("width", "kept"), [(3, 3), (4, 4), (5, 4), (6, 3), (7, 3)])
def test_default_columns_without_a_header(read, width, kept):
    assert_array_equal(read(" ".join(map(str, range(width)))), [range(kept)])


def test_fields(read):
    assert_array_equal(read(CLEAN, fields=["Z", 0]), POINTS[:, [2, 0]])
    assert_array_equal(read(ROWS, fields=["intensity", 1, 1]), POINTS[:, [3, 1, 1]])
    assert_array_equal(read("a,b,c,d\n" + ROWS, fields=["d", "c", "b"]), POINTS[:, :0:-1])
    assert_array_equal(read("1,5,2,25,0,75\n", fields=[0, 1, 2]), [[1, 5, 2]])


def test_a_header_alone_is_an_empty_cloud(read):
    assert read(HEADER).shape == (0, 4)


@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.lists(st.floats(), min_size=4, max_size=4), min_size=1, max_size=4),
    order=st.permutations(range(4)),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", " .", "|."]),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n"]),
    title=st.sampled_from(["", "Site 4, day 2\n", "# 1 2 3\n"]),
    quote=st.sampled_from(["", '"']),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_spellings_combine(read, rows, order, marks, line_end, title, quote, encoding):
    table = [["X", "y", "Z", "Intensity"], *rows]
    lines = (marks[0].join(f"{quote}{row[i]}{quote}" for i in order) for row in table)
    text = title + line_end.join(lines).replace(".", marks[1])
    assert_array_equal(read(text.encode(encoding)), rows)
