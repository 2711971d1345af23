import ml_dtypes
import numpy as np
import pytest
import voxel_reference as reference
from voxel_reference import SMALL, assert_same, cloud

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about the infinities.


def buffers(rows, ids, dtype=np.float32, axes=3, max_points=3, width=10):
    shapes = {
        "coors": ((rows, axes), np.int32),
        "num_points": (rows, np.int32),
        "voxels": ((rows, max_points, 4), dtype),
        "means": ((rows, 4), dtype),
        "pillars": ((rows, max_points, width), dtype),
        "voxel_ids": (ids, np.int64),
        "count": (1, np.int32),
    }
    return {name: np.full(shape, 77, kind) for name, (shape, kind) in shapes.items()}


def expected_buffers(clouds, settings, like, **layout):
    """The buffers by the definition: each cloud keeps what the earlier ones leave room for."""
    out = {name: np.full_like(b, -(name in ("coors", "voxel_ids"))) for name, b in like.items()}
    layout = {"legacy": False, "with_distance": False} | layout
    row = first = 0
    for index, points in enumerate(clouds):
        room = min(len(out["coors"]) - row, settings.get("max_voxels") or 2**31)
        if room > 0 and len(points) > 0:
            voxelizer = lw.Voxelizer(**settings | {"max_voxels": room})
            result = reference.voxelize(points, voxelizer)
            rows = slice(row, row + len(result.coors))
            out["coors"][rows, 0], out["coors"][rows, -3:] = index, result.coors
            out["num_points"][rows], out["voxels"][rows] = result.counts, result.voxels
            out["means"][rows] = reference.wide_mean(result)
            out["pillars"][rows] = reference.pillars(result, voxelizer, **layout)
            out["voxel_ids"][first : first + len(points)] = result.ids + row * (result.ids >= 0)
            row = rows.stop
        first += len(points)
    out["count"][0] = row
    return out


def assert_buffers(actual, expected):
    for name, buffer in actual.items():
        assert_same(buffer, expected[name])


@pytest.mark.parametrize(
    ("dtype", "features"),
    [("f4", "f4"), ("f4", "f2"), ("f2", "f2"), ("f8", "f8"), (ml_dtypes.bfloat16,) * 2],
)
def test_every_product_from_one_call(isa, dtype, features):
    points = cloud(2000, dtype=dtype)
    for rows, order in [(0, "sorted"), (100, "sorted"), (100, "first_seen"), (900, "first_seen")]:
        out, settings = buffers(rows, 2003, features), SMALL | {"order": order}
        assert lw.Voxelizer(**settings).into(points, **out) is out["count"]
        assert_buffers(out, expected_buffers([points], settings, out))
    assert 100 < out["count"][0] < 900


@pytest.mark.parametrize("name", ["coors", "num_points", "voxels", "means", "pillars", "voxel_ids"])
def test_each_product_alone(name):
    points, out = np.asfortranarray(cloud(500)), buffers(400, 500, np.float16)
    expected = expected_buffers([points], SMALL, out)
    given = {key: out[key] for key in ("coors", name)}
    count = lw.Voxelizer(**SMALL).into(points, **given)
    assert_buffers(given | {"count": count}, expected)


@pytest.mark.parametrize("order", ["first_seen", "sorted"])
@pytest.mark.parametrize("rows", [150, 400, 700])
def test_the_buffers_cap_a_batch_as_max_voxels_caps_a_cloud(tiny_caches, threads, order, rows):
    clouds = [cloud(n, seed=n) for n in (0, 15_000, 5, 0, 900, 300)]
    settings = SMALL | {"max_voxels": 200, "max_points": 70, "order": order}
    out = buffers(rows, 16_205, np.float16, axes=4, max_points=70)
    lw.Voxelizer(**settings).into(clouds, **out)
    assert_buffers(out, expected_buffers(clouds, settings, out))


def test_a_frame_leaves_nothing_of_the_one_before():
    voxelizer, out = lw.Voxelizer(**SMALL), buffers(600, 3000)
    for count in (3000, 40, 0):
        voxelizer.into(cloud(count), **out)
        assert_buffers(out, expected_buffers([cloud(count)], SMALL, out))


@pytest.mark.parametrize(("legacy", "distance"), list(np.ndindex(2, 2)))
def test_pillars_without_the_z_offset(legacy, distance):
    layout = {"legacy": legacy, "with_distance": distance, "with_z_offset": False}
    voxelizer, points = lw.Voxelizer(**SMALL), cloud(300)
    out = buffers(300, 300, width=9 + distance)
    (count,) = voxelizer.into(points, **out, **layout)
    assert_buffers(out, expected_buffers([points], SMALL, out, **layout))
    assert_same(voxelizer.pillars(points, **layout).features, out["pillars"][:count])


def test_the_canvas_skips_unused_rows():
    voxelizer, out = lw.Voxelizer(**SMALL | {"voxel_size": (0.5, 0.4, 3)}), buffers(300, 60, axes=4)
    (count,) = voxelizer.into([cloud(30), cloud(30, seed=1)], **out)
    means, (b, _, y, x) = out["means"], out["coors"][:count].T
    expected = np.zeros((2, 4, 16, 16), np.float32)
    expected[b, :, y, x] = means[:count]
    arguments = {"batch_size": 2, "grid_size": voxelizer.grid_size, "out": np.ones_like(expected)}
    with pytest.raises(ValueError, match="skip_unused"):
        lw.bev_canvas(means, out["coors"], **arguments)
    assert (arguments["out"] == 1).all()
    assert lw.bev_canvas(means, out["coors"], **arguments, skip_unused=True) is arguments["out"]
    assert_same(arguments["out"], expected)

    for wrong, words in [(expected[:1], "shape"), (np.asfortranarray(expected), "contiguous")]:
        with pytest.raises(ValueError, match=words):
            lw.bev_canvas(means, out["coors"], **arguments | {"out": wrong}, skip_unused=True)
    with pytest.raises(ValueError, match="out overlaps features"):
        lw.bev_canvas(arguments["out"].reshape(-1, 4)[:300], out["coors"], **arguments)


def test_unused_rows_get_no_gradient(torch):
    import lanewise.torch

    features = torch.ones(2, 3, requires_grad=True)
    coors = torch.tensor([[0, 1, 1], [-1, -1, -1]])
    canvas = lanewise.torch.bev_canvas(
        features, coors, batch_size=1, grid_size=(2, 2), skip_unused=True
    )
    canvas.sum().backward()
    assert features.grad.tolist() == [[1, 1, 1], [0, 0, 0]]


POINTS = cloud(50)
SHARED = np.zeros((20, 4), np.float32)


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        ({"coors": None}, TypeError, "coors is of type NoneType"),
        ({"coors": np.zeros((20, 4), "i4")}, ValueError, r"coors has shape .*expected \[20, 3\]"),
        ({"coors": np.zeros((), "i4")}, ValueError, "coors has shape"),
        ({"coors": np.zeros((20, 3), "i8")}, TypeError, "coors has dtype int64"),
        ({"num_points": np.zeros(21, "i4")}, ValueError, "num_points has shape"),
        ({"voxels": np.zeros((20, 3, 4), "f8")}, TypeError, "voxels has dtype float64"),
        ({"pillars": np.zeros((20, 3, 9), "f4")}, ValueError, "pillars has shape"),
        ({"means": np.zeros((4, 20), "f4").T}, ValueError, "means .* contiguous"),
        ({"means": np.frombuffer(bytearray(321), "f4", 80, 1).reshape(20, 4)}, ValueError, "align"),
        ({"means": np.frombuffer(bytes(320), "f4").reshape(20, 4)}, ValueError, "read-only"),
        ({"means": POINTS[:20]}, ValueError, "means overlaps points"),
        ({"means": SHARED, "count": SHARED[3, :1].view("i4")}, ValueError, "count overlaps means"),
        ({"voxel_ids": np.zeros(49, "i8")}, ValueError, r"voxel_ids has shape \[49\]"),
        ({"count": np.zeros(2, "i4")}, ValueError, "count has shape"),
    ],
)
def test_a_bad_buffer_is_refused_before_anything_is_written(wrong, error, words):
    out = buffers(20, 50)
    with pytest.raises(error, match=words):
        lw.Voxelizer(**SMALL).into(POINTS, **out | wrong)
    assert all((buffer == 77).all() for buffer in out.values())


def test_pytorch_buffers_have_their_versions_raised(torch):
    out = {name: torch.from_numpy(buffer) for name, buffer in buffers(40, 50).items()}
    del out["count"]
    count = lw.Voxelizer(**SMALL).into(torch.from_numpy(POINTS), **out)
    assert isinstance(count, torch.Tensor) and all(tensor._version == 1 for tensor in out.values())
    assert_buffers(out | {"count": count}, expected_buffers([POINTS], SMALL, buffers(40, 50)))
