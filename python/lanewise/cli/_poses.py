"""The order of the scans that `lanewise downsample --merge` joins, and their poses."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np


def in_order(paths: list[Path]) -> list[Path]:
    """Sort names as people do, with 9.bin before 10.bin."""

    def key(path: Path) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
        return [Decimal(part) if i % 2 else part for i, part in enumerate(parts)]

    return sorted(paths, key=key)


def read_poses(path: Path, calib: str | None, scans: list[Path]) -> list[Any]:
    """Return a 4 x 4 matrix for each scan, from KITTI's or TUM's format."""
    lines = _lines(path)
    poses = [_matrix(f"{path}: line {number}", words) for number, words in lines]
    if len(poses) != len(scans):
        raise ValueError(
            f"{path} has {len(poses)} poses for {len(scans)} scans, which are {scans[0]} to "
            f"{scans[-1]}; each scan needs one, and --glob chooses among a folder's files"
        )
    if scans == sorted(scans) != in_order(scans):  # A shell puts 10.bin before 9.bin.
        raise ValueError("the scans are not in the order of their numbers; name their folder")
    folder = scans[0].absolute().parent
    beside = folder.parent / "calib.txt"
    if calib is None and folder.name == "velodyne" and beside.exists() and len(lines[0][1]) == 12:
        raise ValueError(
            f"KITTI's own poses are the camera's; give --calib {beside}, or --calib none if "
            f"those in {path} are the scanner's"
        )
    if calib is None or calib == "none":
        return poses
    for number, (key, *words) in _lines(Path(calib)):
        if key in ("Tr:", "Tr_velo_to_cam:"):
            to_camera = _matrix(f"{calib}: line {number}", words)
            return [np.linalg.inv(to_camera) @ pose @ to_camera for pose in poses]
    raise ValueError(f"{calib} has no line that starts with 'Tr:', as KITTI's calib.txt has")


def _lines(path: Path) -> list[tuple[int, list[str]]]:
    lines = enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1)
    split = ((number, re.findall(r"[^\s,]+", line.split("#")[0])) for number, line in lines)
    return [(number, words) for number, words in split if words]


def _matrix(where: str, words: list[str]) -> Any:
    pose = np.eye(4)
    try:
        numbers = np.array(words, np.float64)
        if len(numbers) == 8:
            pose[:3, 3], quaternion = numbers[1:4], numbers[4:]
            length = np.linalg.norm(quaternion)
            x, y, z, w = quaternion / length if abs(length - 1) < 0.01 else np.full(4, np.nan)
            cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
            pose[:3, :3] += 2 * w * cross + 2 * cross @ cross
        else:
            pose[:3] = numbers.reshape(3, 4)
    except ValueError:
        raise ValueError(
            f"{where} is not a pose, which is KITTI's 12 numbers or TUM's time x y z qx qy qz qw"
        ) from None
    turn = pose[:3, :3]
    rigid = np.isfinite(pose).all() and np.allclose(turn @ turn.T, np.eye(3), atol=0.01)
    if not rigid or np.linalg.det(turn) < 0:
        raise ValueError(f"{where} is not a rotation with a translation")
    return pose
