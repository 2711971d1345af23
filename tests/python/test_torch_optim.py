"""lanewise.torch.optim against PyTorch's optimizers, and against a NumPy model of its bits."""

import copy
import itertools
import math
import sys

import numpy as np
import pytest
from optimizer_runs import (
    assert_close,
    assert_same,
    contents,
    optim,
    params_of,
    random,
    run,
    set_grads,
    torch,
)

pytestmark = pytest.mark.usefixtures("one_pytorch_thread")

HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64], ids=str)
@pytest.mark.parametrize("name", ["Adam", "AdamW"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lr": 0.1, "betas": (0.0, 0.5), "eps": 0.1, "weight_decay": 0.3},
        {"lr": torch.tensor(0.05), "weight_decay": 0.3, "maximize": True},
        {"lr": 0.1, "betas": (0.8, 0.3), "amsgrad": True},
    ],
    ids=["defaults", "numbers", "maximize", "amsgrad"],
)
def test_steps_follow_pytorchs(name, dtype, options):
    pair = [getattr(m, name)(random(dtype=dtype), **options) for m in (optim, torch.optim)]
    assert_close(*map(run, pair))
    assert pair[0].state_dict()["param_groups"] == pair[1].state_dict()["param_groups"]
    assert pair[0].grad_norm is None


@pytest.mark.skipif(torch.__version__ < "2.6", reason="this PyTorch lacks these arguments")
def test_decoupled_adam_with_tensors_as_betas():
    betas = torch.tensor(0.75), torch.tensor(0.5)
    ours = optim.Adam(random(), 0.1, betas, weight_decay=0.3, decoupled_weight_decay=True)
    assert_close(run(ours), run(torch.optim.AdamW(random(), 0.1, (0.75, 0.5), weight_decay=0.3)))


def model_norm(grads):
    """The documented order: 16 running sums in each block of 2048 elements, then sums in order."""
    blocks = [g[i : i + 2048].astype(np.float64) for g in grads for i in range(0, g.size, 2048)]
    lanes = [np.pad(b * b, (0, -b.size % 16)).reshape(-1, 16).cumsum(0)[-1] for b in blocks]
    return math.sqrt(np.cumsum([sums.cumsum()[-1] for sums in lanes])[-1])


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64], ids=str)
def test_the_bits_are_those_of_the_documented_formula(isa, threads, tiny_caches, dtype):
    wide, f = (torch.float64, np.float64) if dtype == torch.float64 else (torch.float32, np.float32)
    params = random([(size,) for size in (*range(35), 2048, 4097, 50_001)], dtype)
    lr, beta1, beta2, eps, decay = 0.01, 0.9, 0.999, 1e-8, 0.1
    optimizer = optim.AdamW(params, lr, weight_decay=decay, max_grad_norm=3, master_weights=True)
    p = torch.cat(params).to(wide).numpy()
    m = v = np.zeros_like(p)
    for step in (1, 2, 3):
        run(optimizer, [step])
        grads = [param.grad.to(wide).numpy() for param in params]
        assert optimizer.grad_norm == model_norm(grads)
        g = np.concatenate(grads) * f(3 / (optimizer.grad_norm + 1e-6))
        m = m * f(beta1) + g * f(1 - beta1)
        v = v * f(beta2) + g * f(1 - beta2) * g
        denominator = np.sqrt(v) * f(1 / math.sqrt(1 - math.prod([beta2] * step))) + f(eps)
        p = p * f(1 - lr * decay) - m * f(lr / (1 - math.prod([beta1] * step))) / denominator
    assert_same(torch.cat(params), torch.from_numpy(p).to(dtype))
    for name, expected in {"exp_avg": m, "exp_avg_sq": v, "master": p}.items():
        if name != "master" or dtype in HALVES:
            found = torch.cat([optimizer.state[param][name] for param in params])
            assert_same(found, torch.from_numpy(expected))


def test_the_bias_corrections_of_a_long_run():
    pair = [run(module.AdamW(random(), lr=0.1)) for module in (optim, torch.optim)]
    for count in (777, 1_000_000):
        for optimizer in pair:
            for state in optimizer.state.values():
                state["step"].fill_(count)
        assert_close(*map(run, pair))


def test_groups_schedulers_and_missing_gradients():
    def train(module):
        a, b, c, d, frozen = random([(9,)] * 5)
        groups = [{"params": [a, frozen, b.double()]}, {"params": c, "eps": 0.5, "amsgrad": True}]
        optimizer = module.AdamW(groups, weight_decay=0.2)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.3], total_steps=9)
        for step in range(8):
            if step == 6:
                optimizer.add_param_group({"params": d, "maximize": True})
            set_grads(optimizer, step)
            frozen.grad = None
            a.grad = a.grad if step % 3 else None
            optimizer.step()
            if step < 6:
                schedule.step()
        return optimizer

    assert_close(train(optim), train(torch.optim))


def test_a_schedule_that_is_rounded_to_below_zero():
    def train(module):
        optimizer = module.AdamW(random())
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, end_factor=0, total_iters=5)
        for step in range(7):
            run(optimizer, [step])
            schedule.step()
        assert optimizer.param_groups[0]["lr"] < 0
        return optimizer

    assert_close(train(optim), train(torch.optim))


@pytest.mark.parametrize("name", ["lr", "weight_decay"])
def test_a_negative_setting_of_a_group_acts_as_in_pytorch(name):
    pair = [module.AdamW([{"params": random(), name: -0.1}]) for module in (optim, torch.optim)]
    assert_close(*map(run, pair))


LAYOUTS = {
    "contiguous": lambda x: x.clone(),
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
    "with gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
}


@pytest.mark.parametrize("grad_layout", LAYOUTS)
@pytest.mark.parametrize("param_layout", LAYOUTS)
def test_strides_do_not_change_the_update(tiny_caches, param_layout, grad_layout):
    results = []
    for layouts in (("contiguous", "contiguous"), (param_layout, grad_layout)):
        param, grad = random([(6, 5, 11, 13)] * 2, torch.bfloat16)
        param = LAYOUTS[layouts[0]](param)
        optimizer = optim.AdamW([param], lr=0.1, amsgrad=True, master_weights=True)
        for factor in (1, -0.5):
            param.grad = LAYOUTS[layouts[1]](grad * factor)
            optimizer.step()
        assert optimizer.grad_norm == pytest.approx(param.grad.double().norm().item(), rel=1e-13)
        results.append(contents(optimizer))
    assert_same(*results)


@pytest.mark.parametrize("max_norm", [0.5, 1e9])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_mixed_precision_follows_the_usual_recipe(dtype, max_norm):
    params = [*random(dtype=dtype), *random([(4,)])]
    masters = [param.float().clone() for param in params]
    options = {"lr": 0.01, "eps": 0.1}  # A large eps makes the step depend on the clipping.
    groups = [{"params": params[:2]}, {"params": params[2:]}]
    ours = optim.AdamW(groups, **options, max_grad_norm=max_norm, master_weights=True)
    theirs = torch.optim.AdamW(masters, **options)
    for seed in range(5):
        run(ours, [seed])
        for master, param in zip(masters, params, strict=True):
            master.grad = param.grad.float().clone()
        norm = torch.nn.utils.clip_grad_norm_(masters, max_norm)
        assert ours.grad_norm == pytest.approx(norm.item())
        theirs.step()
    kept = [ours.state[param].get("master", param) for param in params]
    torch.testing.assert_close(kept, masters, rtol=1e-5, atol=1e-6)
    assert_same(params, [x.to(param.dtype) for x, param in zip(kept, params, strict=True)])


@pytest.mark.parametrize(("master_weights", "expected"), [(False, 1), (True, 0.8984375)])
def test_only_master_weights_add_up_small_updates(master_weights, expected):
    param = torch.ones(3, dtype=torch.bfloat16)
    param.grad = torch.ones_like(param)
    optimizer = optim.Adam([param], master_weights=master_weights)
    for _ in range(100):
        optimizer.step()
    assert param.tolist() == [expected] * 3


def test_a_change_to_a_parameter_overrides_its_master_copy():
    optimizer = run(optim.Adam(random([(40,)], torch.bfloat16), master_weights=True))
    [(param, state)] = optimizer.state.items()
    before = state["master"].clone()
    param[:20] = 7
    optimizer.param_groups[0]["lr"] = 0
    optimizer.step()
    assert_same(state["master"], torch.cat([torch.full((20,), 7.0), before[20:]]))


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_the_norm_neither_overflows_nor_underflows(size):
    param = torch.zeros(10_000)
    param.grad = torch.full_like(param, size)
    optimizer = optim.AdamW([param], max_grad_norm=1)
    optimizer.step()
    assert optimizer.grad_norm == pytest.approx(100 * size, rel=1e-7, abs=0)
    assert param.isfinite().all()


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
@pytest.mark.parametrize("option", [{"max_grad_norm": 1}, {"master_weights": True}], ids=str)
def test_a_non_finite_gradient_changes_nothing(option, value, steps):
    params = [*random(), *random(dtype=torch.float16)]
    optimizer = run(optim.AdamW(params, **option), range(steps))
    set_grads(optimizer, 9)
    params[-1].grad[-1, -1, -1, -1] = value
    before = copy.deepcopy(contents(optimizer))
    optimizer.step()
    assert_same(contents(optimizer), before)
    assert not math.isfinite(optimizer.grad_norm)
    assert (optimizer.skipped_steps, run(optimizer).skipped_steps) == (1, 1)


@pytest.mark.skipif(torch.__version__ < "2.3", reason="this GradScaler needs a GPU")
@pytest.mark.parametrize(
    ("dtype", "unscale"), [(torch.float32, False), (torch.float32, True), (torch.float16, False)]
)
@pytest.mark.parametrize("options", [{}, {"max_grad_norm": 0.5, "master_weights": True}], ids=str)
def test_grad_scaler(dtype, unscale, options):
    scaled, plain = (optim.AdamW(random(dtype=dtype), 0.1, eps=0.1, **options) for _ in range(2))
    scaler = torch.amp.GradScaler("cpu", init_scale=64.0)
    for seed in range(4):
        set_grads(scaled, seed, scale=scaler.scale(torch.tensor(1.0)).item())
        if seed == 1:
            params_of(scaled)[0].grad[0, 0] = math.inf
        if unscale:
            scaler.unscale_(scaled)
        scaler.step(scaled)
        scaler.update()
    assert scaler.get_scale() == 32
    assert_same(contents(scaled), contents(run(plain, [0, 2, 3])))
    assert scaled.grad_norm == plain.grad_norm
    assert (scaled.skipped_steps, plain.skipped_steps) == (1, 0)


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32], ids=str)
def test_a_trainer_may_unscale_and_clip_all_but_float16_gradients(dtype):
    """Lightning refuses to clip, even without a scaler, if it finds this attribute true."""
    optimizer = optim.AdamW(random(dtype=dtype), master_weights=True)
    assert optimizer._step_supports_amp_scaling == (dtype == torch.float16)


def interrupted(call, moment):
    """Raise KeyboardInterrupt as the call enters or leaves its nth function, if it has so many."""
    events = itertools.count()

    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    try:
        with torch.enable_grad():  # This restores the mode, wherever the interrupt falls.
            sys.setprofile(interrupt)
            call()
            sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    return False


@pytest.mark.parametrize("steps", [0, 1])
def test_an_interrupt_leaves_a_whole_step_or_none(steps):
    optimizer = run(optim.AdamW(random([(3,)], torch.bfloat16), 0.1), range(steps))
    # These add to the state in a later step.
    optimizer.add_param_group({"params": random([(2,)])})
    optimizer.master_weights = optimizer.param_groups[0]["amsgrad"] = True
    set_grads(optimizer, 7)
    expected = run(copy.deepcopy(optimizer), [7])
    outcomes = set()
    for moment in itertools.count():
        twin = copy.deepcopy(optimizer)
        weight = params_of(twin)[1]
        version = weight._version
        if not interrupted(twin.step, moment):
            break
        moved = not torch.equal(weight, params_of(optimizer)[1])
        outcomes.add(moved)
        assert_same(contents(twin if moved else run(twin, [7])), contents(expected))
        assert weight._version > version
    assert outcomes == {False, True}


def test_autograd_notices_a_step():
    weight = torch.ones(3, requires_grad=True)
    loss = weight.square().sum()
    run(optim.AdamW([weight]), [0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_compiled_function_may_call_step():
    ours = optim.AdamW(random())
    set_grads(ours, 0)
    torch.compile(lambda: ours.step(), backend="eager")()
    assert_close(ours, run(torch.optim.AdamW(random()), [0]))


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        ({}, {"lr": -1}, "Invalid learning rate"),
        ({}, {"max_grad_norm": 0}, "max_grad_norm is 0"),
        ({}, {"capturable": True}, "runs on the CPU"),
        ({}, {"differentiable": True}, "differentiable=True needs torch.optim"),
        ({"max_grad_norm": 1}, {}, "max_grad_norm applies to all parameters"),
    ],
)
def test_bad_arguments(group, options, message):
    with pytest.raises(ValueError, match=message):
        optim.AdamW([{"params": random(), **group}], **options)


@pytest.mark.parametrize(
    ("second", "settings", "error", "message"),
    [
        (lambda x: x.clone(), {"lr": math.nan}, ValueError, r"lr of param\[1\] is nan"),
        (lambda x: x.clone(), {"betas": (0.9, 1)}, ValueError, r"beta2 of param\[1\] is 1"),
        (lambda x: x[1:], {}, ValueError, r"param\[1\] overlaps param\[0\]"),
        (lambda x: x.long(), {}, TypeError, r"param\[1\] has dtype int64"),
        (lambda x: x.to("meta"), {}, TypeError, r"param\[1\] is not a dense tensor"),
    ],
)
def test_an_error_in_a_later_group_changes_nothing(second, settings, error, message):
    first = torch.ones(4)
    optimizer = optim.AdamW([{"params": first}, {"params": second(first), **settings}])
    for param in params_of(optimizer):
        param.grad = torch.ones_like(param)
    with pytest.raises(error, match=f"^adam_step: {message}"):
        optimizer.step()
    assert (first.tolist(), optimizer.state) == ([1] * 4, {})


@pytest.mark.parametrize("dual", range(3), ids=["param", "grad", "lr"])
def test_a_tangent_is_refused(dual):
    with torch.autograd.forward_ad.dual_level():
        values = [torch.tensor(1.0) for _ in range(3)]
        values[dual] = torch.autograd.forward_ad.make_dual(values[dual], torch.tensor(1.0))
        param, param.grad, lr = values
        optimizer = optim.AdamW([param], lr)
        with pytest.raises(NotImplementedError, match=r"^adam_step: "):
            optimizer.step()
    assert (param.item(), optimizer.state) == (1, {})


def test_a_sparse_gradient_is_refused():
    embedding = torch.nn.Embedding(4, 2, sparse=True)
    embedding(torch.tensor([1])).sum().backward()
    with pytest.raises(TypeError, match=r"grad\[0\] is not a dense tensor"):
        optim.Adam(embedding.parameters()).step()
