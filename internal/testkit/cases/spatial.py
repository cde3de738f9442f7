#!/usr/bin/env python3
"""Print PyTorch's results for pooling, resizing and padding, which op/spatial_test.go reads.

    python internal/testkit/cases/spatial.py > op/testdata/spatial.json
"""

import json
import math
from typing import Any

import torch
from digest import SEED_DY, SEED_X, digest, filled
from torch import Tensor
from torch.nn import functional as F

SEED_DDX = 5
Case = dict[str, Any]
LINE, IMAGE, VOLUME = [2, 3, 23], [2, 9, 11, 18], [1, 2, 5, 7, 9]


def last_first(start: list[int], end: list[int]) -> list[int]:
    return [amount for pair in reversed(list(zip(start, end))) for amount in pair]


def pool(c: Case, x: Tensor) -> Tensor:
    rank = x.dim() - 2
    pad, ceil, is_max = c.get("pad", [0] * rank), c.get("ceil", False), c["layer"] == "MaxPool"
    function = getattr(F, f"{'max' if is_max else 'avg'}_pool{rank}d")
    options = {"dilation": c.get("dilation", 1)} if is_max else {"count_include_pad": not c.get("without_pad")}
    if "end" not in c:
        y: Tensor = function(x, c["kernel"], c.get("stride"), pad, ceil_mode=ceil, **options)
        return y
    # PyTorch pads evenly, so uneven padding is a layer of its own.
    amounts = last_first(pad, c["end"])
    y = function(F.pad(x, amounts, value=-math.inf if is_max else 0), c["kernel"], c.get("stride"), **options)
    if c.get("without_pad"):
        y = y / function(F.pad(torch.ones_like(x), amounts), c["kernel"], c.get("stride"))
    return y


def layer(c: Case, x: Tensor) -> Tensor:
    y: Tensor
    if c["layer"] == "AdaptiveAveragePool":
        y = getattr(F, f"adaptive_avg_pool{x.dim() - 2}d")(x, c["size"])
    elif c["layer"] == "Resize":
        mode = ["linear", "bilinear", "trilinear"][x.dim() - 3] if c.get("linear") else "nearest"
        factors = c.get("factors")
        y = F.interpolate(x, c.get("size"), factors[0] if factors and len(factors) == 1 else factors, mode,
                          c.get("align"))
    elif c["layer"] == "Pad":
        y = F.pad(x, last_first(c["pad"], c["end"]), c.get("mode", "constant"), c.get("value"))
    else:
        y = pool(c, x)
    return y


def solve(c: Case) -> Case:
    """Digests of y, of dx, and of the gradient that one of dx gives to dy."""
    # PyTorch finds the nearest element in the tensor's own type going forward, and in float32 going back.
    dtype = torch.float32 if c["layer"] == "Resize" and not c.get("linear") else torch.float64
    x = filled(SEED_X, c["x"], dtype).requires_grad_()
    y = layer(c, x)
    dy = filled(SEED_DY, list(y.shape), dtype).requires_grad_()
    (dx,) = torch.autograd.grad(y, x, dy, create_graph=True)
    (ddy,) = torch.autograd.grad(dx, dy, filled(SEED_DDX, c["x"], dtype))
    return {"single": dtype == torch.float32, "want": [digest(t) for t in (y, dx, ddy)]}


def case(name: str, x: list[int], **arguments: Any) -> Case:
    return {"layer": name, "x": x, **arguments}


CASES = [
    case("MaxPool", LINE, kernel=[3], stride=[2], pad=[1], dilation=[4], ceil=True),
    case("MaxPool", IMAGE, kernel=[2, 4], ceil=True),
    case("MaxPool", IMAGE, kernel=[3, 2], stride=[2, 1], pad=[0, 1], end=[2, 3], dilation=[2, 3]),
    case("MaxPool", VOLUME, kernel=[2, 3, 2], stride=[1, 2, 2], pad=[1, 0, 1], dilation=[2, 1, 3], ceil=True),
    case("MaxPool", [1, 2, 2, 5], kernel=[3, 2], stride=[2, 2], pad=[0, 1], ceil=True),
    case("MaxPool", [1, 1, 260, 258], kernel=[258, 257], stride=[1, 2], pad=[0, 1]),
    case("AveragePool", LINE, kernel=[4], stride=[3], pad=[1], ceil=True),
    case("AveragePool", [1, 2, 700], kernel=[401], stride=[1], pad=[200], without_pad=True),
    case("AveragePool", IMAGE, kernel=[2, 2]),
    case("AveragePool", IMAGE, kernel=[3, 3], stride=[2, 2], pad=[1, 1], ceil=True, without_pad=True),
    case("AveragePool", IMAGE, kernel=[3, 4], stride=[1, 3], pad=[2, 0], end=[0, 3]),
    case("AveragePool", IMAGE, kernel=[3, 4], stride=[1, 3], pad=[2, 0], end=[0, 3], without_pad=True),
    case("AveragePool", VOLUME, kernel=[2, 3, 4], stride=[2, 3, 3], pad=[1, 1, 2], ceil=True),
    case("AveragePool", VOLUME, kernel=[2, 3, 2]),
    case("AveragePool", VOLUME, kernel=[2, 3, 1], stride=[2, 2, 2]),
    case("AdaptiveAveragePool", [1, 2, 20011], size=[3]),
    case("AdaptiveAveragePool", IMAGE, size=[1, 1]),
    case("AdaptiveAveragePool", IMAGE, size=[7, 25]),
    case("AdaptiveAveragePool", VOLUME, size=[5, 1, 3]),
    case("Resize", [1, 2, 26], size=[22]),
    case("Resize", [1, 2, 3], factors=[41.0]),
    case("Resize", IMAGE, factors=[2.0]),
    case("Resize", IMAGE, factors=[1.7, 0.5]),
    case("Resize", VOLUME, size=[5, 3, 20]),
    case("Resize", LINE, factors=[0.37], linear=True),
    case("Resize", IMAGE, factors=[2.0], linear=True),
    case("Resize", IMAGE, factors=[1.05, 2.3], linear=True),
    case("Resize", IMAGE, size=[1, 40], linear=True, align=True),
    case("Resize", [1, 2, 1, 2], size=[3, 300], linear=True),
    case("Resize", VOLUME, factors=[1.5, 0.6, 2.0], linear=True, align=True),
    case("Pad", LINE, pad=[3], end=[-4], value=-2.5),
    case("Pad", IMAGE, pad=[1, 2], end=[3, 1]),
    case("Pad", IMAGE, pad=[-1, -2], end=[0, -3]),
    case("Pad", VOLUME, pad=[1, -2, 0], end=[2, 1, 3], value=7.0),
    case("Pad", [1, 1, 5000], pad=[4999], end=[3000], mode="reflect"),
    case("Pad", IMAGE, pad=[-6, 3], end=[8, -1], mode="reflect"),
    case("Pad", VOLUME, pad=[1, 2, 3], end=[4, 0, 1], mode="reflect"),
    case("Pad", LINE, pad=[200], end=[-2], mode="replicate"),
    case("Pad", VOLUME, pad=[1, -2, 3], end=[6, 1, 0], mode="replicate"),
    case("Pad", LINE, pad=[23], end=[5], mode="circular"),
    case("Pad", IMAGE, pad=[-2, 3], end=[4, -5], mode="circular"),
]

if __name__ == "__main__":
    print("[\n " + ",\n ".join(json.dumps(c | solve(c)) for c in CASES) + "\n]")
