"""nms_rotated against a test of every pair, whose overlap comes from corners and crossings."""

import itertools

import numpy as np
import pytest

import lanewise as lw


def corners(box):
    x, y, dx, dy, heading = box
    return complex(x, y) + np.exp(1j * heading) * (
        dx / 2 * np.array([1, -1, -1, 1]) + 0.5j * dy * np.array([1, 1, -1, -1])
    )


def cross(a, b):
    return (np.conj(a) * b).imag


def iou(a, b):
    if np.hypot(*(a[:2] - b[:2])) > (np.hypot(*a[2:4]) + np.hypot(*b[2:4])) / 2:
        return 0
    p, q = corners(a), corners(b)
    u, v = np.roll(p, -1) - p, np.roll(q, -1) - q
    found = [c for c in p if (cross(v, c - q) >= 0).all()]
    found += [c for c in q if (cross(u, c - p) >= 0).all()]
    for i, j in itertools.product(range(4), repeat=2):
        s, t = (cross(q[j] - p[i], edge) / cross(u[i], v[j]) for edge in (v[j], u[i]))
        found += [p[i] + s * u[i]] if 0 <= s <= 1 and 0 <= t <= 1 else []
    ring = np.array(found) - np.mean(found or 0)
    ring = ring[np.argsort(np.angle(ring))]
    shared = cross(ring, np.roll(ring, -1)).sum() / 2
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def scene(count, seed=0):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([-12, -12, 0.5, 0.5, -7], [12, 12, 6, 3, 7], (count, 5))
    return boxes, rng.integers(-20, 20, count) / 8


@pytest.mark.parametrize(("count", "threshold"), [(0, 0.5), (1, 0.5), (33, 0.3), (140, 0.05)])
def test_it_equals_a_test_of_every_pair(count, threshold):
    boxes, scores = scene(count, count)
    expected = []
    for row in np.argsort(-scores, kind="stable"):
        if not any(iou(boxes[row], boxes[kept]) > threshold for kept in expected):
            expected.append(row)
    kept = lw.nms_rotated(boxes, scores, threshold)
    assert kept.dtype == np.int64 and kept.tolist() == expected
    solid = np.insert(boxes, [2, 4, 5], np.nan, axis=1)  # z, dz and a further column are ignored.
    solid[:, :2] += 5e6
    assert lw.nms_rotated(np.asfortranarray(solid), scores, threshold).tolist() == expected


def test_the_overlap_is_exact():
    boxes = scene(300)[0] * [0.1, 0.1, 1, 1, 1]
    for pair in boxes.reshape(-1, 2, 5):
        bounds = np.clip(iou(*pair) + np.array([-1e-12, 1e-12]), 0, 1)
        counts = [len(lw.nms_rotated(pair, np.ones(2), bound)) for bound in bounds]
        assert counts == [1 if bounds[0] else 2, 2]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_boxes_with_common_sides(dtype):
    def count(boxes, threshold):
        return len(lw.nms_rotated(np.array(boxes, dtype), np.ones(len(boxes), dtype), threshold))

    for heading in np.linspace(-4, 4, 41):
        twice = [[3, 4, 4, 2, heading]] * 2
        assert count(twice, 0.999999) == 1 and count(twice, 1) == 2
        nested = [[3, 4, 4, 2, heading], [3, 4, 2, 2, heading]]
        assert count(nested, 0.499999) == 1 and count(nested, 0.500001) == 2
    assert count([[0, 0, 2, 2, 0], [2, 0, 2, 2, 0]], 0) == 2


def test_a_box_without_an_area_overlaps_nothing():
    boxes = np.tile(np.float32([0, 0, 2, 2, 0]), (40, 1))
    odd = [*itertools.product(range(5), [np.nan, np.inf, -np.inf]), (2, 0), (3, -2)]
    for row, (column, value) in enumerate(odd):
        boxes[row, column] = value
    assert lw.nms_rotated(boxes, np.ones(40), 0).tolist() == list(range(len(odd) + 1))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"boxes": np.ones((2, 6))}, ValueError, r"boxes has shape .*expected \[N, 5\]"),
        ({"boxes": np.ones(5)}, ValueError, "boxes has shape"),
        ({"boxes": np.ones((2, 5), int)}, TypeError, "boxes has dtype"),
        ({"scores": np.ones(3)}, ValueError, "scores has shape"),
        ({"scores": np.array([1, np.nan])}, ValueError, r"scores\[1\] is NaN"),
        ({"threshold": 50}, ValueError, "expected 0 to 1"),
        ({"threshold": np.nan}, ValueError, "expected 0 to 1"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        lw.nms_rotated(**{"boxes": np.ones((2, 5)), "scores": np.ones(2), "threshold": 0} | changes)


def test_the_stand_in_for_mmcv(torch):
    from lanewise.compat.mmcv import nms_rotated

    # Turned from x towards y, the long box runs through the square.
    boxes = torch.tensor([[2, 2, 1, 1, 0], [0, 0, 8, 1, torch.pi / 4]], requires_grad=True)
    scores = torch.tensor([0.25, 0.5])
    dets, kept = nms_rotated(boxes, scores, 0.05, labels=torch.tensor([0, 1]))
    assert kept.tolist() == [1] and dets.tolist() == [[*boxes[1].tolist(), 0.5]]
    dets, kept = nms_rotated(boxes, scores, 0.05, clockwise=False)
    assert kept.tolist() == [1, 0] and torch.equal(dets[:, :5], boxes[kept]) and dets.requires_grad
    assert nms_rotated(boxes[:0], scores[:0], 0.05)[1] is None
