import numpy as np
import pytest
from voxel_reference import assert_same

import lanewise as lw

ROS = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "ring", "time"],
        "formats": ["<f4", "<f4", "<f4", "<f4", "<u2", "<f8"],
        "offsets": [0, 4, 8, 16, 20, 24],
        "itemsize": 32,
    }
)
KINDS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def random_records(count, record):
    record = np.dtype(record)
    return np.frombuffer(np.random.default_rng(count).bytes(count * record.itemsize), record)


def stacked(records, names, dtype):
    with np.errstate(all="ignore"):
        return np.stack([records[name].astype(dtype).ravel() for name in names], axis=1)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
def test_every_type_of_field_rounds_as_in_numpy(order, dtype):
    for count in (0, 1, 33, 1000):
        records = random_records(count, [(kind, order + kind) for kind in KINDS])
        assert_same(lw.pack_points(records, dtype=dtype), stacked(records, KINDS, dtype))


def test_threads_share_the_records(threads):
    records, names = random_records(5001, ROS), ["ring", "x", "x", "intensity"]
    assert_same(lw.pack_points(records, names), stacked(records, names, "f4"))


def test_the_default_dtype_loses_nothing():
    records = random_records(5, ROS)
    assert_same(lw.pack_points(records), stacked(records, ROS.names, "f8"))
    assert lw.pack_points(random_records(5, [("t", "u4")])).dtype == np.float64


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_buffer_does_not_round_survey_coordinates(order, dtype):
    record = [(name, order + "f8") for name in ("x", "y", "z", "time")]
    records = np.array([(0.1, np.nan, -np.inf, 1.7e9), (60000.1, 0, 1e300, 0)], record)
    out = np.empty((2, 4), dtype)
    assert_same(lw.pack_points(records, out=out), stacked(records, records.dtype.names, dtype))
    records["y"][1], out[:] = -4877455.7, 1
    with pytest.raises(ValueError, match=r"-4877455.7 in records\[1\]; make out float64"):
        lw.pack_points(records, out=out)
    assert (out == 1).all()
    assert lw.pack_points(records, out=np.empty((2, 4)))[1, 1] == -4877455.7
    assert lw.pack_points(records, dtype="f4")[1, 1] == -4877455.5


def test_array_fields_and_padding():
    records = np.zeros(2, [("xyz", "f4", 3), ("_", "V3"), ("valid", "?")])
    records["xyz"], records["valid"] = [[1, 2, 3], [4, 5, 6]], [True, False]
    assert lw.pack_points(records).tolist() == [[1, 2, 3, 1], [4, 5, 6, 0]]


@pytest.mark.parametrize(
    "view",
    [
        lambda r: r[::-3],
        lambda r: r[5],
        lambda r: r.reshape(6, 10),
        lambda r: r.reshape(6, 10)[:, :7],
        lambda r: r[["z", "x", "y"]],
        lambda r: np.broadcast_to(r[:1], 9),
        lambda r: r.view(np.recarray),
    ],
)
def test_views(view):
    records = view(random_records(60, ROS))
    assert_same(lw.pack_points(records, ["x", "y", "z"]), stacked(records, "xyz", "f4"))


def test_out_may_have_any_strides():
    records, table = random_records(70, ROS), np.ones((5, 70), "f4")
    out = table[:3].T
    assert lw.pack_points(records, ["x", "time", "ring"], out=out) is out
    assert_same(out, stacked(records, ["x", "time", "ring"], "f4"))
    assert (table[3:] == 1).all()


R = np.zeros(4, ROS)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"records": np.zeros((4, 3))}, TypeError, "float64, expected a NumPy structured"),
        ({"records": b"1234"}, TypeError, "bytes, expected a NumPy structured"),
        ({"records": np.zeros(4, [("name", "S4")])}, TypeError, "'name' has dtype"),
        ({"records": np.zeros(4, [("pos", [("x", "f4")]), ("i", "f4")])}, TypeError, "'pos' has"),
        ({"records": np.ma.array(R)}, TypeError, "masked array"),
        ({"fields": ["w"]}, ValueError, "no field 'w'.*intensity"),
        ({"fields": "xyz"}, TypeError, "list of names"),
        ({"fields": []}, ValueError, "fields is empty"),
        ({"dtype": "i4"}, TypeError, "dtype int32"),
        ({"out": np.zeros((3, 6))}, ValueError, "out has shape"),
        ({"out": np.zeros((4, 6)), "dtype": "f4"}, TypeError, "differs from dtype"),
        ({"out": R.view("f4").reshape(4, 8)[:, :6]}, ValueError, "out overlaps records"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        lw.pack_points(**{"records": R} | arguments)
