"""lanewise.torch.Voxelizer and the voxel stand-ins: results, gradients, compilation and export."""

import io
import pickle

import numpy as np
import pytest
from voxel_reference import SMALL, assert_all_same, assert_same

import lanewise as lw
from lanewise.compat import spconv

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")
mmcv = pytest.importorskip("lanewise.compat.mmcv")

needs_the_compiler = pytest.mark.skipif(
    torch.__version__ < "2.5", reason="the operators compile from PyTorch 2.5 on"
)

# A cloud of 40 points loses some to the range, some to max_points and some to max_voxels.
SIZE, RANGE = [1.0, 1.0, 2.0], [0.0, 0.0, 0.0, 3.0, 2.0, 2.0]
SETTINGS = {"voxel_size": SIZE, "point_range": RANGE, "max_points": 4, "max_voxels": 5}
LAYOUTS = [
    {},
    {"legacy": True, "with_distance": True},
    {"legacy": True, "with_distance": True, "with_z_offset": False},
    {"with_distance": True, "with_z_offset": False},
]


def cloud(count=40, dtype=torch.float64):
    unit = torch.rand(count, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(count))
    return (unit * torch.tensor([3.5, 2, 2, 1])).to(dtype).requires_grad_()


def reference(points, legacy=False, with_distance=False, with_z_offset=True):
    """Return voxels, means and pillar features from PyTorch's own differentiable operators."""
    members = {}
    for point in points:
        cell = tuple((point[:3].detach() / torch.tensor(SIZE)).floor().tolist())
        if cell[0] < 3 and (cell in members or len(members) < 5):
            members.setdefault(cell, []).append(point)
    voxels, means, pillars = [], [], []
    for cell, rows in members.items():
        rows, axes = torch.stack(rows[:4]), 3 if with_z_offset else 2
        offsets = (rows[:, :3] - (torch.tensor(cell) + 0.5) * torch.tensor(SIZE))[:, :axes]
        raw = torch.cat([offsets, rows[:, axes:]], 1) if legacy else rows
        parts = [raw, rows[:, :3] - rows[:, :3].mean(0), offsets]
        parts += [raw[:, :3].norm(dim=1, keepdim=True)] * with_distance
        padding = (0, 0, 0, 4 - len(rows))
        voxels.append(torch.nn.functional.pad(rows, padding))
        means.append(rows.mean(0))
        pillars.append(torch.nn.functional.pad(torch.cat(parts, 1), padding))
    return [torch.stack(parts) for parts in (voxels, means, pillars)]


def gradient(result, inputs):
    weights = torch.arange(result.numel(), dtype=torch.float64).sin().reshape(result.shape)
    return torch.autograd.grad(result, inputs, weights.to(result.dtype), retain_graph=True)


def test_the_cloud_loses_points_in_every_way_and_leaves_padding():
    voxelizer = lwt.Voxelizer(**SETTINGS)
    lost = voxelizer.statistics(cloud())
    assert min(lost.out_of_range, lost.lost_to_max_points, lost.lost_to_max_voxels) > 0
    assert voxelizer(cloud(17)).num_points.min() < 4


@pytest.mark.parametrize("batched", [False, True])
def test_results_are_those_of_the_plain_voxelizer(batched):
    points = [cloud().detach(), cloud(0).detach(), cloud(17).detach()]
    points = points if batched else points[0]
    ours, plain = (kind(**SETTINGS, order="sorted") for kind in (lwt.Voxelizer, lw.Voxelizer))
    for method in ("__call__", "with_ids", "mean", "pillars"):
        assert_all_same(getattr(ours, method)(points), getattr(plain, method)(points))
    assert_all_same(ours.pillars(points, **LAYOUTS[2]), plain.pillars(points, **LAYOUTS[2]))
    assert_same(ours.dynamic(points), plain.dynamic(points))
    assert_same(ours.voxel_ids(points), plain.voxel_ids(points))
    assert ours.grid_size == plain.grid_size


def test_static_shapes_pad_the_results():
    voxelizer, clouds = lwt.Voxelizer(**SETTINGS, static_shapes=True), [cloud(3), cloud()]
    for method in ("with_ids", "mean", "pillars"):
        padded = getattr(voxelizer, method)(clouds)
        exact = getattr(lwt.Voxelizer(**SETTINGS), method)(clouds)
        used = len(exact.coors)
        assert 5 < used < 10
        for part, wanted, fill in zip(padded, exact, (0, -1, 0), strict=False):
            assert len(part) == 10
            assert torch.equal(part[:used], wanted)
            assert (part[used:] == fill).all()
        torch.testing.assert_close(gradient(padded[0], clouds), gradient(exact[0], clouds))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_gradients_are_those_of_a_reference_in_pytorch(layout):
    voxelizer, clouds = lwt.Voxelizer(**SETTINGS), [cloud(), cloud(17)]
    ours = voxelizer(clouds), voxelizer.mean(clouds), voxelizer.pillars(clouds, **layout)
    for result, *parts in zip(ours, *[reference(c, **layout) for c in clouds], strict=True):
        torch.testing.assert_close(result[0], torch.cat(parts))
        torch.testing.assert_close(gradient(result[0], clouds), gradient(torch.cat(parts), clouds))


SORTED = lwt.Voxelizer(**SETTINGS, order="sorted")
DIFFERENTIABLE = {
    "voxelize": lambda x: lwt.voxelize(x, **SETTINGS, order="sorted").voxels,
    "mmcv": lambda x: mmcv.voxelization(x, SIZE, RANGE, 4, 5)[0],
    "with_ids": lambda x: SORTED.with_ids(x).voxels,
    "means": lambda x: SORTED.mean(x).features,
    "pillars": lambda x: SORTED.pillars(x, with_distance=True).features,
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's own, on loading forward mode.
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(name):
    function = DIFFERENTIABLE[name]
    assert torch.autograd.gradcheck(function, cloud(), fast_mode=True)
    assert torch.autograd.gradgradcheck(function, cloud(), fast_mode=True)
    with pytest.raises(NotImplementedError, match="no forward-mode gradient"):
        torch.func.jvp(function, (cloud().detach(),), (cloud().detach(),))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropped_points_get_zero(name, dtype):
    nan, inf = float("nan"), float("inf")
    for rows in ([], [[9, 0, 0, 1], [nan, 0, 0, 1], [0, inf, 0, 1]]):
        for kept in ([], [[0, 0, 0, 1]]):  # At the origin, the distance has no derivative.
            points = torch.tensor(rows + kept, dtype=dtype).reshape(-1, 4).requires_grad_()
            DIFFERENTIABLE[name](points).sum().backward()
            assert not points.grad[: len(rows)].any()
            assert (points.grad[len(rows) :] >= 1).all()


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_the_points_are_grouped_once_and_only_a_gradient_needs_their_places(name, monkeypatch):
    calls, original = [], lw.Voxelizer._products

    def spy(self, op, points, *names, **options):
        calls.append(names)
        return original(self, op, points, *names, **options)

    monkeypatch.setattr(lw.Voxelizer, "_products", spy)
    function, leaf = DIFFERENTIABLE[name], cloud()
    function(leaf.detach())
    with torch.no_grad():
        function(leaf)
    wanted = gradient(function(leaf), leaf)
    assert ["places" in names for names in calls] == [False, False, True]
    points = leaf.clone()
    result = function(points)
    points.zero_()  # The backward pass does not read them.
    torch.testing.assert_close(gradient(result, leaf), wanted)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_graph_that_was_recorded_without_a_gradient_has_one(name):
    from torch.fx.experimental.proxy_tensor import make_fx

    function, points = DIFFERENTIABLE[name], cloud()
    graph = make_fx(function)(cloud().detach())
    assert "places" not in graph.code
    assert ("lanewise.voxelize" in graph.code) == (name == "voxelize")
    torch.testing.assert_close(gradient(graph(points), points), gradient(function(points), points))


def test_it_is_a_value_like_the_plain_voxelizer():
    voxelizer = lwt.Voxelizer.preset("kitti-pillars", static_shapes=True)
    copy = pickle.loads(pickle.dumps(voxelizer))
    assert (copy, hash(copy), copy.static_shapes) == (voxelizer, hash(voxelizer), True)
    assert voxelizer != lwt.Voxelizer.preset("kitti-pillars")
    assert lw.Voxelizer.preset("kitti-pillars") != voxelizer


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="static_shapes needs max_voxels"):
        lwt.Voxelizer(**SMALL, static_shapes=True)
    for static in (False, True):
        voxelizer = lwt.Voxelizer(**SETTINGS, static_shapes=static)
        with pytest.raises(TypeError, match="of type ndarray, expected a PyTorch tensor"):
            voxelizer.mean(np.ones((3, 4), np.float32))
        for points in (torch.ones(3), torch.ones(3, 2), []):
            with pytest.raises(ValueError, match="points"):
                voxelizer.mean(points)


@needs_the_compiler
@pytest.mark.parametrize(
    ("names", "static"),
    [
        ("voxels means pillars coors num_points voxel_ids places", False),
        ("means coors num_points places", True),
        ("cells", True),
    ],
)
def test_the_fake_results_are_like_the_real_ones(names, static):
    options = "sorted", "auto", True, static, False, True, False
    arguments = [cloud(), cloud(17)], names, SIZE, RANGE, 4, 5, *options
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(torch.ops.lanewise.voxel_products.default, arguments, test_utils=checks)


class Everything(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.voxelizer = lwt.Voxelizer(**SETTINGS)
        self.hard = mmcv.Voxelization(SIZE, RANGE, 4, (5, 6))
        self.dynamic = mmcv.Voxelization(SIZE, RANGE, -1)
        self.scatter = mmcv.DynamicScatter(SIZE, RANGE, average_points=True)
        self.generator = spconv.PointToVoxel(SIZE, RANGE, 4, 5, 4)

    def forward(self, points):
        *padded, ids = self.generator.generate_voxel_with_id(points, empty_mean=True)
        means = self.voxelizer.mean(points).features
        return (
            self.voxelizer.dynamic([points, points]),
            *self.voxelizer.pillars([points, points * 2], legacy=True, with_distance=True),
            *self.hard(points),
            *self.scatter(points, self.dynamic(points)),
            *padded,
            spconv.gather_features_by_pc_voxel_id(means, ids),
        )


def results_and_gradient(model, points):
    results = model(points)
    loss = sum(result.square().sum() for result in results if result.requires_grad)
    return results, torch.autograd.grad(loss, points)


@needs_the_compiler
@pytest.mark.parametrize(("dtype", "dynamic"), [(torch.float32, None), (torch.float64, True)])
def test_everything_stays_in_one_compiled_graph(dtype, dynamic):
    torch._dynamo.reset()
    model = Everything()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=dynamic)
        for points in (cloud(40, dtype), cloud(40, dtype) * 0.2, cloud(40, dtype) + 9):
            expected = results_and_gradient(model, points)
            torch.testing.assert_close(results_and_gradient(compiled, points), expected)


@needs_the_compiler
@pytest.mark.parametrize("strict", [False, True])
def test_everything_is_exported(strict):
    model, shapes = Everything(), [{0: torch.export.Dim("points")}]
    program = torch.export.export(model, (cloud().detach(),), dynamic_shapes=shapes, strict=strict)
    for points in (cloud(17).detach(), cloud(90).detach() + 9):
        torch.testing.assert_close(program.module()(points), model(points))


@needs_the_compiler
def test_an_exported_point_to_voxel_is_saved_and_loaded(tmp_path):
    class Counts(torch.nn.Module):
        generator = spconv.PointToVoxel(SIZE, RANGE, 4, 5, 4)

        def forward(self, points):
            return self.generator(points)[2]

    path = str(tmp_path / "counts.pt2")
    torch.export.save(torch.export.export(Counts(), (torch.zeros(3, 4),)), path)
    loaded = torch.export.load(path)
    assert "lanewise._stand_in_voxel_products" in str(loaded.graph)
    assert loaded.module()(torch.ones(3, 4)).tolist() == [3]


class FrontEnd(torch.nn.Module):
    """The part of PointPillars before its convolutions."""

    def __init__(self, static_shapes):
        super().__init__()
        torch.manual_seed(0)
        self.voxelizer = lwt.Voxelizer(**SETTINGS, static_shapes=static_shapes)
        self.linear = torch.nn.Linear(10, 3)

    def forward(self, first, second):
        pillars, coors, _ = self.voxelizer.pillars([first, second])
        features = self.linear(pillars).relu().amax(1)
        grid = self.voxelizer.grid_size
        return lwt.bev_canvas(features, coors, batch_size=2, grid_size=grid, skip_unused=True)


@needs_the_compiler
def test_a_front_end_exports_with_no_data_dependent_size():
    first, second = (cloud(count, torch.float32).detach() for count in (40, 17))

    def sizes(program):
        values = [node.meta.get("val") for node in program.graph.nodes]
        return [size for x in values if isinstance(x, torch.Tensor) for size in x.shape]

    program, file = torch.export.export(FrontEnd(True), (first, second)), io.BytesIO()
    assert {type(size) for size in sizes(program)} == {int}
    assert torch.SymInt in map(type, sizes(torch.export.export(FrontEnd(False), (first, second))))
    torch.export.save(program, file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    first, second = first * 0.4, second.clone()
    second[2:] = float("nan")  # This is how a short cloud is padded.
    torch.testing.assert_close(loaded(first, second), FrontEnd(False)(first, second[:2]))


@pytest.mark.parametrize("kind", [lw.Voxelizer, lwt.Voxelizer])
def test_a_setting_that_needs_a_derivative_is_refused(kind):
    def edge(size):
        return kind(voxel_size=size, point_range=(0, 0, 0, 4, 4, 4), max_points=1).voxel_size[0]

    def inner(size):
        return torch.func.grad(lambda w: w * edge(size))(torch.tensor(1.0))

    size = torch.ones(3, requires_grad=True)
    for call in (
        lambda: edge(size),
        lambda: edge((size[0], 1, 1)),
        lambda: torch.func.grad(inner)(size.detach()),
        lambda: torch.func.jvp(inner, (size.detach(),), (size.detach(),)),
    ):
        with pytest.raises(RuntimeError, match="voxel_size needs a derivative"):
            call()
    assert inner(size.detach()) == 1
