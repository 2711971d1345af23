"""Saving, copying and resuming the optimizers of lanewise.torch.optim."""

import copy
import io
import pickle

import pytest
from optimizer_runs import (
    assert_close,
    assert_same,
    contents,
    optim,
    params_of,
    random,
    run,
    torch,
)

pytestmark = pytest.mark.usefixtures("one_pytorch_thread")


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


class Training:
    """A small network that learns a wave."""

    def __init__(self, module, checkpoint=None):
        torch.manual_seed(0)
        self.x = torch.rand(128, 2) * 4 - 2
        self.y = torch.sin(self.x[:, :1] * 2) * self.x[:, 1:]
        layers = torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
        model = torch.nn.Sequential(*layers)
        optimizer = module.AdamW(model.parameters(), lr=0.03)
        self.parts = model, optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 200)
        for part, state in zip(self.parts, checkpoint or (), strict=False):
            part.load_state_dict(state)

    def losses(self, steps):
        model, optimizer, schedule = self.parts

        def closure():
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(self.x), self.y)
            loss.backward()
            return loss.item()

        return [(optimizer.step(closure), schedule.step())[0] for _ in range(steps)]

    def checkpoint(self):
        return through_a_file([part.state_dict() for part in self.parts])


@pytest.mark.parametrize(("first", "second"), [(optim, torch.optim), (torch.optim, optim)])
def test_a_model_trains_to_pytorchs_loss_and_resumes_in_the_other_optimizer(first, second):
    expected = Training(torch.optim).losses(200)
    assert expected[-1] < expected[0] / 10
    training = Training(first)
    losses = training.losses(80)
    resumed = Training(second, training.checkpoint())
    assert losses + training.losses(120) == pytest.approx(expected, rel=1e-4)
    assert losses + resumed.losses(120) == pytest.approx(expected, rel=1e-4)


def reloaded(optimizer):
    fresh = optim.AdamW(copy.deepcopy(params_of(optimizer)), max_grad_norm=1, master_weights=True)
    fresh.load_state_dict(optimizer.state_dict())
    return fresh


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "duplicate",
    [reloaded, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))],
    ids=["state_dict", "deepcopy", "pickle"],
)
def test_a_copy_continues_with_the_same_bits(duplicate):
    params = [*random(dtype=torch.bfloat16), *random()]
    optimizer = run(optim.AdamW(params, 0.1, amsgrad=True, max_grad_norm=1, master_weights=True))
    twin = duplicate(optimizer)
    assert_same(contents(run(twin)), contents(run(optimizer)))


@pytest.mark.filterwarnings("ignore:Optimizer.load_state_dict currently casts")
def test_16_bit_states_pass_to_pytorch_and_back():
    params = random(dtype=torch.bfloat16)
    ours = optim.AdamW(params, lr=0.05, master_weights=True)
    theirs = torch.optim.AdamW(params)
    theirs.load_state_dict(through_a_file(run(ours, range(2)).state_dict()))
    ours.load_state_dict(through_a_file(run(theirs, range(2, 4)).state_dict()))
    expected = run(torch.optim.AdamW(random(), lr=0.05))
    found = [param.float() for param in params_of(run(ours, [4]))]
    torch.testing.assert_close(found, params_of(expected), rtol=0.02, atol=0.01)


def test_an_old_checkpoint_and_the_callers_hooks():
    theirs = run(torch.optim.AdamW(random(), lr=0.1))
    saved = through_a_file(theirs.state_dict())
    for state in saved["state"].values():
        state["step"] = int(state["step"])
    keys = ("lr", "betas", "eps", "weight_decay", "params")
    saved["param_groups"] = [{key: saved["param_groups"][0][key] for key in keys}]
    ours = optim.AdamW(copy.deepcopy(params_of(theirs)))
    ours.register_load_state_dict_pre_hook(lambda _, wrapped: wrapped["optimizer"])
    ours.load_state_dict({"optimizer": saved})
    assert_close(run(ours), run(theirs))


def test_a_state_that_does_not_fit_is_refused_whole():
    optimizer = run(optim.AdamW(random([(3,), (4,)])))
    before = copy.deepcopy(contents(optimizer))
    for other, message in [
        (torch.optim.AdamW(random([(3,), (1,)])), r"exp_avg of parameter 1 has shape \[1\]"),
        (torch.optim.RMSprop(random([(3,), (4,)])), "parameter 0 has no exp_avg"),
        (torch.optim.AdamW(random([(3,)])), "doesn't match the size"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(run(other).state_dict())
    assert_same(contents(optimizer), before)
