#!/usr/bin/env python3
"""Three small models in PyTorch: the peer and the oracle of internal/testkit/models.

By default it serves: for each line of standard input, a JSON object with a name and a batch, it prints the
milliseconds of some training steps. A step takes a batch from host memory, runs forward and backward, updates
by SGD and reads the loss. With --losses FILE it fills in that file's losses instead, in float64.
"""

import argparse
import ctypes
import json
import math
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

SEED_INPUT, SEED_TARGET, SEED_PARAMETERS = 1, 2, 10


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


def seeded(seed: int, shape: list[int]) -> Tensor:
    """Go's conv.Seeded."""
    z = (np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return torch.from_numpy((z >> np.uint64(40)).astype(np.float64) / 2**23 - 1).reshape(shape)


def trainer(name: str, shape: list[int], device: str, dtype: torch.dtype, dropout: bool) -> Callable[[], float]:
    """Returns what takes one step on a batch of the given shape, and gives its loss."""
    model = MODELS[name]().to(dtype)
    for i, (label, parameter) in enumerate(model.named_parameters()):
        values = seeded(SEED_PARAMETERS + i, list(parameter.shape))
        if parameter.dim() > 1:
            parameter.data.copy_(values * math.sqrt(3 / parameter[0].numel()))
        else:
            parameter.data.copy_(values / 8 + label.endswith("weight"))
    for layer in model.modules():
        if isinstance(layer, nn.Dropout) and not dropout:
            layer.p = 0
    model.to(device)
    x = seeded(SEED_INPUT, shape).to(dtype)
    if name == "vnet":
        target, loss_of = ((seeded(SEED_TARGET, shape) + 1) / 2).to(dtype), nn.functional.mse_loss
    else:
        target, loss_of = torch.arange(shape[0]) * 7 % 10, nn.functional.cross_entropy
    solver = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> float:
        solver.zero_grad()
        loss = loss_of(model(x.to(device)), target.to(device))
        loss.backward()
        solver.step()
        return float(loss.item())

    return step


def serve(device: str, seconds: float) -> None:
    # Stop glibc from unmapping each tensor: the page faults would cost PyTorch a quarter of its speed.
    for option, value in ((-1, 2**31 - 1), (-4, 0)):  # M_TRIM_THRESHOLD, M_MMAP_MAX
        ctypes.CDLL(None).mallopt(option, value)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    print(json.dumps(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads"), flush=True)
    current = ""
    for line in sys.stdin:
        if line != current:
            request, current = json.loads(line), line
            step = trainer(request["name"], request["shape"], device, torch.float32, dropout=True)
            step()
            step()
        step()
        samples: list[float] = []
        while len(samples) < 2 or sum(samples) < seconds * 1e3:
            start = time.perf_counter()
            step()
            samples.append((time.perf_counter() - start) * 1e3)
        print(json.dumps(samples), flush=True)


def fill_losses(path: str) -> None:
    with open(path) as file:
        runs = json.load(file)
    for run in runs:
        step = trainer(run["name"], run["shape"], "cpu", torch.float64, dropout=False)
        run["losses"] = [step() for _ in range(20)]
    with open(path, "w") as file:
        file.write("[\n " + ",\n ".join(map(json.dumps, runs)) + "\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=0.5, help="length of a turn")
    parser.add_argument("--losses", metavar="FILE")
    args = parser.parse_args()
    if args.losses:
        fill_losses(args.losses)
    else:
        serve(args.device, args.seconds)


if __name__ == "__main__":
    main()
