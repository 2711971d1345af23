"""A derivative is right or refused, however it is asked for.

Each way of differentiating runs on a call of ours and on the same function in PyTorch's own
operators.
"""

import re

import numpy as np
import pytest

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")
mmcv = pytest.importorskip("lanewise.compat.mmcv")
scatter = pytest.importorskip("lanewise.compat.torch_scatter")
forward_ad, func = torch.autograd.forward_ad, torch.func

pytestmark = [
    pytest.mark.usefixtures("one_pytorch_thread"),
    pytest.mark.filterwarnings("ignore:.*(torch.jit.script|performance drop):"),
]

GRID = {"voxel_size": (2, 2, 2), "point_range": (0, 0, 0, 4, 2, 2), "max_points": 2}
# The rows 0 and 2 of X share a voxel, an id and a cell. Row 2 has the larger values.
X = torch.tensor([[0.5, 0.6, 0.7], [2.5, 1.1, 0.3], [1.2, 1.4, 1.6]], dtype=torch.float64)
IDS = torch.tensor([0, 1, 0])
COORS = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 0, 0]])
C = X.flip(0) + 1
ONE = C.new_ones(())
TIMES = lw.fuse(lambda x, y: x * y)


def sums(x):
    return torch.stack([x[0] + x[2], x[1]])


def means(x):
    return torch.stack([(x[0] + x[2]) / 2, x[1]])


def largest(x):
    return torch.stack([x[2], x[1]])


def voxels(x):
    return torch.stack([x[0], x[2], x[1], x[1] * 0]).reshape(2, 2, 3)


def pillars(x):
    mean, centre = means(x), x.new_tensor([[1, 1, 1], [3, 1, 1]])
    rows = [
        torch.cat([x[i], x[i] - mean[v], x[i] - centre[v]]) for i, v in [(0, 0), (2, 0), (1, 1)]
    ]
    return torch.stack([*rows, rows[0] * 0]).reshape(2, 2, 9)


def written(call):
    """Return a function that lets the call write to a tensor that has a derivative."""

    def function(x):
        out = x * 2
        call(out)
        return out

    return function


OPERATORS = {
    "permute": (lambda x: lwt.permute(x, (1, 0)), lambda x: x.T),
    "swap": (lwt.swap_last2_axes, lambda x: x.T),
    "addcdiv": (lambda x: lwt.foreach_addcdiv([x], [C], [x], 2)[0], lambda x: x + C / x * 2),
    "scalars": (
        lambda x: lwt.foreach_addcdiv([C], [X], [C], [x[0, 0]])[0],
        lambda x: C + X / C * x[0, 0],
    ),
    "segment sum": (lambda x: lwt.segment_reduce(x, IDS, 2), sums),
    "segment max": (lambda x: lwt.segment_reduce(x, IDS, 2, "max"), largest),
    "saved graph": (lambda x: torch.ops.lanewise.segment_reduce(x, IDS, 2, "mean"), means),
    "scatter_reduce": (lambda x: lwt.scatter_reduce(x, COORS, "mean").features, means),
    "gather": (lambda x: lwt.gather_to_points(x, IDS), lambda x: x[IDS]),
    "canvas": (
        lambda x: lwt.bev_canvas(x, COORS, batch_size=1, grid_size=(2, 1))[0, :, 0].T,
        largest,
    ),
    "voxelize": (lambda x: lwt.voxelize(x, **GRID).voxels, voxels),
    "means": (lambda x, voxelizer=lwt.Voxelizer(**GRID): voxelizer.mean([x]).features, means),  # noqa: B008
    "pillars": (lambda x, voxelizer=lwt.Voxelizer(**GRID): voxelizer.pillars(x)[0], pillars),  # noqa: B008
    "mmcv voxels": (lambda x: mmcv.voxelization(x, *list(GRID.values()), 5)[0], voxels),
    "mmcv scatter": (lambda x: mmcv.dynamic_scatter(x, COORS)[0], largest),
    "scatter_sum": (lambda x: scatter.scatter_sum(x, IDS, 0), sums),
    "scatter max": (lambda x: scatter.scatter(x, IDS, 0, reduce="max"), largest),
    "scatter_max": (lambda x: scatter.scatter_max(x, IDS, 0)[0], largest),
    "by sample": (lambda x: scatter.scatter_mean(x, IDS[:, None].repeat(1, 3), 0), means),
}
PLAIN = {
    "swap": (lw.swap_last2_axes, lambda x: x.T),
    "list": (lambda x: lw.foreach_addcdiv([C, C], [C, x], [C, C], 1)[1], lambda x: C + x / C),
    "mixed list": (
        lambda x: lw.foreach_addcdiv(*[[np.ones(1), x]] * 3, 1)[1],
        lambda x: x + 1,
    ),
    "scalar": (lambda x: lw.foreach_addcdiv([C], [C], [C], x[0, 0])[0], lambda x: C + x[0, 0]),
    "scalars": (lambda x: lw.foreach_addcdiv([C], [C], [C], [x[0, 0]])[0], lambda x: C + x[0, 0]),
    "fused": (lambda x: TIMES(C, x), lambda x: C * x),
    "fused, shared": (lambda x: TIMES.foreach([C], x[0, 0])[0], lambda x: C * x[0, 0]),
    "select": (lambda x: lw.select(C > 2, x, C), lambda x: x.where(C > 2, C)),
    "segment": (lambda x: lw.segment_reduce(x, IDS, 2), sums),
    "scatter_reduce": (lambda x: lw.scatter_reduce(x, COORS).features, largest),
    "gather": (lambda x: lw.gather_to_points(x, IDS), lambda x: x[IDS]),
    "voxelize": (lambda x: lw.voxelize(x, **GRID).voxels, voxels),
    "downsample": (lambda x: lw.downsample(x, 2.0), means),
    "out": (written(lambda out: lw.swap_last2_axes(C, out=out)), lambda x: C.T + 0 * x),
    "fused out": (written(lambda out: TIMES(C, C, out=out)), lambda x: C * C + 0 * x),
    "list out": (
        written(lambda out: lw.foreach_addcdiv(*[[C, C]] * 3, 1, out=[C.clone(), out])),
        lambda x: C + 1 + 0 * x,
    ),
    "in place": (
        written(lambda out: lwt.foreach_addcdiv_([out], [C], [out.clone()], 1)),
        lambda x: x * 2 + C / (x * 2),
    ),
}
# These have derivatives of every kind, because our call gives only masks or indices.
EXACT = {
    "compare": (lambda x: x * lwt.compare(x, C - 1), lambda x: x * (x < C - 1)),
    "voxel ids": (
        lambda x, voxelizer=lwt.Voxelizer(**GRID): x[voxelizer.voxel_ids(x)],  # noqa: B008
        lambda x: x[IDS],
    ),
    "constant": (
        lambda x: x * lwt.swap_last2_axes(C) * lw.swap_last2_axes(C),
        lambda x: x * C.T**2,
    ),
    "fill": (
        lambda x: lwt.gather_to_points(C, IDS - 1, x[0, 0]),
        lambda x: torch.stack([x[0, 0].expand(3), C[0], x[0, 0].expand(3)]),
    ),
}


def jvp(f):
    return lambda x: func.jvp(f, (x,), (torch.ones_like(x) * 0.5,))[1]


def dual(f):
    def tangent(x):
        with forward_ad.dual_level():
            x = forward_ad.make_dual(x, C)
            return forward_ad.unpack_dual(f(x) + x.sum()).tangent

    return tangent


def backward(f):
    def gradient(x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        return torch.autograd.grad(f(x).sin().sum() + x.sin().sum(), x, create_graph=True)[0]

    return gradient


def grad(f):
    return func.grad(lambda x: f(x).sin().sum())


def vmap(f):
    return lambda x: func.vmap(f)(torch.stack([x, x + 0.01]))


def on_a_weight(inner):
    """Differentiate by a weight, so that only an outer level knows the argument's derivative."""
    return lambda f: lambda x: inner(lambda w: (f(x) * w).sin())(ONE)


def tangent_in_the_backward_pass(f):
    def tangent(x):
        x = x.clone().requires_grad_()
        return dual(lambda w: torch.autograd.grad((f(x) * w.sum()).sin().sum(), x)[0])(C.clone())

    return tangent


def vectorized(f):
    return lambda x: torch.autograd.functional.jacobian(f, x, vectorize=True)


OUTER = {"jvp": jvp, "grad": grad, "vmap": vmap, "dual": dual, "backward": backward}
INNER = {
    "nothing": lambda f: f,
    "jvp": jvp,
    "grad": grad,
    "vmap": vmap,
    "backward": backward,
    "jvp by a weight": on_a_weight(jvp),
    "grad by a weight": on_a_weight(grad),
}
WAYS = {
    f"{outer} of {inner}": lambda f, outer=outer, inner=inner: OUTER[outer](INNER[inner](f))
    for outer in OUTER
    for inner in INNER
} | {
    "jacfwd": func.jacfwd,
    "jacrev": func.jacrev,
    "hessian": lambda f: func.hessian(lambda x: f(x).sin().sum()),
    "vectorized": vectorized,
    "dual without grad mode": lambda f: torch.no_grad()(dual(f)),
    "tangent in the backward pass": tangent_in_the_backward_pass,
}
# PyTorch itself cannot do these.
for _way in ("dual of jvp", "dual of jvp by a weight"):
    del WAYS[_way]
for _outer in ("jvp", "grad", "vmap"):
    del WAYS[f"{_outer} of backward"]

REFUSAL = (
    "no forward-mode gradient|torch.func cannot differentiate|requires grad|not a dense tensor"
    "|Batching rule not implemented"
)


def outcomes(ours, theirs, ways=WAYS):
    """Check that each way is right or refused, and return those that are right."""
    right = set()
    for name, way in ways.items():
        try:
            result = way(ours)(X.clone())
        except (RuntimeError, TypeError) as error:
            assert re.search(REFUSAL, str(error)), f"{name}: {error}"
            continue
        torch.testing.assert_close(result, way(theirs)(X.clone()), msg=f"{name} is wrong")
        right.add(name)
    return right


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_and_stand_ins(name):
    assert outcomes(*OPERATORS[name]) >= {"backward of nothing", "backward of backward"}


@pytest.mark.parametrize("name", PLAIN)
def test_plain_calls(name):
    ours, theirs = PLAIN[name]
    torch.testing.assert_close(ours(X.clone()), theirs(X))
    outcomes(ours, theirs)


@pytest.mark.parametrize("name", EXACT)
def test_nothing_is_refused_where_no_derivative_would_be_lost(name):
    assert all("vmap" in way for way in WAYS.keys() - outcomes(*EXACT[name]))


def test_a_tensor_that_a_formula_captures():
    def captured(x):
        weight = x[0, 0]
        return lw.fuse(lambda c: c * weight)(C)

    for way in (dual, backward, jvp):
        with pytest.raises((RuntimeError, TypeError)):
            way(captured)(X.clone())


def test_a_plain_mask_takes_a_dual_tensor():
    torch.testing.assert_close(dual(lambda x: x * lw.compare(x, 1))(X), C * (X < 1) + C.sum())


def test_a_dispatch_mode_in_forward_mode_refuses_no_constant():
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False), forward_ad.dual_level():
        assert torch.equal(lwt.swap_last2_axes(C), C.T)


def test_a_function_with_its_own_formulas_may_make_a_plain_call():
    class Swap(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: lw.swap_last2_axes(x))
        jvp = staticmethod(lambda ctx, tangent: lw.swap_last2_axes(tangent))

    torch.testing.assert_close(dual(Swap.apply)(X), C.T + C.sum())


@pytest.mark.skipif(torch.__version__ < "2.5", reason="the operators compile from PyTorch 2.5 on")
@pytest.mark.filterwarnings("ignore:.*Dynamo does not know:UserWarning")
@pytest.mark.parametrize("calls", [OPERATORS["segment sum"], PLAIN["swap"]], ids=["ours", "plain"])
def test_under_the_compiler(calls):
    def compiled(f):
        torch.compiler.reset()
        return torch.compile(f, backend="aot_eager")

    ways = {"dual of compiled": lambda f: dual(compiled(f) if f is calls[0] else f)}
    for name in ("jvp of nothing", "dual of nothing", "grad of nothing", "jvp of jvp by a weight"):
        ways[name] = lambda f, name=name: (
            compiled(WAYS[name](f)) if f is calls[0] else WAYS[name](f)
        )
    outcomes(*calls, ways)
