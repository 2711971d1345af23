"""lanewise.torch.optim.AdamW against PyTorch's optimizers, eager and compiled."""

from collections.abc import Iterator
from functools import partial

from bench.bandwidth import bandwidth_loops
from bench.data import as_torch, random_array, torch
from bench.harness import Call, Contest, Group, Target
from bench.suites.foreach import transformer

MAX_NORM = 1.0


def parameters(shapes: list, dtype: str = "float32") -> list:
    params = [as_torch(random_array(shape, dtype, 1)) for shape in shapes]
    for param in params:
        param.grad = as_torch(random_array(param.shape, dtype, 2))
    return params


def our_step(params: list, **options: object) -> Call:
    from lanewise.torch.optim import AdamW

    return AdamW(params, **options).step


def agree(ours, theirs, shapes: list, dtype: str) -> bool:
    """Whether three steps of each route give the same values, on the last few of the shapes."""
    results = []
    for route in (ours, theirs):
        results.append(parameters(shapes[-4:], dtype))
        step = route(results[-1])
        for _ in range(3):
            step()
    ulp = torch.finfo(results[0][0].dtype).eps
    return all(torch.allclose(x, y, rtol=ulp, atol=1e-6) for x, y in zip(*results, strict=True))


def torch_step(params: list, **options: object) -> Call:
    return torch.optim.AdamW(params, **options).step


def float32_contest(shapes: list, with_limit: bool) -> Contest:
    params = parameters(shapes)
    ours = our_step(params)
    check = partial(agree, our_step, partial(torch_step, fused=True), shapes, "float32")
    contest = Contest(ours, check, {"torch fused=True": torch_step(params, fused=True)})
    if with_limit:
        ours()
        states = [ours.__self__.state[param] for param in params]
        written = [params, *([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq"))]
        arrays = [[x.numpy() for x in xs] for xs in (*written, [param.grad for param in params])]
        contest.bandwidth = bandwidth_loops(arrays, arrays[:3])
    return contest


def eager_mixed_step(params: list, fold_clipping: bool) -> Call:
    """Copies the gradients to float32 master weights, clips, steps, and copies the weights back."""
    masters = [param.float() for param in params]
    for master in masters:
        master.grad = torch.empty_like(master)
    grads, wide_grads = [param.grad for param in params], [master.grad for master in masters]
    optimizer = torch.optim.AdamW(masters, fused=True)

    def step() -> None:
        torch._foreach_copy_(wide_grads, grads)
        if fold_clipping:  # The fused kernel divides by the scale that GradScaler would set.
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(wide_grads)))
            optimizer.grad_scale = ((norm + 1e-6) / MAX_NORM).clamp(min=1)
        else:
            norm = torch.nn.utils.clip_grad_norm_(masters, MAX_NORM, foreach=True)
        if norm.isfinite():
            optimizer.step()
            torch._foreach_copy_(params, masters)

    return step


def compiled_mixed_step(params: list) -> Call:
    """The same step as two compiled passes: one for the norm, and one for everything else."""
    lr, beta1, beta2, eps, weight_decay = 1e-3, 0.9, 0.999, 1e-8, 1e-2
    grads, masters = [param.grad for param in params], [param.float() for param in params]
    means, squares = ([torch.zeros_like(master) for master in masters] for _ in range(2))
    count = torch.zeros(())

    @torch.compile(fullgraph=True, dynamic=False)
    def global_norm(grads):
        return torch.stack([grad.float().square().sum() for grad in grads]).sum().sqrt()

    @torch.compile(fullgraph=True, dynamic=False)
    def update(rows, clip, step_size, root_correction):
        for param, grad, master, mean, square in rows:
            g = grad.float() * clip
            mean.lerp_(g, 1 - beta1)
            square.mul_(beta2).addcmul_(g, g, value=1 - beta2)
            denominator = square.sqrt() * root_correction + eps
            master.mul_(1 - lr * weight_decay).sub_(mean * step_size / denominator)
            param.copy_(master)

    rows = list(zip(params, grads, masters, means, squares, strict=True))

    def step() -> None:
        norm = global_norm(grads)
        if norm.isfinite():
            count.add_(1)
            clip = (MAX_NORM / (norm + 1e-6)).clamp(max=1)
            update(rows, clip, lr / (1 - beta1**count), (1 - beta2**count).rsqrt())

    return step


EAGER_ROUTES = {
    "torch clip_grad_norm_, fused=True": partial(eager_mixed_step, fold_clipping=False),
    "torch fused=True with grad_scale": partial(eager_mixed_step, fold_clipping=True),
}


def mixed_contest(shapes: list, routes: dict) -> Contest:
    ours = partial(our_step, max_grad_norm=MAX_NORM, master_weights=True)
    params = parameters(shapes, "bfloat16")
    check = partial(agree, ours, next(iter(EAGER_ROUTES.values())), shapes, "bfloat16")
    return Contest(ours(params), check, {name: route(params) for name, route in routes.items()})


def groups() -> Iterator[Group]:
    if torch is None:
        return
    # GPT-2's blocks, without its token embedding.
    models = {f"{n}-layer transformer": transformer(layers=n)[1:] for n in (1, 6)}

    cases = {name: partial(float32_contest, shapes, True) for name, shapes in models.items()}
    yield Group("AdamW, float32", cases, Target(worst=0.9), Target(worst=1))
    cases = {"1000 x 1024": partial(float32_contest, [(1024,)] * 1000, False)}
    yield Group("AdamW, small float32 tensors", cases, against_peer=Target(worst=3))

    title = "AdamW, bfloat16 with master weights and clipping"
    cases = {name: partial(mixed_contest, shapes, EAGER_ROUTES) for name, shapes in models.items()}
    yield Group(f"{title}, against eager PyTorch", cases, against_peer=Target(worst=1.7))
    compiled = {"torch.compile": compiled_mixed_step}
    cases = {name: partial(mixed_contest, shapes, compiled) for name, shapes in models.items()}
    yield Group(
        f"{title}, against torch.compile", cases, against_peer=Target(worst=1), in_smoke_run=False
    )
