"""Under PyTorch's tracers, a call is either recorded or refused, and never frozen."""

import inspect
import io

import numpy as np
import pytest
from voxel_reference import SMALL

import lanewise as lw
from lanewise.compat import spconv

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit._trace.TracerWarning"
)
OLD = torch.__version__ < "2.5"

SIZE, RANGE = SMALL["voxel_size"], SMALL["point_range"]
VOXELIZER = lw.Voxelizer(**SMALL)
DOUBLE = lw.fuse(lambda x: x + x)
COORS = np.array([[0, 1, 2], [0, 0, 0], [0, 1, 2], [0, 2, 3]], np.int32)
ONES = np.ones((4, 4), np.float32)


def points(seed):
    return torch.rand(4, 4, generator=torch.Generator().manual_seed(seed)) * 3 - 2


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def jit_trace(function, x):
    return torch.jit._trace.trace(Model(function), x, check_trace=False)


def export_to_onnx(function, x):
    onnx = pytest.importorskip("onnx")
    file = io.BytesIO()
    old = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    torch.onnx.export(Model(function), (x,), file, **old)
    return onnx.load_from_string(file.getvalue())


def fx(**options):
    return lambda function, x: make_fx(lambda x: function(x), **options)(x)


RECORDERS = {
    "real": fx(),
    "fake": fx(tracing_mode="fake"),
    "symbolic": fx(tracing_mode="symbolic"),
    "pre_dispatch": fx(pre_dispatch=True),
    "jit": jit_trace,
}
TRACERS = RECORDERS | {"onnx": export_to_onnx}

PLAIN = {
    "swap": lw.swap_last2_axes,
    "swap into": lambda x: lw.swap_last2_axes(ONES, out=x),
    "compare": lambda x: lw.compare(ONES, x),
    "addcdiv": lambda x: lw.foreach_addcdiv([ONES, x], [ONES] * 2, [ONES] * 2, 1),
    "addcdiv's scalar": lambda x: lw.foreach_addcdiv([ONES], [ONES], [ONES], x[0, 0]),
    "select": lambda x: lw.select(x > 0, x, x),
    "fused": DOUBLE,
    "fused lists": lambda x: DOUBLE.foreach([x, x]),
    "voxelize": VOXELIZER,
    "batch": lambda x: VOXELIZER.mean([x, x]),
    "dynamic": VOXELIZER.dynamic,
    "statistics": VOXELIZER.statistics,
    "scatter": lambda x: lw.scatter_reduce(x, COORS),
    "gather": lambda x: lw.gather_to_points(x, np.array([1, -1])),
    "canvas": lambda x: lw.bev_canvas(x, COORS, batch_size=1, grid_size=(4, 3)),
    "Point2VoxelCPU3d": spconv.Point2VoxelCPU3d(SIZE, RANGE, 4, 9, 3).point_to_voxel,
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_every_plain_call_is_refused(tracer):
    remedy = "symbolic" if tracer == "onnx" else "lanewise.torch"
    for name, call in PLAIN.items():
        x = points(0)
        with pytest.raises(RuntimeError, match=f"cannot record this call.*{remedy}"):
            TRACERS[tracer](call, x)
        assert torch.equal(x, points(0)), name
        call(x)  # The refusal leaves nothing behind.


@pytest.mark.parametrize("tracer", ["real", "jit"])
def test_a_captured_tensor_is_refused_too(tracer):
    weight = points(1)  # A graph sees later changes to it, which a frozen result would not.
    with pytest.raises(RuntimeError, match="cannot record this call"):
        TRACERS[tracer](lambda x: x + lw.swap_last2_axes(weight), points(0))


@pytest.mark.parametrize("tracer", ["real", "jit"])
def test_calls_on_arrays_are_left_alone(tracer):
    traced = RECORDERS[tracer](lambda x: x * float(DOUBLE(ONES)[0, 0]), points(0))
    assert torch.equal(traced(points(1)), points(1) * 2)


def operators(x):
    import lanewise.torch as lwt
    from lanewise.compat import mmcv

    coors = (x[:, :3] > 0).int() * torch.arange(3).clamp(max=1)
    return (
        lwt.swap_last2_axes(x),
        lwt.compare(x, x.T),
        lwt.compare(x, 0.1, mode="bit"),
        *lwt.foreach_addcdiv([x], [x], [x + 3], 0.5),
        *lwt.voxelize(x, **SMALL),
        *lwt.scatter_reduce(x, coors),
        lwt.gather_to_points(x, coors[:, 1] - 1),
        lwt.bev_canvas(x, coors, batch_size=1, grid_size=(2, 2)),
        *mmcv.voxelization(x, SIZE, RANGE, 3, 2),
        *mmcv.voxelization(x.double(), SIZE, RANGE, 3, 2),
        mmcv.voxelization(x, SIZE, RANGE, -1),
        *spconv.PointToVoxel(SIZE, RANGE, 4, 9, 3).generate_voxel_with_id(x, empty_mean=True),
        *lwt.Voxelizer(**SMALL).mean([x, x * 2]),
        *lwt.Voxelizer(**SMALL, max_voxels=3, static_shapes=True).pillars(x, legacy=True),
        *mmcv.dynamic_scatter(x, coors, "mean"),
    )


@pytest.mark.parametrize("tracer", RECORDERS)
def test_the_registered_operators_are_recorded(tracer):
    if OLD and tracer in ("fake", "symbolic"):
        with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.5 or later"):
            RECORDERS[tracer](operators, points(0))
        return
    expected = operators(points(1))
    torch.testing.assert_close(RECORDERS[tracer](operators, points(0))(points(1)), expected)


# Before 2.5, make_fx expects an operator whose name ends in _ to return its first argument.
@pytest.mark.parametrize("tracer", ["jit"] if OLD else RECORDERS)
def test_an_update_in_place_is_recorded(tracer):
    import lanewise.torch as lwt

    def update(x):
        updated = x + 0
        lwt.foreach_addcdiv_([updated], [x], [x + 3], 0.5)
        return updated

    torch.testing.assert_close(RECORDERS[tracer](update, points(0))(points(1)), update(points(1)))


def test_jit_trace_does_not_fix_a_count_that_comes_from_its_inputs():
    import lanewise.torch as lwt

    coors, grid = torch.from_numpy(COORS), torch.tensor([4, 3])
    for function in [
        lambda x: lwt.bev_canvas(x, coors, batch_size=x.shape[0], grid_size=(4, 3)),
        lambda x: lwt.bev_canvas(x, coors, batch_size=1, grid_size=(x.long().max() + 9, 3)),
        lambda x: lwt.voxelize(x, **SMALL, max_voxels=x.shape[0]),
    ]:
        with pytest.raises(RuntimeError, match="depends on the inputs"):
            jit_trace(function, points(0))

    def constant(x):
        return lwt.bev_canvas(x, coors, batch_size=grid[1] - 2, grid_size=grid)

    assert torch.equal(jit_trace(constant, points(0))(points(1)), constant(points(1)))


def test_symbolic_trace_is_told_to_wrap_the_call():
    with pytest.raises(TypeError, match=r"x is of type Proxy.*torch\.fx\.wrap"):
        torch.fx.symbolic_trace(lambda x: lw.swap_last2_axes(x))


def test_the_onnx_exporter_names_a_registered_operator_that_it_lacks():
    import lanewise.torch as lwt

    with pytest.raises(RuntimeError, match="lanewise::swap_last2_axes"):
        export_to_onnx(lwt.swap_last2_axes, points(0))


@pytest.mark.skipif(OLD, reason="this PyTorch has no complete torch.library.custom_op")
def test_a_plain_call_is_recorded_as_a_custom_operator():
    @torch.library.custom_op("test_tracing::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return DOUBLE(x)

    double.register_fake(torch.empty_like)
    for tracer in RECORDERS.values():
        assert torch.equal(tracer(double, points(0))(points(1)), points(1) * 2)


class Swap(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return lw.swap_last2_axes(x)


class ExportableSwap(Swap):
    @staticmethod
    def symbolic(graph, x):
        return graph.op("Transpose", x, perm_i=[1, 0])


def test_an_autograd_function_is_allowed_only_where_it_is_recorded_whole():
    assert torch.equal(jit_trace(Swap.apply, points(0))(points(1)), points(1).T)
    model = export_to_onnx(ExportableSwap.apply, points(0))
    assert [node.op_type for node in model.graph.node] == ["Transpose"]
    for tracer, function in [
        (export_to_onnx, Swap.apply),
        (fx(), ExportableSwap.apply),
        (jit_trace, lambda x: lw.swap_last2_axes(Swap.apply(x))),
    ]:
        with pytest.raises(RuntimeError, match="cannot record this call"):
            tracer(function, points(0))


def test_modes_that_record_nothing_are_harmless():
    from torch.utils.flop_counter import FlopCounterMode

    x = points(0)
    for mode in (FlopCounterMode(display=False), torch.device("cpu")):
        with mode:
            assert torch.equal(lw.swap_last2_axes(x), x.T)


@pytest.mark.filterwarnings("ignore:.*Dynamo does not know:UserWarning")
def test_torch_compile_runs_a_plain_call_between_graphs():
    compiled = torch.compile(lambda x: lw.swap_last2_axes(x + 1) * 2, backend="aot_eager")
    for seed in (0, 1):
        assert torch.equal(compiled(points(seed)), (points(seed).T + 1) * 2)
