"""`lanewise downsample --merge`, and its poses."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lanewise as lw
from lanewise.cli import main

# Each point is the centre of a voxel, so every scan of it falls into the same cells.
WORLD = np.random.default_rng(0).permutation(np.argwhere(np.ones((9, 9, 2)))) + 0.5
TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])
AXIS = np.array([2, 3, 6]) / 7


def pose(i):
    """Turn by i / 5 about AXIS, by Rodrigues' formula."""
    cos, sin, matrix = np.cos(i / 5), np.sin(i / 5), np.eye(4)
    matrix[:3, :3] = cos * np.eye(3) + sin * np.cross(np.eye(3), AXIS)
    matrix[:3, :3] += (1 - cos) * np.outer(AXIS, AXIS)
    matrix[:3, 3] = i, -2 * i, 0.25
    return matrix


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for i in range(11):  # The names have no leading zeros.
        turn, shift = pose(i)[:3, :3], pose(i)[:3, 3]
        columns = np.column_stack([(WORLD - shift) @ turn, np.tile(turn[2], (len(WORLD), 1))])
        lw.write_points(f"scans/{i}.ply", columns, fields=["x", "y", "z", "nx", "ny", "nz"])
    np.savetxt("kitti.txt", [pose(i)[:3].ravel() for i in range(11)])
    camera = [TO_CAMERA @ pose(i) @ np.linalg.inv(TO_CAMERA) for i in range(11)]
    np.savetxt("camera.txt", [matrix[:3].ravel() for matrix in camera])
    Path("calib.txt").write_text(f"P0: 7 0\nTr: {' '.join(map(str, TO_CAMERA[:3].flat))}\n")
    rows = [[i, *pose(i)[:3, 3], *AXIS * np.sin(i / 10), np.cos(i / 10)] for i in range(11)]
    np.savetxt("tum.txt", rows, header="timestamp tx ty tz qx qy qz qw")

    def run(arguments, code=0):
        assert main(["downsample", *shlex.split(arguments), "--voxel-size", "1"]) == code
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("poses", ["kitti.txt", "tum.txt", "camera.txt --calib calib.txt"])
def test_posed_scans_give_back_the_world(run, poses):
    text = " ".join(run(f"scans --merge --poses {poses} -o map.ply").out.split())
    assert text.startswith("11 files, merged points in 1782 ") and "points out 162 9.1%" in text
    result = lw.read_points("map.ply", fields=["x", "y", "z", "nx", "ny", "nz"])
    assert_allclose(result[:, :3], WORLD, atol=1e-9)
    assert_allclose(result[:, 3:], np.tile([0, 0, 1], (162, 1)), atol=1e-9)


def test_a_merge_has_the_bits_of_one_call(run):
    points = np.random.default_rng(1).uniform(0, 3, (3, 900, 4)).astype("f4")
    for name, part in zip("cab", points, strict=True):
        part.tofile(f"{name}.bin")
    run("c.bin a.bin b.bin --merge -o map.bin --chunk-points 400")
    assert Path("map.bin").read_bytes() == lw.downsample(points.reshape(-1, 4), 1).tobytes()


def test_a_far_pose_is_not_rounded(run):
    lw.write_points("a.pcd", np.float32([[0.25, 0.5, 0.75]]))
    Path("far.txt").write_text("1 0 0 500000.01 0 1 0 4000000.01 0 0 1 0\n")
    assert "PCL and Open3D need PLY" in run("a.pcd --poses far.txt -o map.pcd").err
    assert_allclose(lw.read_points("map.pcd"), [[500000.26, 4000000.51, 0.75]], rtol=0, atol=1e-8)


def test_the_poses_may_lie_among_the_scans(run):
    os.rename("kitti.txt", "scans/poses.txt")
    assert "11 files" in run("scans --poses scans/poses.txt").out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("scans/1.ply scans/2.ply --poses tum.txt", 1, "has 11 poses for 2 scans"),
        ("scans --poses calib.txt", 1, "calib.txt: line 1 is not a pose"),
        ("scans --poses scaled.txt", 1, "scaled.txt: line 1 is not a rotation"),
        ("scans --poses kitti.txt --calib tum.txt", 1, "no line that starts with 'Tr:'"),
        ("scans --merge --calib calib.txt", 2, "--calib goes with --poses"),
        ("scans --merge -o out", 2, "makes one file"),
        ("scans --merge -o scans/5.ply", 1, "would replace the input"),
        ("scans other.csv --merge", 1, "other.csv: it and the first file differ in the fields 'nx"),
        ("scans absent.ply --merge", 1, "absent.ply"),
        (" ".join(sorted(f"scans/{i}.ply" for i in range(11))) + " --poses tum.txt", 1, "order"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, arguments, code, message):
    Path("scaled.txt").write_text("2 0 0 0 0 2 0 0 0 0 2 0\n" * 11)
    Path("other.csv").write_text("x,y,z\n1,2,3\n")
    [line] = run(f"-o map.ply {arguments}", code).err.splitlines()
    assert message in line and not os.path.exists("map.ply")


def test_a_kitti_sequence_must_say_whose_poses_it_has(run):
    os.rename("scans", "velodyne")
    assert "--calib none" in run("velodyne --poses camera.txt", 1).err
    assert "162" in run("velodyne --poses kitti.txt --calib none").out
