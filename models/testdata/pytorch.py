"""PyTorch's side of the tests in pytorch_test.go.

pytorch.py write DIR NAME...  saves each network's weights, and what PyTorch computes with them
pytorch.py check DIR NAME...  loads the weights that Quern saved back, strictly
"""

import copy
import pathlib
import sys
from collections.abc import Callable

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10))


def cnn() -> nn.Module:
    net = nn.Sequential()
    for inputs, outputs in [(1, 32), (32, 64)]:
        net.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)])
    return net.extend([nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)])


def convnet() -> nn.Module:
    """As it is for a side of 50, which takes one stride."""
    net = nn.Sequential()
    for i, (inputs, outputs) in enumerate([(3, 32), (32, 64), (64, 128), (128, 256)], 1):
        if i > 1:
            net.add_module(f"pool{i}", nn.MaxPool2d(2))
        conv = nn.Conv2d(inputs, outputs, 3, 2 if i == 1 else 1, 1, bias=False)
        for name, layer in {"conv": conv, "bn": nn.BatchNorm2d(outputs), "relu": nn.ReLU()}.items():
            net.add_module(f"{name}{i}", layer)
    for name, layer in {"mean": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(256, 10)}.items():
        net.add_module(name, layer)
    return net


def attentioncnn() -> nn.Module:
    net = nn.Sequential()
    for inputs, size in [(3, 3), (40, 2)]:
        net.extend([nn.Conv2d(inputs, 40, size), nn.ReLU(), nn.MaxPool2d(2)])
    net.extend([nn.Flatten(), nn.Linear(40 * 3 * 2, 100), nn.ReLU(), nn.Dropout(0), nn.Linear(100, 10)])
    for m in net:
        if isinstance(m, nn.Conv2d | nn.Linear) and m.bias is not None:
            nn.init.kaiming_normal_(m.weight)
            nn.init.zeros_(m.bias)
    return net


def unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, 1, groups, False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, body: list[nn.Module], skip: nn.Module | None) -> None:
        super().__init__()
        self.body, self.skip, self.relu = nn.Sequential(*body), skip or nn.Identity(), nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.relu(self.body(x) + self.skip(x))
        return y


def resnet20() -> nn.Module:
    net = nn.Sequential(unit(3, 16, 3), nn.ReLU())
    widths = [16] * 4 + [32] * 3 + [64] * 3
    for a, b in zip(widths, widths[1:], strict=False):
        net.append(Block([unit(a, b, 3, b // a), nn.ReLU(), unit(b, b, 3)], unit(a, b, 1, 2) if a != b else None))
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)])


class Triplet(nn.Module):
    def __init__(self, width: int, groups: int, outputs: int, scaled: bool) -> None:
        super().__init__()
        self.parts = nn.ModuleList([nn.Sequential(unit(3, width, 3), nn.ReLU())])
        for first, out in [(width, 4 * width), (4 * width, 8 * width)]:
            stage, mid = nn.Sequential(), 2 * out
            for inputs, stride in [(first, 2), (out, 1), (out, 1)]:
                body = [unit(inputs, mid, 1), nn.ReLU(), unit(mid, mid, 3, stride, groups), nn.ReLU()]
                stage.append(Block([*body, unit(mid, out, 1)], unit(inputs, out, 1, 2) if stride == 2 else None))
            self.parts.append(stage)
        self.fc, self.scaled = nn.Linear(13 * width, outputs), scaled

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.fc(torch.cat([(x := part(x)).mean((2, 3)) for part in self.parts], 1))
        return functional.normalize(y) if self.scaled else y


def densenet100() -> nn.Module:
    """torchvision's DenseNet, with the stem that the paper uses for CIFAR."""
    net = models.DenseNet(12, (16, 16, 16), 24, num_classes=10)
    net.features.conv0 = nn.Conv2d(3, 24, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(net.features.conv0.weight)
    del net.features.norm0, net.features.relu0, net.features.pool0
    return nn.Module.train(net)


# name: constructor, shape of a batch, whether to take a training step
NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], bool]] = {
    "mlp": (mlp, (5, 784), True),
    "cnn": (cnn, (5, 1, 28, 28), True),
    "convnet": (convnet, (2, 3, 50, 50), True),
    "attentioncnn": (attentioncnn, (3, 3, 16, 15), True),
    "resnet20": (resnet20, (3, 3, 16, 16), True),
    "triplet21": (lambda: Triplet(64, 8, 10, scaled=False), (3, 3, 8, 8), True),
    "embedder": (lambda: Triplet(4, 2, 32, scaled=True), (3, 3, 16, 16), True),
    "densenet100": (densenet100, (2, 3, 32, 32), False),
    "resnet18": (models.resnet18, (2, 3, 224, 224), False),
    "resnet34": (models.resnet34, (2, 3, 97, 130), False),
    "resnet50": (models.resnet50, (2, 3, 224, 224), False),
    "mobilenetv2": (models.mobilenet_v2, (2, 3, 224, 224), False),
    "alexnet": (models.alexnet, (2, 3, 224, 160), False),
}


def settle(net: nn.Module, x: Tensor) -> None:
    """Gives each batch norm values of its own, so that a mix-up shows, and statistics that suit x."""
    norms = [m for m in net.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        nn.init.uniform_(norm.weight, 0.5, 1)
        nn.init.uniform_(norm.bias, -0.5, 0.5)
        norm.momentum = 0.95
    with torch.no_grad():
        net(x)
    for norm in norms:
        norm.momentum = 0.1


def clear_of_kinks(net: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Returns the one of many random batches that keeps every ReLU's input furthest from zero.

    Where rounding decides that sign, the gradient jumps, and no two programs agree on it.
    """
    probe, nearest = copy.deepcopy(net).double(), list[float]()
    for m in probe.modules():
        if isinstance(m, nn.ReLU):
            m.register_forward_pre_hook(lambda _, inputs: nearest.append(float(inputs[0].abs().min())))

    def margin(x: Tensor) -> float:
        nearest.clear()
        with torch.no_grad():
            probe(x.double())
        return min(nearest)

    return max((torch.randn(shape) for _ in range(40)), key=margin)


def write(folder: pathlib.Path, name: str) -> None:
    build, shape, step = NETWORKS[name]
    net = build()
    settle(net, torch.randn(shape))
    x = clear_of_kinks(net, shape) if step else torch.randn(shape)
    save_file(nn.DataParallel(net).state_dict(), folder / f"{name}.weights")
    with torch.no_grad():
        results = {"x": x, "y": net.eval()(x)}
    if step:
        results["loss"] = functional.cross_entropy(net.train().double()(x.double()), torch.arange(len(x)))
        torch.autograd.backward(results["loss"])
        results |= {key: p.grad for key, p in net.named_parameters() if p.grad is not None}
        results |= dict(net.named_buffers())
    save_file({key: t.detach().float() for key, t in results.items()}, folder / f"{name}.results")


def check(folder: pathlib.Path, name: str) -> None:
    net = NETWORKS[name][0]()
    net.load_state_dict(load_file(folder / f"{name}.back"), strict=True)
    original = load_file(folder / f"{name}.weights")
    for key, t in net.state_dict().items():
        if t.is_floating_point() and not torch.equal(t, original[f"module.{key}"]):
            sys.exit(f"{name}: {key} came back changed")


if __name__ == "__main__":
    torch.set_num_threads(1)  # other packages' tests share the cores
    for network in sys.argv[3:]:
        torch.manual_seed(0)
        {"write": write, "check": check}[sys.argv[1]](pathlib.Path(sys.argv[2]), network)
