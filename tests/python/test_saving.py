"""Results in pickles and in the files of torch.save."""

import copy
import io
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from processes import run_python
from voxel_reference import SMALL, assert_all_same, assert_same, cloud

import lanewise as lw
from lanewise import _saving
from lanewise.compat import spconv

SAVED = Path(__file__).with_name("saved")  # Earlier releases wrote these files.
OLD_POINTS = np.float32([[0.1, 0.1, 0.1, 7], [1.1, 0.1, 0.1, 8], [0.2, 0.1, 0.1, 9]])
VOXELIZER = lw.Voxelizer(**SMALL)
SETTINGS = SMALL["voxel_size"], SMALL["point_range"], 4, 20, 3


def results(points):
    return [
        VOXELIZER(points),
        VOXELIZER(points[:0]),
        VOXELIZER.with_ids(points),
        VOXELIZER.pillars(points),
        VOXELIZER.statistics(points),
        lw.scatter_reduce(points, VOXELIZER.dynamic(points)),
        spconv.Point2VoxelCPU3d(*SETTINGS).point_to_voxel(points),
    ]


def assert_restored(loaded, saved):
    for one, other in zip(loaded, saved, strict=True):
        assert type(one) is type(other)
        if isinstance(other, tuple):
            assert_restored(one, other)
        else:
            assert_same(one, other)
            assert not isinstance(one, np.ndarray) or one.flags.writeable


def through_torch(torch, value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16])
def test_results_of_arrays_load(torch, dtype):
    saved = results(cloud(50, dtype=dtype))
    assert_restored(through_torch(torch, saved), saved)


def test_results_of_tensors_load(torch):
    points = torch.from_numpy(cloud(50))
    saved = [*results(points), spconv.PointToVoxel(*SETTINGS).generate_voxel_with_id(points)]
    assert_restored(through_torch(torch, saved), saved)


def test_results_of_the_registered_operators_load(torch):
    import lanewise.torch as lwt

    points = torch.from_numpy(cloud(50))
    saved = [lwt.voxelize(points, **SMALL), lwt.scatter_reduce(points, VOXELIZER.dynamic(points))]
    assert_restored(through_torch(torch, saved), saved)


LOAD = f"""
        loaded = torch.load({str(SAVED / "results_release_2.pt")!r})
        assert loaded[1].num_points.tolist() == loaded[2][2].cpu().numpy().tolist() == [2, 1]
        assert "lanewise.compat" not in sys.modules
"""


def test_a_fresh_process_may_import_lanewise_first(torch):
    lanewise_first = """
        assert "torch" not in sys.modules
        import torch
        assert type(torch.serialization.__loader__) is type(torch.nn.__loader__)
    """
    run_python(lanewise_first + LOAD)


def test_a_fresh_process_may_import_torch_first_and_has_the_operators_of_saved_graphs(torch):
    operators = "import lanewise.torch\ntorch.ops.lanewise._stand_in_voxel_products"
    program = "import sys, torch, lanewise" + textwrap.dedent(LOAD) + operators
    subprocess.run([sys.executable, "-c", program], cwd=Path(lw.__file__).parents[1], check=True)


def test_results_that_an_earlier_release_saved_load(torch):
    views = spconv.Point2VoxelCPU3d(*SETTINGS).point_to_voxel(OLD_POINTS)
    wanted = [VOXELIZER(OLD_POINTS), VOXELIZER(torch.from_numpy(OLD_POINTS)), views]
    assert_restored(torch.load(SAVED / "results_release_2.pt"), wanted)


@pytest.mark.parametrize("release", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_voxelizers_that_an_earlier_release_pickled_work(torch, release, dtype):
    old = pickle.loads((SAVED / f"voxelizers_release_{release}.pickle").read_bytes())
    points = OLD_POINTS.astype(dtype)
    tensor, wanted = torch.from_numpy(points), VOXELIZER(points)
    narrow = VOXELIZER(OLD_POINTS)
    assert_all_same(old["Voxelizer"](points), wanted)
    assert_all_same(old["Voxelization"](tensor), wanted)
    assert_all_same(old["PointToVoxel"](tensor), narrow)
    assert_all_same(old["Point2VoxelCPU3d"].point_to_voxel(points), narrow)
    assert len(old["DynamicScatter"](tensor, VOXELIZER.dynamic(tensor))[0]) == 2
    if release > 1:
        assert_all_same(old["torch.Voxelizer"](tensor), wanted)
        results = old["Point2VoxelGPU3d"].point_to_voxel_hash(tensor)
        assert_all_same([result.cpu() for result in results], narrow)
        assert_all_same(old["VoxelGenerator"].generate(points, 5), wanted)
        assert_same(old["VoxelGeneratorV2"].generate(points)["voxels"], wanted.voxels)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_ordinary_pickles_keep_their_types(protocol):
    saved = results(cloud(50))
    assert_restored(pickle.loads(pickle.dumps(saved, protocol)), saved)
    assert copy.copy(saved[0]).voxels is saved[0].voxels


def test_the_names_in_saved_files_stay_valid():
    for module, name, count in [
        ("_voxelize", "Voxels", 3),
        ("_voxelize", "VoxelsWithIds", 4),
        ("_voxelize", "VoxelFeatures", 3),
        ("_voxelize", "VoxelStatistics", 7),
        ("_scatter", "Scattered", 4),
    ]:
        stored = b"\x80\x02" + f"clanewise.{module}\n{name}\n(".encode() + b"N" * count + b"t\x81."
        kind = type(pickle.loads(stored))
        assert kind is getattr(lw, name)
        assert kind.__module__ == f"lanewise.{module}"  # torch.load goes by this name.


def test_a_file_cannot_ask_for_an_array_of_objects():
    with pytest.raises(ValueError, match="OBJECT"):
        _saving.rebuild_array("O", (1,), "\0" * 8)
