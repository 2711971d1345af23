"""points_in_boxes against a compiled loop over boxes and points."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench import _loops
from bench.harness import Contest, Group, Target
from bench.scans import SOURCE, load_scan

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


def groups() -> Iterator[Group]:
    cases = {
        f"120,000 points, {count} boxes{', shuffled' * shuffled}": partial(contest, count, shuffled)
        for count in (40, 200)
        for shuffled in (False, True)
    }
    yield Group(f"points in boxes, {SOURCE}", cases, against_peer=Target(20), one_thread_only=True)
