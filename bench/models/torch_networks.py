"""Four networks as people train them, in PyTorch. internal/testkit/models/networks.go has the same in Go."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch_seeded import SEED_FIRST_WEIGHT, seeded


class Layers:
    """Makes layers whose weights are seeded by their place in the order of making."""

    def __init__(self, rank: int, dtype: torch.dtype) -> None:
        self.rank, self.dtype = rank, dtype
        self.weights: list[Tensor] = []

    def fill(self, layer: nn.Module, fan_in: int) -> nn.Module:
        for weight in layer.to(self.dtype).parameters():
            as_in_go = weight.data.T if weight.dim() == 2 else weight.data
            as_in_go.copy_(seeded(SEED_FIRST_WEIGHT + len(self.weights), as_in_go.shape) * fan_in**-0.5)
            self.weights.append(weight)
        return layer

    def conv(self, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1,
             bias: bool = False) -> nn.Module:
        kind = (nn.Conv2d, nn.Conv3d)[self.rank - 2]
        layer = kind(inputs, outputs, size, stride, size // 2, groups=groups, bias=bias)
        return self.fill(layer, inputs // groups * size**self.rank)

    def up(self, inputs: int, outputs: int) -> nn.Module:
        kind = (nn.ConvTranspose2d, nn.ConvTranspose3d)[self.rank - 2]
        return self.fill(kind(inputs, outputs, 2, 2, bias=False), inputs)

    def normed(self, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
        conv = self.conv(inputs, outputs, size, stride, groups)
        norm = (nn.BatchNorm2d, nn.BatchNorm3d)[self.rank - 2](outputs, dtype=self.dtype)
        self.weights += norm.parameters()  # the scale is 1 and the bias 0
        return nn.Sequential(conv, norm)

    def classifier(self, inputs: int) -> nn.Module:
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), self.fill(nn.Linear(inputs, 10), inputs))


class Join(nn.Module):  # type: ignore[misc]
    """Runs two branches on one input, and combines their results."""

    def __init__(self, combine: Callable[[Tensor, Tensor], Tensor], left: nn.Module, right: nn.Module) -> None:
        super().__init__()
        self.combine, self.left, self.right = combine, left, right

    def forward(self, x: Tensor) -> Tensor:
        return self.combine(self.left(x), self.right(x))


def resnet(make: Layers) -> nn.Module:
    """ResNet-18 for 32x32 images."""
    inputs, layers = 64, [make.normed(3, 64, 3), nn.ReLU()]
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        skip = make.normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        body = nn.Sequential(make.normed(inputs, outputs, 3, stride), nn.ReLU(), make.normed(outputs, outputs, 3))
        layers += [Join(torch.add, body, skip), nn.ReLU()]
        inputs = outputs
    return nn.Sequential(*layers, make.classifier(512))


def efficientnet(make: Layers) -> nn.Module:
    """EfficientNet-B0, without stochastic depth."""
    inputs, layers = 32, [make.normed(3, 32, 3, 2), nn.SiLU()]
    stages = ((1, 16, 3, 1, 1), (6, 24, 3, 2, 2), (6, 40, 5, 2, 2), (6, 80, 3, 2, 3),
              (6, 112, 5, 1, 3), (6, 192, 5, 2, 4), (6, 320, 3, 1, 1))
    for expand, outputs, size, stride, repeats in stages:
        for _ in range(repeats):
            wide = inputs * expand
            block = [make.normed(inputs, wide, 1), nn.SiLU()] if expand > 1 else []
            block += [make.normed(wide, wide, size, stride, wide), nn.SiLU()]
            gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), make.conv(wide, inputs // 4, 1, bias=True), nn.SiLU(),
                                 make.conv(inputs // 4, wide, 1, bias=True), nn.Sigmoid())
            body = nn.Sequential(*block, Join(torch.mul, nn.Identity(), gate), make.normed(wide, outputs, 1))
            layers.append(Join(torch.add, body, nn.Identity()) if stride == 1 and inputs == outputs else body)
            inputs, stride = outputs, 1
    return nn.Sequential(*layers, make.normed(320, 1280, 1), nn.SiLU(), make.classifier(1280))


def unet(make: Layers, inputs: int, widths: tuple[int, ...], classes: int) -> nn.Module:
    def twice(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(make.normed(inputs, outputs, 3), nn.ReLU(), make.normed(outputs, outputs, 3), nn.ReLU())

    def level(inputs: int, width: int, *deeper: int) -> nn.Module:
        down = twice(inputs, width)
        if not deeper:
            return down
        pool = (nn.MaxPool2d, nn.MaxPool3d)[make.rank - 2](2)
        below = nn.Sequential(pool, level(width, *deeper), make.up(deeper[0], width))
        joined = Join(lambda skip, up: torch.cat((skip, up), 1), nn.Identity(), below)
        return nn.Sequential(down, joined, twice(2 * width, width))

    return nn.Sequential(level(inputs, *widths), make.conv(widths[0], classes, 1, bias=True))


def cross_entropy(y: Tensor, labels: Tensor) -> Tensor:
    return -(nn.functional.log_softmax(y, 1) * labels).mean()


def dice(y: Tensor, labels: Tensor) -> Tensor:
    p = torch.sigmoid(y)
    return 1 - 2 * (p * labels).sum() / (p.sum() + labels.sum())


NETWORKS: dict[str, Callable[[Layers], nn.Module]] = {
    "resnet": resnet,
    "efficientnet": efficientnet,
    "unet2d": lambda make: unet(make, 3, (32, 64, 128, 256), 1),
    "unet3d": lambda make: unet(make, 1, (16, 32, 64), 3),
}


def build(name: str, rank: int, dtype: torch.dtype) -> tuple[nn.Module, list[Tensor]]:
    """Returns a network with seeded weights, and those in the order in which Go makes them."""
    make = Layers(rank, dtype)
    return NETWORKS[name](make), make.weights
