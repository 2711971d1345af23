"""Saving, copying and resuming the optimizers of lanewise.torch.optim."""

import copy
import io
import math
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
    set_grads,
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


OPTIONS = [{}, {"max_grad_norm": 0.5}, {"master_weights": True}]


def mixed(**options):
    groups = [{"params": random([(5,)], torch.bfloat16)}, {"params": random([(3,)])}]
    return optim.AdamW(groups, 0.01, eps=0.1, amsgrad=True, **options)


def like(optimizer, module=optim, **options):
    groups = [{"params": copy.deepcopy(group["params"])} for group in optimizer.param_groups]
    return module.AdamW(groups, **options)


def attributes(optimizer):
    return optimizer.max_grad_norm, optimizer.master_weights, optimizer.skipped_steps


def reloaded(optimizer, **options):
    fresh = like(optimizer, **options)
    fresh.load_state_dict(through_a_file(optimizer.state_dict()))
    return fresh


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_copy_continues_with_the_same_options_and_bits(options, steps):
    optimizer = run(mixed(**options), range(steps))
    if options:
        set_grads(optimizer, 0, scale=math.inf)
        optimizer.step()
    twins = [copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer)), reloaded(optimizer)]
    twins.append(reloaded(optimizer, max_grad_norm=9, master_weights=True))
    run(optimizer)
    for twin in twins:
        assert attributes(twin) == attributes(optimizer)
        assert_same(contents(run(twin)), contents(optimizer))
        assert twin.param_groups[1].keys() == optimizer.param_groups[1].keys()


@pytest.mark.filterwarnings("ignore:Optimizer.load_state_dict currently casts")
def test_the_options_pass_through_pytorchs_optimizer():
    ours = run(mixed(max_grad_norm=torch.tensor(0.5), master_weights=True))
    theirs = like(ours, torch.optim)
    theirs.load_state_dict(through_a_file(ours.state_dict()))
    back = like(ours)
    back.load_state_dict(through_a_file(run(theirs).state_dict()))
    assert attributes(back) == (0.5, True, 0)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_checkpoint_without_options_keeps_the_constructors_and_its_master_copies(options):
    optimizer = run(mixed(**options))
    saved = {
        "state": optimizer.state_dict()["state"],
        "param_groups": [group | {"params": [i]} for i, group in enumerate(optimizer.param_groups)],
    }
    resumed = like(optimizer, max_grad_norm=optimizer.max_grad_norm)
    resumed.load_state_dict(saved)
    assert_same(contents(run(resumed)), contents(run(optimizer)))
    resumed = like(optimizer, max_grad_norm=9, master_weights=True)
    resumed.load_state_dict(saved)
    assert attributes(resumed) == (9, True, 0)


def test_a_pickle_without_a_count_of_skipped_steps():
    state = run(mixed(master_weights=True)).__getstate__()
    del state["skipped_steps"]
    optimizer = optim.AdamW.__new__(optim.AdamW)
    optimizer.__setstate__(state)
    assert attributes(run(optimizer)) == (None, True, 0)


def test_the_callers_hook_may_wrap_a_checkpoint():
    optimizer, resumed = mixed(max_grad_norm=2), mixed()
    optimizer.register_state_dict_post_hook(lambda _, saved: {"wrapped": saved})
    resumed.load_state_dict(optimizer.state_dict()["wrapped"])
    assert resumed.max_grad_norm == 2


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
        (optim.AdamW(random([(3,), (2,)]), max_grad_norm=1), r"has shape \[2\]"),
        (torch.optim.RMSprop(random([(3,), (4,)])), "parameter 0 has no exp_avg"),
        (torch.optim.AdamW(random([(3,)])), "doesn't match the size"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(run(other).state_dict())
    assert_same(contents(optimizer), before)
    assert optimizer.max_grad_norm is None
