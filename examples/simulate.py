"""A simulated LiDAR scan, for demos, tests and benchmarks that have no real one.

`python examples/simulate.py scan.bin` writes one in KITTI's format.
"""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BEAMS = 64
_ELEVATIONS = np.radians(np.linspace(2.0, -24.8, _BEAMS))
_GROUND = -1.73  # The sensor is at the origin, on a car's roof.
_STREET_END = 75.0
_CAR = np.array([4.2, 1.8, 1.5])
_POLE = np.array([0.3, 0.3, 5.0])


def _boxes(rng: np.random.Generator, size: NDArray[Any], lanes: list[float], count: int) -> Any:
    """Return [count, 2, 3]: the low and high corners of boxes that stand along the street."""
    x = rng.uniform(5, 60, count) * rng.choice([-1, 1, 1], count)
    y = rng.choice(lanes, count) + rng.normal(0, 0.2, count)
    centres = np.stack([x, y, np.full(count, _GROUND + size[2] / 2)], axis=1)
    return np.stack([centres - size / 2, centres + size / 2], axis=1)


def simulate_scene(points: int = 120_000, seed: int = 0) -> tuple[NDArray[np.float32], Any]:
    """Return the scan of `simulate_scan`, and [K, 2, 3]: the low and high corners of its cars."""
    if points < 0:
        raise ValueError(f"simulate_scan: points is {points}, expected 0 or more")
    rng = np.random.default_rng(seed)
    cars = _boxes(rng, _CAR, [-7.0, -3.5, 0.0, 3.5, 7.0], 14)
    poles = _boxes(rng, _POLE, [-9.0, 9.0], 8)

    # Each beam sweeps a full turn before the next begins, as in KITTI's files.
    beam, turn = np.divmod(np.arange(points) * (_BEAMS / max(points, 1)), 1)
    azimuth = 2 * np.pi * turn + 1e-4
    elevation = _ELEVATIONS[beam.astype(int)]
    flat = np.cos(elevation)
    rays = np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
    steps = (1 / rays).astype(np.float32)

    # The houses stand back from the street by varying amounts, and close it at both ends.
    setbacks = rng.uniform(11, 32, 48)[(turn * 48).astype(int)]
    distance = np.minimum(setbacks * abs(steps[1]), _STREET_END * abs(steps[0]))
    reflectance = np.full(points, 0.35)

    def hit(where: NDArray[np.bool_], at: NDArray[Any], brightness: float) -> None:
        nearer = where & (at > 0) & (at < distance)
        distance[nearer] = at[nearer]
        reflectance[nearer] = brightness

    hit(rays[2] < 0, _GROUND * steps[2], 0.2)
    for box in np.concatenate([cars, poles]).astype(np.float32):
        low, high = box[:, :, None] * steps
        entry = np.minimum(low, high).max(axis=0)
        hit(entry <= np.maximum(low, high).min(axis=0), entry, rng.uniform(0.1, 0.9))

    scan = np.empty((points, 4), np.float32)
    scan[:, :3] = (rays * (distance + rng.normal(0, 0.02, points))).T
    scan[:, 3] = np.clip(reflectance + rng.normal(0, 0.05, points), 0, 1)
    return scan, cars


def simulate_scan(points: int = 120_000, seed: int = 0) -> NDArray[np.float32]:
    """Return [points, 4] as x, y, z, reflectance: a street as a spinning 64-beam sensor sees it."""
    return simulate_scene(points, seed)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a simulated scan in KITTI's format.")
    parser.add_argument("output", help="a new file, such as scan.bin")
    output = parser.parse_args().output
    try:
        with open(output, "xb") as file:
            simulate_scan().tofile(file)
    except OSError as error:
        parser.exit(1, f"{output}: {error.strerror}\n")
