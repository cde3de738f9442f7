"""Three small models in PyTorch. internal/testkit/models/small.go has the same in Go."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_seeded import SEED_FIRST_WEIGHT, seeded


def convnet() -> nn.Module:
    """The layers of Gorgonia's examples/convnet."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 3 * 3, 625, bias=False), nn.ReLU(),
                         nn.Dropout(0.55), nn.Linear(625, 10, bias=False))


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(normed(inputs, outputs, 3, stride), nn.ReLU(), normed(outputs, outputs, 3, 1))
        self.skip = nn.Identity() if stride == 1 else normed(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def resnet18() -> nn.Module:
    """ResNet-18 for 32x32 images."""
    layers: list[nn.Module] = [normed(3, 64, 3, 1), nn.ReLU()]
    for inputs, outputs, stride in ((64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)):
        layers += [Block(inputs, outputs, stride), Block(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10, bias=False))


class VNet(nn.Module):  # type: ignore[misc]
    """A two-level volume segmenter: strided convolution down, transposed convolution up, added skip."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Conv3d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv3d(16, 16, 3, padding=1), nn.ReLU())
        self.deep = nn.Sequential(nn.Conv3d(16, 32, 2, 2), nn.ReLU(), nn.Conv3d(32, 32, 3, padding=1), nn.ReLU(),
                                  nn.ConvTranspose3d(32, 16, 2, 2), nn.ReLU())
        self.tail = nn.Sequential(nn.Conv3d(16, 16, 3, padding=1), nn.ReLU(), nn.Conv3d(16, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.head(x)
        return self.tail(x + self.deep(x))


MODELS: dict[str, Callable[[], nn.Module]] = {"convnet": convnet, "resnet18": resnet18, "vnet": VNet}


def build(name: str, dtype: torch.dtype) -> tuple[nn.Module, list[Tensor]]:
    """Returns a model with seeded weights, and those in the order in which Go makes them."""
    model = MODELS[name]().to(dtype)
    for i, (label, weight) in enumerate(model.named_parameters()):
        values = seeded(SEED_FIRST_WEIGHT + i, weight.shape)
        if weight.dim() > 1:
            weight.data.copy_(values * math.sqrt(3 / weight[0].numel()))
        else:
            weight.data.copy_(values / 8 + label.endswith("weight"))
    return model, list(model.parameters())
