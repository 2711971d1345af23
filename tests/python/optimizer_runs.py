"""Helpers that step optimizers and compare them. Without PyTorch, importing this skips a test."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
optim = pytest.importorskip("lanewise.torch.optim")

SHAPES = [(7, 5), (), (0, 3), (33,), (2, 3, 4, 5)]


def random(shapes=SHAPES, dtype=torch.float32, seed=0):
    rng = np.random.default_rng(seed)
    values = [torch.tensor(rng.standard_normal((2, *shape))) for shape in shapes]
    return [(x[0] + 1j * x[1] if dtype.is_complex else x[0].clone()).to(dtype) for x in values]


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def set_grads(optimizer, seed, scale=1):
    for i, param in enumerate(params_of(optimizer)):
        param.grad = random([param.shape], param.dtype, (seed, i))[0] * scale


def run(optimizer, seeds=range(5)):
    for seed in seeds:
        set_grads(optimizer, seed)
        optimizer.step()
    return optimizer


def contents(optimizer):
    return params_of(optimizer), optimizer.state_dict()["state"]


def assert_close(ours, theirs):
    torch.testing.assert_close(contents(ours), contents(theirs), rtol=1e-5, atol=1e-6)


def assert_same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)
