"""Runs the LiDAR cases of the GPU benchmark on CPU tensors, so that they work when a GPU comes."""

import importlib

import pytest


@pytest.fixture
def lidar(torch, monkeypatch):
    monkeypatch.delenv("LANEWISE_DATA", raising=False)
    return importlib.import_module("bench.gpu_lidar")


def test_every_case_passes_its_check(lidar):
    kinds = set()
    for title, _, make in lidar.cases("cpu", 500):
        if "batch of 4" in title:  # These differ only in their large buffers.
            continue
        case = make()
        if case.graph:
            assert not case.check(), f"{title} passes before it has run"
            case.ours()
        assert case.check(), title
        kinds.add(title.split()[0].rstrip(","))
    assert {"voxelize", "into", "canvas", "scatter_reduce", "quantize"} < kinds


def test_a_row_says_whether_its_target_is_met(lidar, monkeypatch):
    monkeypatch.setattr(lidar, "medians", lambda calls, *_: [1e-4, 4e-4][: len(calls)])
    fast = lidar.Case(int, lambda: True, int, least_ratio=3)
    assert lidar.measure("a", fast) == "0.100 | 4.00x | 3x: met"
    assert lidar.measure("b", lidar.Case(int, lambda: True, most_ms=0.08)).endswith("ms: missed")
    with pytest.raises(SystemExit, match="c: the result is wrong"):
        lidar.measure("c", lidar.Case(int, lambda: False))
