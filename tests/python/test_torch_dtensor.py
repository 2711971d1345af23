"""DTensors in two real processes. This file is also the program that starts them."""

import datetime
import os
import subprocess
import sys

import pytest

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
optim = pytest.importorskip("lanewise.torch.optim")


@pytest.mark.skipif(torch.__version__ < "2.5", reason="DTensor is public from PyTorch 2.5")
def test_two_processes(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True, timeout=400)


def scaled(grad, factor):
    """PyTorch 2.5 multiplies a partial DTensor wrongly, so its local part is scaled instead."""
    if isinstance(grad, dtensor.DTensor) and grad.placements[0].is_partial():
        local = grad.to_local() * factor
        return dtensor.DTensor.from_local(local, grad.device_mesh, grad.placements)
    return grad * factor


def train(optimizer, grads):
    for factor in (1, -0.5, 2):
        for param, grad in zip(optimizer.param_groups[0]["params"], grads, strict=True):
            param.grad = scaled(grad, factor)
        optimizer.step()
    return optimizer


def check_optimizer(mesh, folder):
    torch.manual_seed(0)
    # The shards are uneven, and one process holds nothing of the third parameter.
    shapes = [(5, 3), (4, 7), (1, 6), (9,)]
    placements = [dtensor.Shard(0), dtensor.Shard(1), dtensor.Shard(0), dtensor.Replicate()]
    whole, whole_grads = ([torch.randn(shape) for shape in shapes] for _ in range(2))

    def spread(tensors):
        pairs = zip(tensors, placements, strict=True)
        return [dtensor.distribute_tensor(x.clone(), mesh, [way]) for x, way in pairs]

    def assert_gathers_to(params, expected):
        torch.testing.assert_close([x.full_tensor() for x in params], expected, rtol=0, atol=0)

    params, grads = [torch.nn.Parameter(x) for x in spread(whole)], spread(whole_grads)
    # Tensor parallelism leaves a part of a replicated parameter's gradient in each process.
    grads[3] = dtensor.DTensor.from_local(whole_grads[3] / 2, mesh, [dtensor.Partial()])
    sharded = train(optim.AdamW(params, lr=0.1), grads)
    single = train(optim.AdamW(whole, lr=0.1), whole_grads)
    assert_gathers_to(params, whole)
    assert params[0]._version >= 3

    checkpoint.save(sharded.state_dict(), checkpoint_id=f"{folder}/checkpoint")
    resumed = train(optim.AdamW(params, lr=0.0), spread([torch.zeros(s) for s in shapes]))
    state = resumed.state_dict()
    checkpoint.load(state, checkpoint_id=f"{folder}/checkpoint")
    resumed.load_state_dict(state)
    train(resumed, grads)
    train(single, whole_grads)
    assert_gathers_to(params, whole)

    for options in ({"max_grad_norm": 1}, {"master_weights": True}):
        with pytest.raises(RuntimeError, match="holds only a shard of a DTensor"):
            optim.AdamW(params, **options).step()
    assert_gathers_to(params, whole)

    replicated = train(optim.AdamW(params[3:], max_grad_norm=0.1), grads[3:])
    single = train(optim.AdamW(whole[3:], max_grad_norm=0.1), whole_grads[3:])
    assert replicated.grad_norm == single.grad_norm
    assert_gathers_to(params, whole)


def check_the_advice_for_a_dtensor(mesh):
    x = dtensor.distribute_tensor(torch.arange(1.0, 6), mesh, [dtensor.Shard(0)])
    with pytest.raises(TypeError, match=r"x1\[0\] is a DTensor.*to_local\(\)"):
        lw.foreach_addcdiv([x], [x], [x], 2)
    local = [x.to_local()]
    lw.foreach_addcdiv(local, local, local, 2, out=local)
    assert x.full_tensor().tolist() == [3, 4, 5, 6, 7]


def run_rank(rank, folder):
    store, patience = f"file://{folder}/store", datetime.timedelta(seconds=150)
    torch.distributed.init_process_group("gloo", store, patience, world_size=2, rank=rank)
    mesh = dtensor.init_device_mesh("cpu", (2,))
    check_optimizer(mesh, folder)
    check_the_advice_for_a_dtensor(mesh)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    # Imports take most of the time, so they are done once, before the fork. The first optimizer
    # imports PyTorch's compiler.
    import torch.distributed.checkpoint as checkpoint
    import torch.distributed.tensor as dtensor

    optim.AdamW([torch.empty(0)])
    torch.multiprocessing.start_processes(run_rank, (sys.argv[1],), 2, start_method="fork")
