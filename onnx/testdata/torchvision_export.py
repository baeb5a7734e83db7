"""Export torchvision networks with both of PyTorch's ONNX exporters.

    torchvision_export.py DIR [NETWORK...]

For each network this writes DIR/NETWORK/ with input.npy (a batch of 3), PyTorch's
output.npy, and one .onnx file for each exporter and kind of batch dimension. Weights
and batch-norm statistics are random but keep the signal alive to the last layer.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision import models


class Embedder(nn.Module):
    """A trunk with GeM pooling and an L2-normalised projection."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(8, affine=True),
            nn.PReLU(8),
            nn.LocalResponseNorm(3),
            nn.Conv2d(8, 16, 3, stride=2),
            nn.GroupNorm(4, 16),
            nn.ELU(),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        )
        self.head = nn.Sequential(nn.Linear(16, 12), nn.BatchNorm1d(12))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.trunk(x).clamp(min=1e-6).pow(3).mean((2, 3), keepdim=True).pow(1 / 3)
        return nn.functional.normalize(self.head(x.view(x.size(0), -1)))


def tiny_shufflenet() -> nn.Module:
    return models.ShuffleNetV2([2, 1, 1], [8, 16, 24, 32, 48], num_classes=10)


def tiny_convnext() -> nn.Module:
    block = models.convnext.CNBlockConfig
    return models.ConvNeXt([block(8, 16, 1), block(16, None, 1)], num_classes=10)


def tiny_vit() -> nn.Module:
    return models.VisionTransformer(64, 16, num_layers=2, num_heads=2, hidden_dim=16, mlp_dim=32, num_classes=10)


OWN: dict[str, Callable[[], nn.Module]] = {
    "embedder": Embedder,
    "tiny_shufflenet": tiny_shufflenet,
    "tiny_convnext": tiny_convnext,
    "tiny_vit": tiny_vit,
}
SIZES = {"alexnet": 224, "vgg11_bn": 224, "inception_v3": 107, "vit_b_16": 224, "vit_b_32": 224}


def build(name: str, size: int) -> nn.Module:
    options = {"init_weights": False, "aux_logits": False} if name in ("googlenet", "inception_v3") else {}
    net = OWN[name]() if name in OWN else models.get_model(name, num_classes=10, **options)
    for m in net.modules():
        if isinstance(m, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(m.weight, nonlinearity="linear")
        if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d):
            m.momentum = 1.0
    with torch.no_grad():
        for key, p in net.named_parameters():
            if key.endswith(("bias", "class_token")):
                p.normal_(0, 0.1)
            elif p.dim() == 1 or key.endswith("layer_scale"):
                p.uniform_(0.5, 1.0)
        net.train()(torch.randn(8, 3, size, size))
    return net.eval()


def dynamo_works() -> bool:
    """The newer exporter needs an onnxscript that matches the installed PyTorch."""
    try:
        torch.onnx.export(nn.ReLU().eval(), (torch.zeros(1),), dynamo=True, verbose=False)
    except (ImportError, AttributeError) as error:
        print(f"dynamo=True does not work in this installation: {error}")
        return False
    return True


def export(name: str, folder: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    size = SIZES.get(name, 64)
    net, x = build(name, size), torch.randn(3, 3, size, size)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "input.npy", x.numpy())
    np.save(folder / "output.npy", net(x).detach().numpy())
    fixed = "vit" not in name  # its attention moves the batch axis, so a fixed batch stays fixed
    if fixed:
        torch.onnx.export(net, (x[:1],), folder / "script-fixed.onnx", dynamo=False)
    torch.onnx.export(
        net,
        (x,),
        folder / "script-dynamic.onnx",
        dynamo=False,
        opset_version=17 if "convnext" in name or "vit" in name else 11,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
    )
    if dynamo:
        batch = ({0: torch.export.Dim.DYNAMIC},)
        if fixed:
            torch.onnx.export(net, (x[:1],), folder / "dynamo-fixed.onnx", dynamo=True, verbose=False)
        torch.onnx.export(net, (x,), folder / "dynamo-dynamic.onnx", dynamo=True, verbose=False, dynamic_shapes=batch)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    both = dynamo_works()
    for network in sys.argv[2:] or OWN:
        export(network, Path(sys.argv[1]) / network, both)
