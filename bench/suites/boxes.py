"""points_in_boxes against a compiled loop over boxes and points, and nms_rotated against mmcv."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench import _loops
from bench.data import as_torch
from bench.harness import Contest, Group, Target
from bench.scans import SOURCE, load_scan, mmcv

MARGIN = 0.01


def contest(count: int, shuffled: bool) -> Contest:
    """Places car-sized boxes on the ground, in cells that the scan occupies.

    Choosing among 2 m cells, not among points, keeps the boxes from piling up around the sensor.
    """
    rng = np.random.default_rng(0)
    points = load_scan("KITTI", shuffled)[:120_000]
    cells = np.unique(np.floor(points[:, :2] / 2), axis=0)
    boxes = rng.uniform(
        [0, 0, -1.1, 3.4, 1.5, 1.4, -3.14], [2, 2, -0.7, 4.6, 1.9, 1.8, 3.14], (count, 7)
    )
    boxes[:, :2] += 2 * rng.choice(cells, count, replace=False)
    boxes = boxes.astype(np.float32)
    expected = np.empty(len(points), np.int32)
    plain = partial(_loops.points_in_boxes, points, boxes, MARGIN, expected)
    ours = partial(lw.points_in_boxes, points, boxes, margin=MARGIN)

    def check() -> bool:
        plain()
        return expected.max() >= 0 and np.array_equal(ours(), expected)

    return Contest(ours, check, {"plain loop": plain}, settles=False)


def suppression(count: int) -> Contest:
    """Scatters twenty candidates around each car, as a detector does."""
    rng = np.random.default_rng(0)
    side = 2 * count**0.5
    cars = rng.uniform([0, 0, 3.4, 1.5, -3.14], [side, side, 4.6, 1.9, 3.14], (count // 20, 5))
    boxes = (rng.choice(cars, count) + rng.normal(0, 0.1, (count, 5))).astype(np.float32)
    scores = rng.permutation(count).astype(np.float32)
    ours = partial(lw.nms_rotated, boxes, scores, 0.2)
    theirs = mmcv and partial(mmcv.nms_rotated, as_torch(boxes), as_torch(scores), 0.2)

    def check() -> bool:
        return np.array_equal(ours(), theirs()[1]) if theirs else 0.5 < len(ours()) / len(cars) <= 1

    return Contest(ours, check, {"mmcv": theirs}, settles=False)


def groups() -> Iterator[Group]:
    cases = {
        f"120,000 points, {count} boxes{', shuffled' * shuffled}": partial(contest, count, shuffled)
        for count in (40, 200)
        for shuffled in (False, True)
    }
    yield Group(f"points in boxes, {SOURCE}", cases, against_peer=Target(20), one_thread_only=True)
    cases = {f"{count:,} boxes": partial(suppression, count) for count in (100, 1000, 4096)}
    yield Group("nms_rotated", cases, one_thread_only=True)
