"""AdamW and Lion as formulas. Each step updates all parameters in one pass over memory.

Run it to train a small model with each: python examples/optimizers.py
"""

from collections import defaultdict

import torch

import lanewise as lw


@lw.fuse
def adamw(param, grad, mean, square, step, lr, beta1, beta2, eps, weight_decay):
    # 0.999 is 1 in bfloat16, so 16-bit models are updated in float32. For float32 casts are free.
    p, g = lw.cast(param, "float32"), lw.cast(grad, "float32")
    mean = mean + (g - mean) * (1 - beta1)
    square = square * beta2 + g * g * (1 - beta2)
    # Terms of numbers alone, such as beta2**step, are computed once a call.
    scale = lw.sqrt(square) * (1 - beta2**step) ** -0.5 + eps
    p = p * (1 - lr * weight_decay) - mean / scale * (lr / (1 - beta1**step))
    return lw.cast(p, param.dtype), mean, square


@lw.fuse
def lion(param, grad, mean, lr, beta1, beta2, weight_decay):
    p, g = lw.cast(param, "float32"), lw.cast(grad, "float32")
    direction = mean * beta1 + g * (1 - beta1)
    update = lw.select(direction > 0, lr, lw.select(direction < 0, -lr, 0.0))
    p = p * (1 - lr * weight_decay) - update
    return lw.cast(p, param.dtype), mean * beta2 + g * (1 - beta2)


class FusedOptimizer(torch.optim.Optimizer):
    """Keeps the moments, and hands `update` the parameters that can share a pass."""

    moments = ()

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            batches = defaultdict(list)
            for param in group["params"]:
                if param.grad is None:
                    continue
                state = self.state[param]
                if not state:
                    state["step"] = 0
                    for name in self.moments:
                        state[name] = torch.zeros_like(param, dtype=torch.float32)
                state["step"] += 1
                row = (param, param.grad, *(state[name] for name in self.moments))
                batches[param.dtype, state["step"]].append(row)
            for (_, step), rows in batches.items():
                self.update(group, step, *zip(*rows, strict=True))
        return loss

    def load_state_dict(self, state_dict):
        # PyTorch casts the state to each parameter's dtype, but the moments must stay float32.
        super().load_state_dict(state_dict)
        for group, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            for param, key in zip(group["params"], saved["params"], strict=True):
                for name in self.moments if key in state_dict["state"] else ():
                    moment = state_dict["state"][key][name]
                    self.state[param][name] = moment.to(param.device, torch.float32, copy=True)


class AdamW(FusedOptimizer):
    moments = ("mean", "square")

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=1e-2):
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    def update(self, group, step, params, grads, means, squares):
        settings = (group["lr"], *group["betas"], group["eps"], group["weight_decay"])
        adamw.foreach(params, grads, means, squares, step, *settings, out=(params, means, squares))


class Lion(FusedOptimizer):
    moments = ("mean",)

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def update(self, group, step, params, grads, means):
        settings = (group["lr"], *group["betas"], group["weight_decay"])
        lion.foreach(params, grads, means, *settings, out=(params, means))


def train(optimizer_type, lr, steps=200):
    """Fits a small network to a wave, with a falling learning rate. Returns it and the losses."""
    torch.manual_seed(0)
    x = torch.rand(256, 2) * 4 - 2
    y = torch.sin(x[:, :1] * 2) * x[:, 1:]
    model = torch.nn.Sequential(
        torch.nn.Linear(2, 48),
        torch.nn.Tanh(),
        torch.nn.Linear(48, 48),
        torch.nn.Tanh(),
        torch.nn.Linear(48, 1),
    )
    optimizer = optimizer_type(model.parameters(), lr=lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return model, losses


if __name__ == "__main__":
    runs = [
        ("AdamW", AdamW, 2e-2),
        ("torch.optim.AdamW", torch.optim.AdamW, 2e-2),
        ("Lion", Lion, 1e-2),
    ]
    for name, optimizer_type, lr in runs:
        _, losses = train(optimizer_type, lr)
        print(f"{name:18} loss {losses[0]:.4f} -> {losses[-1]:.4f}")
