"""What reading costs in memory, and the limits that bound it."""

import tracemalloc

import numpy as np
import pytest

import lanewise as lw
from lanewise.io import _source

ROW = "12.345678 -2.345678 0.345678 0.125\n"
COUNT = 300_000
FIELDS = "".join(f"property float {name}\n" for name in ("x", "y", "z", "intensity"))
HEADERS = {
    "txt": "x y z intensity\n1 2 NA 4\n",
    "pcd": f"FIELDS x y z intensity\nPOINTS {COUNT}\nDATA ascii\n",
    "ply": f"ply\nformat ascii 1.0\nelement vertex {COUNT}\n{FIELDS}end_header\n",
}


@pytest.fixture
def peak(tmp_path):
    (tmp_path / "first.txt").write_text(ROW)
    lw.read_points(tmp_path / "first.txt")  # This imports the readers.
    tracemalloc.start()

    def peak():
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        return most

    yield peak
    tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:.*missing values")
@pytest.mark.parametrize("suffix", HEADERS)
def test_text_takes_at_most_twice_its_result(tmp_path, suffix, peak):
    (path := tmp_path / f"a.{suffix}").write_text(HEADERS[suffix] + ROW * COUNT)
    peak()
    points = lw.read_points(path)
    assert len(points) >= COUNT and peak() < 2 * points.nbytes + 2_000_000


@pytest.mark.parametrize("suffix", HEADERS)
def test_an_endless_line_is_refused_at_once(tmp_path, suffix, peak):
    above = HEADERS[suffix] + ROW * 2000
    (path := tmp_path / f"a.{suffix}").write_text(above + "1 " * 10_000_000)
    peak()
    with pytest.raises(ValueError, match=f"line {above.count(chr(10)) + 1} is longer than 1048576"):
        lw.read_points(path)
    assert peak() < 8_000_000


@pytest.mark.parametrize("rows_above", [0, 2000])
@pytest.mark.parametrize("length", [100, 1_100_000])
def test_the_line_limit_is_exact_and_adjustable(tmp_path, length, rows_above):
    (path := tmp_path / "a.txt").write_text(ROW * rows_above + ROW.rjust(length + 1) + ROW)
    assert len(lw.read_points(path, max_line_length=length)) == rows_above + 2
    with pytest.raises(ValueError, match=f"line {rows_above + 1} is longer .* max_line_length"):
        lw.read_points(path, max_line_length=length - 1)


@pytest.mark.parametrize("suffix", ["npz", "laz"])
def test_expansion_is_limited_before_unpacking(tmp_path, suffix, monkeypatch, peak):
    path, zeros = tmp_path / f"a.{suffix}", np.zeros(200_000)
    if suffix == "npz":
        np.savez_compressed(path, np.zeros((len(zeros), 3)))
    else:
        las = pytest.importorskip("laspy").create(point_format=3)
        las.x = las.y = las.z = zeros
        las.write(path)
    assert len(lw.read_points(path)) == len(zeros)
    monkeypatch.setattr(_source, "_ALWAYS_ALLOWED_BYTES", 1000)
    before = tracemalloc.get_traced_memory()[0]
    peak()
    with pytest.raises(ValueError, match=f"limit of {200 * path.stat().st_size}; .* max_expanded"):
        lw.read_points(path)
    assert peak() - before < 1_000_000
    assert len(lw.read_points(path, max_expanded_bytes=10**7)) == len(zeros)
