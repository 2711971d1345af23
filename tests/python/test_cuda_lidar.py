"""The LiDAR operators on a GPU, against the CPU path. `make gpu-check` runs these tests."""

import hashlib
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from on_gpu import FLOATS, assert_as_on_cpu, assert_same, needs_gpu, on_cpu, scan, torch
from voxel_reference import real_scans

import lanewise as lw
import lanewise.torch as lwt
from lanewise.compat import mmcv, spconv, torch_scatter

pytestmark = needs_gpu

PILLARS = lw.Voxelizer.preset("nuscenes-pillars")


@pytest.mark.parametrize("preset", lw.Voxelizer.presets())
@pytest.mark.parametrize("options", [{}, {"order": "sorted"}, {"strategy": "hash"}], ids=str)
def test_voxelizer(preset, options):
    voxelizer = lw.Voxelizer.preset(preset, **options)
    batch = [scan(50_000, torch.float16), scan(0, torch.float16), scan(999, torch.float16)]
    for points in (scan(400_000), scan(30_000, torch.float64)[:, :3], batch):
        for name in ("__call__", "with_ids", "mean", "pillars", "voxel_ids", "dynamic"):
            assert_as_on_cpu(getattr(voxelizer, name), points)
        assert voxelizer.statistics(points) == voxelizer.statistics(on_cpu(points))


@pytest.mark.parametrize("max_points", [1, 20, 128])
def test_atomics_give_one_result_in_crowded_voxels(max_points):
    voxelizer = lw.Voxelizer.preset("nuscenes-pillars", strategy="grid", max_points=max_points)
    points = torch.rand(1_000_000, 4, device="cuda")  # They fill about 30 pillars.
    wanted = voxelizer.with_ids(points.cpu())
    for _ in range(20):
        for pair in zip(voxelizer.with_ids(points), wanted, strict=True):
            assert_same(*pair)


@pytest.mark.parametrize("strategy", ["sort", "hash"])
def test_real_scans_give_mmcvs_results(clouds, strategy):
    for points, settings, case in real_scans(clouds):
        result = lw.voxelize(torch.from_numpy(points).cuda(), strategy=strategy, **settings)
        for name, digest in case["sha256"].items():
            assert hashlib.sha256(getattr(result, name).cpu().numpy()).hexdigest() == digest


@pytest.mark.parametrize("options", [{"order": "sorted"}, {"strategy": "hash"}])
def test_voxelizer_memory_follows_the_points(options):
    points = scan(1_000_000)
    torch.cuda.reset_peak_memory_stats()
    result = lw.Voxelizer.preset("argoverse2", max_voxels=None, **options)(points)
    assert len(result.coors) > 100_000
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 48 * len(points)


def with_gradient(function):
    """Wrap a function so that it also returns a gradient to its first argument."""

    def wrapped(values, *rest):
        values = values.clone().requires_grad_()
        results = function(values, *rest)
        first, *others = [results] if torch.is_tensor(results) else results
        weights = torch.randn(first.shape, generator=torch.Generator().manual_seed(0))
        (gradient,) = torch.autograd.grad(first, values, weights.to(first))
        return first.detach(), gradient, *others

    return wrapped


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_scatter_reduce(dtype, reduce):
    coors = PILLARS.dynamic([scan(200_000), scan(50_000)])
    features = torch.randn(len(coors), 9, device="cuda").to(dtype)
    assert_as_on_cpu(with_gradient(lwt.scatter_reduce), features, coors, reduce)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8, torch.int32, torch.int64])
@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max", "mode"])
def test_segment_reduce(dtype, reduce):
    values = (torch.randn(600_000, 3, device="cuda") * 3).abs().to(dtype)
    function = with_gradient(lwt.segment_reduce) if dtype in FLOATS else lw.segment_reduce
    overflows = reduce == "sum" and dtype == torch.uint8
    for count in (400_000,) if overflows else (1, 100, 400_000):
        ids = torch.randint(-1, count, (len(values),), device="cuda")
        assert_as_on_cpu(function, values, ids, count, reduce)


@pytest.mark.parametrize("dtype", FLOATS)
def test_quantize_and_downsample(dtype):
    points = scan(500_000, dtype)
    points[::1000, 1] = torch.nan
    for order in ("first_seen", "sorted"):
        assert_as_on_cpu(partial(lw.quantize, order=order), points, 0.1)
    assert_as_on_cpu(lambda p: lw.quantize(p, 0.1).pick(3), points)
    for options in ({}, {"reduce": "first"}, {"min_points": 3}):
        assert_as_on_cpu(partial(lw.downsample, **options), points, 0.3)
    points[17, 0] = 60_000
    with pytest.raises(ValueError, match=r"points\[\d+\] .* does not fit int32"):
        lw.quantize(points, 1e-5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_canvas_and_gather(dtype):
    voxels = PILLARS.with_ids([scan(100_000), scan(3000)])
    features = torch.randn(len(voxels.coors), 20, device="cuda").to(dtype)
    paint = partial(lwt.bev_canvas, batch_size=3, grid_size=PILLARS.grid_size)
    assert_as_on_cpu(with_gradient(paint), features, voxels.coors)
    assert_as_on_cpu(with_gradient(paint), features, voxels.coors.float())
    assert_as_on_cpu(lw.gather_to_points, features, voxels.voxel_ids, -1)
    with pytest.raises(ValueError, match=r"coors\[0\] holds 0.5, expected a whole number"):
        paint(features, voxels.coors + 0.5)


def test_an_integer_sum_that_does_not_fit_is_refused():
    values = torch.ones(300, dtype=torch.uint8, device="cuda")
    with pytest.raises(ValueError, match="the sum of segment 1 is outside of 0 to 255"):
        lw.segment_reduce(values, values.long(), 2)
    assert lw.segment_reduce(values[:255], values[:255].long(), 2).tolist() == [0, 255]


@pytest.mark.parametrize(
    "call",
    [
        "lw.segment_reduce(values, ids[:, 0], 3)",
        "lw.gather_to_points(values, ids[:, 0])",
        "lw.bev_canvas(values, ids, batch_size=1, grid_size=(2, 2))",
    ],
)
def test_an_index_out_of_range_fails_an_assertion(call):
    program = f"""
import torch, lanewise as lw
values, ids = torch.ones(3, 1, device="cuda"), torch.full((3, 3), 3, device="cuda")
{call}
torch.cuda.synchronize()
"""
    # A failed assertion leaves the GPU unusable for its process.
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode != 0
    assert "lanewise:0: a kernel" in run.stdout + run.stderr


def frame(voxelizer, clouds):
    """Return the steps of an inference loop on fixed buffers, and those buffers."""
    new = clouds[0].new_ones
    rows = len(clouds) * voxelizer.max_voxels
    pillars = new((rows, voxelizer.max_points, 11), dtype=torch.float16)
    coors, count = new((rows, 4), dtype=torch.int32), new(1, dtype=torch.int32)
    canvas = new((len(clouds), 11, 512, 512), dtype=torch.float16)

    def run():
        voxelizer.into(clouds, pillars=pillars, coors=coors, count=count)
        shape = {"batch_size": len(clouds), "grid_size": voxelizer.grid_size}
        lw.bev_canvas(pillars[:, 0], coors, **shape, skip_unused=True, out=canvas)

    return run, (pillars, coors, count, canvas)


@pytest.mark.parametrize("strategy", ["auto", "hash"])
def test_a_graph_replays_into_and_the_canvas_on_new_points(strategy):
    voxelizer = lw.Voxelizer.preset("nuscenes-pillars", strategy=strategy)
    clouds = [scan(250_000), scan(100_000)]
    run, buffers = frame(voxelizer, clouds)
    run()  # This loads the kernels.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    for used in (250_000, 300, 0):  # NaN pads a frame with fewer points.
        for cloud in clouds:
            cloud.copy_(scan(len(cloud)))[used:] = torch.nan
        graph.replay()
        run_on_cpu, wanted = frame(voxelizer, on_cpu(clouds))
        run_on_cpu()
        for pair in zip(buffers, wanted, strict=True):
            assert_same(*pair)


def test_calls_of_fixed_shapes_do_not_wait():
    points = scan(10_000)
    run, _ = frame(PILLARS, [points])

    def calls():
        run()
        ids = PILLARS.voxel_ids(points)
        lw.gather_to_points(lw.segment_reduce(points, ids, 30_000, "max"), ids)

    calls()  # Loading a kernel, and PyTorch's first allocations, may wait.
    torch.cuda.synchronize()
    torch.cuda._sleep(1_000_000_000)
    calls()
    assert not torch.cuda.current_stream().query(), "a call waited for the GPU"


def test_results_whose_shape_depends_on_the_data_refuse_a_graph():
    points = scan(1000)
    expected = PILLARS(points)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        coors = PILLARS.dynamic(points)
        for call in (PILLARS, partial(lw.scatter_reduce, coors=coors), lambda p: lw.quantize(p, 1)):
            with pytest.raises(RuntimeError, match="cannot be captured"):
                call(points)
    assert torch.equal(PILLARS(points).voxels, expected.voxels)


def test_the_stand_ins_stay_on_the_gpu():
    points, grid = torch.rand(500, 4, device="cuda"), ([0.25] * 3, [0, 0, 0, 1, 1, 1])
    generator = spconv.PointToVoxel(*grid, 4, 50, 9, points.device)
    assert_as_on_cpu(partial(generator.generate_voxel_with_id, empty_mean=True), points)
    assert_as_on_cpu(with_gradient(mmcv.voxelization), points, *grid)
    assert_as_on_cpu(mmcv.voxelization, points, *grid, -1)
    coors = mmcv.voxelization(points, *grid, -1)
    for average in (False, True):
        assert_as_on_cpu(with_gradient(mmcv.DynamicScatter(*grid, average)), points, coors)
    for scatter in (torch_scatter.scatter_mean, torch_scatter.scatter_max):
        assert_as_on_cpu(with_gradient(scatter), points, coors[:, 0].long(), 0)


@pytest.mark.parametrize("own_stream", [False, True])
def test_point2voxel_gpu(own_stream):
    points = scan(50_000).cpu().numpy()
    settings = [0.1, 0.1, 0.1], [-80, -80, -2, 80, 80, 6], 5, 5000, 5
    wanted = spconv.Point2VoxelCPU3d(*settings).point_to_voxel(points)
    uploaded = spconv.tensorview.from_numpy(points).cuda()
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    results = spconv.Point2VoxelGPU3d(*settings).point_to_voxel_hash(
        uploaded, stream_int=stream.cuda_stream * own_stream
    )
    stream.synchronize()
    for seen, expected in zip(results, wanted, strict=True):
        assert torch.from_dlpack(seen).is_cuda
        np.testing.assert_array_equal(seen.cpu().numpy(), expected)
