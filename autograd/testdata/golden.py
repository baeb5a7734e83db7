"""Write golden.json.gz: the value and gradients of each case in golden_test.go, from PyTorch in float64."""

import gzip
import json
import pathlib
import zlib
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

Function = Callable[..., Tensor]
LABELS = torch.tensor([2, 0, 4, 2])
CLASSES = torch.tensor([0.5, 1, 2, 0, 3], dtype=torch.float64)
SAMPLES = torch.tensor([1, 0, 0.25, 2], dtype=torch.float64)


def draw(spec: str) -> Tensor:
    """Return an input such as "2x3", "2x3:positive" or "" (a scalar), in numbers that float32 holds exactly."""
    size, _, kind = spec.partition(":")
    x = torch.randn([int(n) for n in size.split("x") if n], dtype=torch.float64)
    kinds = {"": x, "wide": 4 * x, "positive": x.abs() + 0.25, "unit": x.sigmoid(), "tied": x.round()}
    kinds |= {"offset": x + 1e4, "extreme": 1e4 * x.sign() * (x.abs() > 0.3)}
    return (kinds[kind] * 128).round() / 128


def norm(x: Tensor, w: Tensor | None, b: Tensor | None, training: bool = True) -> Tensor:
    mean, var = running(x.shape[1])
    return F.batch_norm(x, mean, var, w, b, training)


def running(channels: int) -> tuple[Tensor, Tensor]:
    steps = torch.arange(channels, dtype=torch.float64)
    return steps / 4 - 0.5, steps / 2 + 0.5


def updated(x: Tensor) -> Tensor:
    """Return the running statistics after a batch, plus x's mean so that there is a gradient."""
    mean, var = running(x.shape[1])
    F.batch_norm(x, mean, var, training=True)
    return torch.cat([mean, var]) + x.mean()


def weighted(x: Tensor) -> Tensor:
    each = F.cross_entropy(x, LABELS, CLASSES, reduction="none", label_smoothing=0.25)
    return (each * SAMPLES).sum() / (CLASSES[LABELS] * SAMPLES).sum()


def residual(x: Tensor, u: Tensor, v: Tensor, w: Tensor, b: Tensor) -> Tensor:
    x = x.relu()
    inner = norm(F.conv2d(x, u, padding=1), w, b).relu()
    return (norm(F.conv2d(inner, v, padding=1), w, b) + x).relu()


# fmt: off
CASES: dict[str, tuple[str, Function]] = {
    "add": ("2x3x4x3 2x3x4x3", torch.add),
    "add broadcast": ("2x1x4x1 3x1x5", torch.add),
    "add channel": ("2x3x4x5 1x3x1x1", torch.add),
    "add twice": ("2x3", lambda x: x + x),
    "sub": ("3x5 3x5", torch.sub),
    "sub broadcast": ("5 3x1", torch.sub),
    "mul": ("2x3x2x3 2x3x1x1", torch.mul),
    "mul spatial": ("2x3x2x3 2x1x2x3", torch.mul),
    "mul scalar": ("1x7 ", torch.mul),
    "mul twice": ("1x3x2x3", lambda x: x * x + x),
    "div": ("2x1x3 4x3:positive", torch.div),
    "maximum": ("4x5:tied 5:tied", torch.maximum),
    "minimum": ("4x5:tied 4x5:tied", torch.minimum),
    "pow": ("3x4:positive 4", torch.pow),
    "power 3": ("19", lambda x: x**3),
    "power -2": ("19:positive", lambda x: x**-2),
    "power 0.5": ("19:positive", lambda x: x**0.5),
    "power 1.75": ("19:positive", lambda x: x**1.75),
    "power 0": ("5:tied", lambda x: x**0),
    "scale and shift": ("19", lambda x: x * 1.5 - 2),
    "neg": ("19", torch.neg),
    "abs": ("19:tied", torch.abs),
    "sqrt": ("19:positive", torch.sqrt),
    "exp": ("19", torch.exp),
    "log": ("19:positive", torch.log),
    "erf": ("19", torch.erf),
    "relu": ("1x3x2x3:tied", torch.relu),
    "relu6": ("37:wide", F.relu6),
    "leaky relu": ("19:tied", lambda x: F.leaky_relu(x, 0.125)),
    "elu": ("37", lambda x: F.elu(x, 0.75)),
    "sigmoid": ("19:wide", torch.sigmoid),
    "sigmoid extreme": ("19:extreme", torch.sigmoid),
    "tanh": ("19:wide", torch.tanh),
    "gelu": ("19:wide", F.gelu),
    "gelu extreme": ("19:extreme", F.gelu),
    "silu": ("19:wide", F.silu),
    "silu extreme": ("19:extreme", F.silu),
    "softplus": ("19:wide", F.softplus),
    "hard sigmoid": ("19:wide", F.hardsigmoid),
    "hard swish": ("19:wide", F.hardswish),
    "sum": ("2x3x2x3", torch.sum),
    "sum axes": ("2x3x2x3", lambda x: x.sum((0, -1))),
    "sum size 1": ("3x1x2", lambda x: x.sum(1)),
    "mean channels": ("2x3x2x3", lambda x: x.mean(1, keepdim=True)),
    "mean image": ("2x3x2x3", lambda x: x.mean((2, 3))),
    "max": ("3x4", torch.amax),
    "max tied": ("2x3x2x3:tied", lambda x: x.amax((1, 3))),
    "softmax": ("3x5", lambda x: x.softmax(-1)),
    "softmax channels": ("2x3x2x3", lambda x: x.softmax(1)),
    "softmax extreme": ("6x5:extreme", lambda x: x.softmax(1)),
    "log softmax": ("5x3", lambda x: x.log_softmax(0)),
    "log softmax extreme": ("6x5:extreme", lambda x: x.log_softmax(1)),
    "matmul": ("3x5 5x1", torch.matmul),
    "matmul shared": ("2x3x5 5x4", torch.matmul),
    "matmul broadcast": ("2x1x3x2 1x3x2x4", torch.matmul),
    "matmul twice": ("3x3", lambda x: x @ x),
    "linear": ("4x7 5x7 5", F.linear),
    "linear batch 1": ("1x7 1x7", F.linear),
    "linear fused": ("2x3x7 5x7 5 2x3x5", lambda x, w, b, a: (F.linear(x, w, b) + a).relu()),
    "linear broadcast add": ("3x7 5x7 5", lambda x, w, a: (F.linear(x, w) + a).relu()),
    "conv": ("2x3x5x4 5x3x3x3 5", lambda x, w, b: F.conv2d(x, w, b, padding=1)),
    "conv batch 1": ("1x1x5x5 3x1x3x2", F.conv2d),
    "conv 1x1": ("2x5x1x1 1x5x1x1 1", F.conv2d),
    "conv asymmetric": ("2x3x6x7 2x3x3x2", lambda x, w: F.conv2d(F.pad(x, (0, 2, 1, 0)), w, None, (2, 1), 0, (1, 2))),
    "conv grouped": ("2x6x4x4 4x3x3x3 4", lambda x, w, b: F.conv2d(x, w, b, 2, 1, groups=2)),
    "conv depthwise": ("2x5x4x4 5x1x3x3", lambda x, w: F.relu6(F.conv2d(x, w, padding=1, groups=5))),
    "conv fused": ("2x3x4x4 3x3x3x3 3", lambda x, w, b: (F.conv2d(x, w, b, padding=1) + x).relu()),
    "batch norm": ("2x3x3x2 3 3", norm),
    "batch norm batch 1": ("1x5x2x3 5 5", norm),
    "batch norm vectors": ("6x5", lambda x: norm(x, None, None)),
    "batch norm offset": ("4x3x3x3:offset 3 3", norm),
    "batch norm fused": ("2x3x3x2 3 3 2x3x3x2", lambda x, w, b, a: (norm(x, w, b) + a).relu()),
    "batch norm evaluation": ("2x3x3x2 3 3", lambda x, w, b: norm(x, w, b, False).relu()),
    "batch norm statistics": ("2x3x3x2", updated),
    "conv norm": ("2x3x5x5 5x3x3x3 5 5", lambda x, k, w, b: F.relu6(norm(F.conv2d(x, k, None, 2, 1), w, b))),
    "conv norm evaluation": ("2x3x4x4 3x3x1x1 3 3", lambda x, k, w, b: (norm(F.conv2d(x, k), w, b, False) + x).relu()),
    "residual block": ("2x3x4x4 3x3x3x3 3x3x3x3 3 3", residual),
    "layer norm": ("3x7 7 7", lambda x, w, b: F.layer_norm(x, [7], w, b)),
    "layer norm offset": ("2x3x2x3:offset 2x3", lambda x, w: F.layer_norm(x, [2, 3], w)),
    "max pool": ("2x3x4x5", lambda x: F.max_pool2d(x, 2)),
    "max pool tied": ("1x3x6x6:tied", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True)),
    "max pool dilated": ("1x1x6x5", lambda x: F.max_pool2d(x, 2, 1, dilation=2)),
    "avg pool": ("2x3x6x5", lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)),
    "avg pool excluding": ("1x3x5x4", lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    "adaptive avg global": ("2x3x3x4", lambda x: F.adaptive_avg_pool2d(x, 1)),
    "adaptive avg even": ("1x3x4x6", lambda x: F.adaptive_avg_pool2d(x, 2)),
    "adaptive avg uneven": ("2x3x5x2", lambda x: F.adaptive_avg_pool2d(x, 3)),
    "adaptive max global": ("2x3x3x4:tied", lambda x: F.adaptive_max_pool2d(x, 1)),
    "adaptive max uneven": ("2x3x5x4:tied", lambda x: F.adaptive_max_pool2d(x, 3)),
    "reshape": ("2x3x2x3", lambda x: x.reshape(3, -1, 2)),
    "flatten": ("2x3x2x3", lambda x: x.flatten(1)),
    "permute": ("2x3x4x2", lambda x: x.permute(2, 0, 3, 1)),
    "permute to last": ("2x3x4x2", lambda x: x.permute(0, 2, 3, 1)),
    "transpose": ("3x5", lambda x: x.T),
    "slice": ("2x5x2x3", lambda x: x[:, 1:-1]),
    "weightless shortcut": ("2x3x4x5", lambda x: F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 1, 2))),
    "concat channels": ("2x3x2x3 2x1x2x3", lambda x, y: torch.cat([x, y, x], 1)),
    "concat batch": ("1x3x2x2 2x3x2x2", lambda x, y: torch.cat([x, y])),
    "gather": ("4x3", lambda x: x[[3, 0, 3, -2]]),
    "gather channels": ("2x3x2x3", lambda x: x[:, [2, 2]]),
    "detach": ("2x3x2x3", lambda x: x * x.detach()),
    "cross entropy": ("4x5", lambda x: F.cross_entropy(x, LABELS)),
    "cross entropy batch 1": ("1x5", lambda x: F.cross_entropy(x, LABELS[:1], label_smoothing=0.25)),
    "cross entropy extreme": ("4x5:extreme", lambda x: F.cross_entropy(x, LABELS)),
    "cross entropy classes": ("4x5", lambda x: F.cross_entropy(x, LABELS, CLASSES, label_smoothing=0.25)),
    "cross entropy samples": ("4x5", weighted),
    "bce": ("4x3:wide 4x3:unit", F.binary_cross_entropy_with_logits),
    "bce extreme": ("4x3:extreme 4x3:unit", F.binary_cross_entropy_with_logits),
    "mse": ("4x3 4x3", F.mse_loss),
    "own operation": ("2x3x2x3 2x3x2x3", lambda x, y: x * y),
}
# fmt: on


def encode(x: Tensor) -> dict[str, list[int] | list[float]]:
    return {"shape": list(x.shape), "data": [float(f"{v:.9g}") for v in x.flatten().tolist()]}


def run(name: str, specs: str, function: Function) -> dict[str, object]:
    torch.manual_seed(zlib.crc32(name.encode()))
    inputs = [draw(spec).requires_grad_() for spec in specs.split(" ")]
    out = function(*inputs)
    cotangent = torch.cos(torch.arange(out.numel(), dtype=torch.float64) + 1).reshape(out.shape)
    grads = torch.autograd.grad(out, inputs, cotangent)
    return {"in": [encode(x) for x in inputs], "out": encode(out), "grads": [encode(g) for g in grads]}


if __name__ == "__main__":
    text = json.dumps({name: run(name, *case) for name, case in CASES.items()}, separators=(",", ":"))
    pathlib.Path(__file__).with_suffix(".json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
