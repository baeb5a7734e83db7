"""Writes golden.json: ten steps of each optimiser in float64 PyTorch. Run it in this folder.

The loss is sum(scale * (w - target)^2) / 2, whose gradient the Go test computes from its own weights.
The second parameter gets no gradient on every third step.
"""

import json
import pathlib
from collections.abc import Callable

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

STEPS = 10
SIZES = [19, 3]

Params = list[Tensor]
Scheduler = Callable[[optim.Optimizer], lr_scheduler.LRScheduler]

torch.manual_seed(0)
START, TARGET, SCALE = ([torch.randn(n).double() for n in SIZES] for _ in range(3))
SCALE = [s.float().square().double() for s in SCALE]


def floats(tensors: Params) -> list[float]:
    return [float(f"{v:.9g}") for v in torch.cat(tensors).tolist()]


def run(
    build: Callable[[Params], optim.Optimizer],
    schedule: Scheduler | None = None,
    clip: Callable[[Params], object] | None = None,
) -> list[list[float]]:
    params = [w.clone().requires_grad_() for w in START]
    optimizer = build(params)
    scheduler = schedule(optimizer) if schedule else None
    history = []
    for step in range(STEPS):
        optimizer.zero_grad()
        for i in range(1 if step % 3 == 1 else 2):
            (SCALE[i] * (params[i] - TARGET[i]).square() / 2).sum().backward()
        if clip:
            clip(params)
        optimizer.step()
        if scheduler:
            scheduler.step()
        history.append(floats(params))
    return history


def momentum(params: Params) -> optim.Optimizer:
    return optim.SGD(params, 0.1, momentum=0.9)


def groups(params: Params) -> optim.Optimizer:
    return optim.AdamW([{"params": params[:1]}, {"params": params[1:], "lr": 0.2, "weight_decay": 0}], 0.05)


def warm_cosine(optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    parts = [lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2), lr_scheduler.CosineAnnealingLR(optimizer, 7)]
    return lr_scheduler.SequentialLR(optimizer, parts, [3])


RUNS = {
    "sgd": run(optim.SGD),
    "sgd decay": run(lambda p: optim.SGD(p, 0.1, weight_decay=0.05)),
    "momentum": run(momentum),
    "momentum decay": run(lambda p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.05)),
    "nesterov": run(lambda p: optim.SGD(p, 0.05, momentum=0.8, weight_decay=0.05, nesterov=True)),
    "adam": run(optim.Adam),
    "adam tuned": run(lambda p: optim.Adam(p, 0.1, (0.0, 0.9), 1e-2, 0.05)),
    "adamw": run(optim.AdamW),
    "adamw tuned": run(lambda p: optim.AdamW(p, 0.1, (0.8, 0.9), 1e-2, 0.2)),
    "groups cosine": run(groups, lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS)),
    "step decay": run(momentum, lambda o: lr_scheduler.MultiStepLR(o, [5, 8], 0.1)),
    "warm-up": run(momentum, warm_cosine),
    "clip norm": run(momentum, clip=lambda p: nn.utils.clip_grad_norm_(p, 4)),
    "clip value": run(momentum, clip=lambda p: nn.utils.clip_grad_value_(p, 0.5)),
}

golden = {"sizes": SIZES, "start": floats(START), "target": floats(TARGET), "scale": floats(SCALE), "runs": RUNS}
pathlib.Path("golden.json").write_text(json.dumps(golden, separators=(",", ":")) + "\n")
