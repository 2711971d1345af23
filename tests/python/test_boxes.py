"""points_in_boxes against a test of every point in every box, with NumPy's sine and cosine."""

import numpy as np
import pytest
from references import FLOATS, special_values

import lanewise as lw

UNIT_BOX = np.float32([[0, 0, 0, 2, 2, 2, 0]])


def reference(points, boxes, margin=0.0):
    real = np.float64 if points.dtype == np.float64 else np.float32
    found = np.full(len(points), -1, np.int32)
    with np.errstate(all="ignore"):
        for index, box in enumerate(boxes.astype(real)):
            x, y, z = (points[:, :3].astype(real) - box[:3]).T
            cos, sin = real(np.cos(float(box[6]))), real(np.sin(float(box[6])))
            local = np.abs([x * cos + y * sin, y * cos - x * sin, z]).astype(np.float64)
            half = box[3:6].astype(np.float64) / 2
            inside = (half[:2] + float(real(margin)) > local[:2].T).all(1) & (local[2] <= half[2])
            found[inside & (found < 0)] = index
    return found


def scene(points=3000, boxes=20, seed=0):
    rng = np.random.default_rng(seed)
    low, high = [-20, -20, -1, 0.5, 0.5, 1, -7], [20, 20, 1, 9, 4, 3, 7]
    return rng.uniform(-25, 25, (points, 4)) * [1, 1, 0.1, 1], rng.uniform(low, high, (boxes, 7))


def check(points, boxes, margin=0.0):
    found = lw.points_in_boxes(points, boxes, margin=margin)
    np.testing.assert_array_equal(found, reference(points, boxes, margin), strict=True)
    return found


def near_corners(boxes, spread):
    """Returns 200 points for each box, within `spread` of its vertical edges."""
    rng = np.random.default_rng(0)
    boxes = np.repeat(boxes.astype(np.float64), 200, axis=0)
    x, y = rng.choice([-0.5, 0.5], (2, len(boxes))) * boxes[:, 3:5].T
    cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
    offsets = np.stack([x * cos - y * sin, x * sin + y * cos, 0 * x], 1)
    return boxes[:, :3] + offsets + rng.uniform(-spread, spread, offsets.shape)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_dtype(isa, threads, tiny_caches, dtype):
    points, boxes = scene(boxes=70)
    for box_dtype in FLOATS:
        found = check(points.astype(dtype), boxes.astype(box_dtype), 0.01)
        assert found.min() == -1 and found.max() >= 64


@pytest.mark.parametrize("boxes", [0, 1, 63, 64, 65, 200])
def test_any_number_of_points_and_boxes(isa, boxes):
    for points in (0, 1, 7, 16, 255, 257):
        check(*(part.astype(np.float32) for part in scene(points, boxes)))


@pytest.mark.parametrize(("dtype", "spread"), [(np.float32, 3e-6), (np.float64, 1e-7)])
def test_points_at_the_corners(isa, dtype, spread):
    boxes = scene(boxes=60)[1].astype(dtype)
    boxes[:, :2] *= 4
    boxes[:8, 6] = np.arange(8) * np.pi / 4
    found = check(near_corners(boxes, spread).astype(dtype), boxes)
    assert 0.1 < (found >= 0).mean() < 0.5


def test_sine_and_cosine_have_double_precision():
    for heading in [*np.linspace(-7, 7, 101), 1000.5, -(2.0**20), 3e6]:
        box = np.float64([[0, 0, 0, 4, 2, 1, heading]])
        points = near_corners(box, 1e-10 if abs(heading) < 2e6 else 1e-5)
        assert 0.1 < (check(points, box) == 0).mean() < 0.5


def test_the_sides_are_outside_and_the_top_is_inside():
    below, above = np.nextafter(np.float32(1), np.float32([0, 2]))
    points = np.float32([[1, 0, 0], [0, -1, 0], [below, -below, 0], [0, 0, -1], [0, 0, above]])
    assert lw.points_in_boxes(points, UNIT_BOX).tolist() == [-1, -1, 0, 0, -1]
    assert lw.points_in_boxes(points, UNIT_BOX, margin=0.5).tolist() == [0, 0, 0, 0, -1]
    assert lw.points_in_boxes(points, UNIT_BOX, margin=-0.5).tolist() == [-1, -1, -1, 0, -1]


def test_the_margin_is_added_without_rounding():
    # In float32, 1 + 0.01 rounds down to this x, which OpenPCDet counts as inside.
    x = np.float32(1) + np.float32(0.01)
    points = np.float32([[x, 0, 0], [np.nextafter(x, np.float32(2)), 0, 0]])
    assert lw.points_in_boxes(points, UNIT_BOX, margin=0.01).tolist() == [0, -1]


def test_the_heading_turns_from_x_towards_y():
    box = np.float32([[0, 0, 0, 10, 1, 1, np.pi / 4]])
    assert lw.points_in_boxes(np.float32([[3, 3, 0], [3, -3, 0]]), box).tolist() == [0, -1]


def test_float64_resolves_utm_coordinates():
    box = np.float64([[494428.61, 4877455.58, 131.57, 0.1, 0.1, 0.1, 1]])
    points = box[:, :3] + [[0, 0.04, 0], [0, 0.08, 0]]
    assert lw.points_in_boxes(points, box).tolist() == [0, -1]


def test_float32_points_do_not_move_a_distant_box(isa):
    points, boxes = scene()
    points[:, :3] += [494428.61, 4877455.58, 131.57]
    boxes[:, :3] += [494428.61, 4877455.58, 131.57]
    points = points.astype(np.float32)
    wanted = reference(points.astype(np.float64), boxes)
    assert (reference(points, boxes) != wanted).sum() > 10
    np.testing.assert_array_equal(lw.points_in_boxes(points, boxes), wanted)


def test_a_box_near_the_origin_is_rounded_as_in_openpcdet(isa):
    boxes = scene(boxes=60)[1] * [8, 8, 1, 1, 1, 1, 1]
    check(near_corners(boxes, 1e-5).astype(np.float32), boxes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values(isa, dtype):
    rng = np.random.default_rng(0)
    values = special_values(dtype)
    points = rng.choice(values, (2000, 3))
    for column in range(7):
        for value in values[(column < 6) | ~(np.abs(values) > 9) | np.isinf(values)]:
            boxes = np.array([[0, 0, 0, 3, 3, 3, 0], [3, 3, 0, 1, 1, 1, 1]], dtype)
            boxes[0, column] = value
            check(points, boxes)
    for _ in range(50):
        boxes = rng.choice(values, (5, 7))
        boxes[:, 6] = rng.choice([0, 0.7, 2], 5)
        check(points, boxes)


def test_layouts_and_further_columns(isa):
    points, boxes = (part.astype(np.float32) for part in scene())
    boxes = np.concatenate([boxes, boxes], axis=1)[::-1, :9]
    for view in (points[:, :3], points[:, :3].copy(), points[::-2], np.asfortranarray(points)):
        check(view, boxes)
        check(view, np.asfortranarray(boxes))


def test_tensors_that_require_grad(torch):
    points, boxes = scene()
    found = lw.points_in_boxes(*(torch.tensor(a, requires_grad=True) for a in (points, boxes)))
    assert found.dtype == torch.int32
    assert found.tolist() == reference(points, boxes).tolist()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"points": np.zeros((4, 2))}, ValueError, r"points has shape .*\[N, 3 or more\]"),
        ({"points": np.zeros((1, 4, 3))}, ValueError, "points has shape"),
        ({"points": np.zeros((4, 3), int)}, TypeError, "points has dtype int64"),
        ({"boxes": np.zeros(7)}, ValueError, "boxes has shape"),
        ({"boxes": np.zeros((1, 6))}, ValueError, "dx, dy, dz, heading"),
        ({"boxes": np.broadcast_to(UNIT_BOX, (2**31, 7))}, ValueError, "2147483648 boxes"),
        ({"boxes": None}, TypeError, "boxes"),
        ({"margin": np.nan}, ValueError, "margin is nan"),
        ({"margin": "0.01"}, TypeError, "margin"),
    ],
)
def test_bad_arguments(change, error, words):
    with pytest.raises(error, match=f"points_in_boxes: .*{words}"):
        lw.points_in_boxes(**{"points": np.zeros((4, 3)), "boxes": UNIT_BOX, **change})


def test_a_few_boxes_far_from_the_rest(isa):
    points, boxes = scene()
    boxes[3, :2], boxes[7, :2] = 1e5, (-1e6, 0)
    points[:2, :3] = boxes[[3, 7], :3]
    check(points, boxes)
    assert lw.points_in_boxes(points, boxes)[:2].tolist() == [3, 7]
