#!/usr/bin/env python3
"""Print PyTorch's results for the activations, norms and losses, which op/formula_test.go reads.

    python internal/testkit/cases/formulas.py > op/testdata/formulas.json
"""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from digest import digest, filled
from torch import Tensor
from torch.nn import functional as F

Layer = Callable[..., Tensor]
SEED_COST, SEED_CLASSES, SEED_FIRST_INPUT, SPREAD = 3, 5, 10, 4
INF, NAN = math.inf, math.nan


def classes(logits: Tensor, last: int | None = None) -> Tensor:
    """Seeded classes. The last position has a given one."""
    shape = [logits.shape[0], *logits.shape[2:]]
    indices = ((filled(SEED_CLASSES, shape, torch.float64) + 1) / 2 * logits.shape[1]).long()
    if last is not None:
        indices.view(-1)[-1] = last
    return indices


def class_weights(logits: Tensor) -> Tensor:
    return torch.arange(1, logits.shape[1] + 1, dtype=logits.dtype)


def hard_sigmoid(x: Tensor) -> Tensor:
    """PyTorch's own has the same kinks, but no second derivative, and a first that is rounded to float32."""
    return F.relu6(x + 3) / 6


def over_channels(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x.movedim(1, -1), scale.shape, scale, bias).movedim(-1, 1)


def batch_norm(x: Tensor, scale: Tensor, bias: Tensor, training: bool) -> Tensor:
    mean, variance = torch.full_like(scale, 0.5).detach(), torch.full_like(scale, 2).detach()
    return F.batch_norm(x, mean, variance, scale, bias, training)


def critic(x: Tensor, w1: Tensor, scale: Tensor, bias: Tensor, w2: Tensor, w3: Tensor, training: bool) -> Tensor:
    x = F.leaky_relu(batch_norm(F.conv2d(x, w1, padding=1), scale, bias, training), 0.25)
    x = F.hardswish(F.conv2d(F.max_pool2d(x, 2), w2, padding=1) / 16)
    return F.linear(x.flatten(1), w3).tanh()


CRITIC = [[2, 2, 6, 6], [3, 2, 3, 3], [3], [3], [2, 3, 3, 3], [1, 18]]

# A layer, and the shapes of its inputs.
SEEDED: dict[str, tuple[Layer, list[list[int]]]] = {
    "GELU": (F.gelu, [[2, 3, 37]]),
    "GELUTanh": (lambda x: F.gelu(x, approximate="tanh"), [[2, 3, 5, 7]]),
    "HardSwish": (F.hardswish, [[2, 3, 3, 4, 5]]),
    "HardSigmoid": (hard_sigmoid, [[5, 21]]),
    "Clip": (lambda x: x.clamp(-1, 2), [[70]]),
    "PReLU": (F.prelu, [[2, 3, 5, 7], [3]]),
    "PReLU shared": (F.prelu, [[2, 3, 9], [1]]),
    "GroupNorm": (lambda x, s, b: F.group_norm(x, 2, s, b), [[2, 6, 5, 7], [6], [6]]),
    "GroupNorm bare": (lambda x: F.group_norm(x, 2, eps=0.5), [[3, 8]]),
    "InstanceNorm": (lambda x, s, b: F.instance_norm(x, weight=s, bias=b), [[2, 3, 3, 4, 5], [3], [3]]),
    "InstanceNorm scaled": (lambda x, s: F.instance_norm(x) * s[:, None], [[1, 3, 19], [3]]),
    "LayerNorm": (lambda x, s, b: F.layer_norm(x, s.shape, s, b), [[2, 3, 5, 7], [5, 7], [5, 7]]),
    "LayerNorm biased": (lambda x, b: F.layer_norm(x, b.shape) + b, [[4, 19], [19]]),
    "LayerNorm bare": (lambda x: F.layer_norm(x, x.shape[-2:]), [[2, 3, 9]]),
    "LayerNorm channels": (over_channels, [[2, 5, 3, 7], [5], [5]]),
    "Linear": (F.linear, [[2, 3, 7], [5, 7], [5]]),
    "Linear vector": (F.linear, [[7], [5, 7]]),
    "CrossEntropy": (lambda x: F.cross_entropy(x, classes(x, -100)), [[6, 300]]),
    "CrossEntropy weighted": (lambda x: F.cross_entropy(x, classes(x), class_weights(x), ignore_index=1), [[2, 4, 19]]),
    "CrossEntropy smoothed": (lambda x: F.cross_entropy(x, classes(x), label_smoothing=0.1), [[1, 3, 5, 7]]),
    "CrossEntropy everything": (
        lambda x: F.cross_entropy(x, classes(x, 255), class_weights(x), ignore_index=255, label_smoothing=0.25),
        [[2, 5, 2, 3, 4]]),
    "BinaryCrossEntropy": (lambda x, t: F.binary_cross_entropy_with_logits(x, hard_sigmoid(t)), [[3, 11], [3, 11]]),
    "BinaryCrossEntropy weighted": (
        lambda x, t: F.binary_cross_entropy_with_logits(x, hard_sigmoid(t), pos_weight=class_weights(x).view(3, 1, 1)),
        [[2, 3, 4, 3], [2, 3, 4, 3]]),
    "BatchNorm": (partial(batch_norm, training=True), [[3, 4, 5], [4], [4]]),
    "BatchNorm evaluating": (partial(batch_norm, training=False), [[3, 4, 5], [4], [4]]),
}
PENALIZED: dict[str, tuple[Layer, list[list[int]]]] = {
    "critic": (partial(critic, training=True), CRITIC),
    "critic evaluating": (partial(critic, training=False), CRITIC),
}


def entropy(targets: list[int], smoothing: float = 0) -> Layer:
    return lambda x: F.cross_entropy(x, torch.tensor(targets), label_smoothing=smoothing)


# A layer, and its one input in full.
KINKS = [-1e18, -100, -3.5, -3, -1, 0, 2, 3, 3.5, 100, 1e18]
EXTREME: dict[str, tuple[Layer, Any]] = {
    name: (SEEDED[name][0], KINKS) for name in ("GELU", "GELUTanh", "HardSwish", "HardSigmoid")
} | {
    "Clip": (SEEDED["Clip"][0], [*KINKS, -INF, INF, NAN]),
    "PReLU": (lambda x: F.prelu(x, torch.tensor([0.25], dtype=x.dtype)), [*KINKS, -INF, INF]),
    "CrossEntropy huge": (entropy([0, 1]), [[2.0**100, -2.0**100, 0], [10000.5, 10000, -10000]]),
    "CrossEntropy masked": (entropy([0, 1]), [[1, -INF, 0], [-INF, 2, -INF]]),
    "CrossEntropy impossible": (entropy([0, 1]), [[-INF, 1, 0], [1, 2, 3]]),
    "CrossEntropy masked and smoothed": (entropy([0, 1], 0.5), [[1, -INF, 0], [1, 2, 3]]),
    "CrossEntropy all ignored": (entropy([-100, -100], 0.5), [[1, -INF, 0], [1, 2, 3]]),
    "CrossEntropy of one class": (entropy([0, 0]), [[1], [-7]]),
    "BinaryCrossEntropy": (lambda x: F.binary_cross_entropy_with_logits(x, torch.full_like(x, 0.25)), KINKS),
}


def seeded_inputs(shapes: list[list[int]], spread: float) -> list[Tensor]:
    return [(filled(SEED_FIRST_INPUT + i, s, torch.float64) * spread).requires_grad_() for i, s in enumerate(shapes)]


def record(shapes: list[list[int]], results: Sequence[Tensor]) -> dict[str, Any]:
    rounded = [d | {key: float(f"{d[key]:.12g}") for key in ("norm", "dot")} for d in map(digest, results)]
    return {"inputs": shapes, "want": rounded}


def twice(layer: Layer, shapes: list[list[int]]) -> dict[str, Any]:
    """The output, the gradients of a cost, and those of the cost plus the squares of the first gradients."""
    inputs = seeded_inputs(shapes, SPREAD)
    y = layer(*inputs)
    cost = (F.silu(y) * filled(SEED_COST, list(y.shape), y.dtype)).sum()
    first = torch.autograd.grad(cost, inputs, create_graph=True)
    second = torch.autograd.grad(cost + sum(grad.square().sum() for grad in first), inputs)
    return record(shapes, [y, *first, *second])


def penalized(layer: Layer, shapes: list[list[int]]) -> dict[str, Any]:
    """A cost with the gradient penalty of a Wasserstein GAN, and its weights' gradients."""
    x, *weights = seeded_inputs(shapes, 1)
    y = layer(x, *weights)
    (dx,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    cost = y.mean() + (dx.flatten(1).norm(dim=1) - 1).square().mean()
    return record(shapes, [cost, *torch.autograd.grad(cost, weights)])


def extreme(layer: Layer, values: Any) -> dict[str, Any]:
    """The output and the gradient of its sum, as text, since JSON has no infinities."""
    x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    y = layer(x)
    tensors = {"x": x, "y": y, "dx": torch.autograd.grad(y.sum(), x)[0]}
    return {"shape": list(x.shape)} | {k: " ".join(map(repr, t.flatten().tolist())) for k, t in tensors.items()}


def section(name: str, solve: Callable[..., dict[str, Any]], cases: dict[str, Any]) -> str:
    lines = (f"  {json.dumps(label)}: {json.dumps(solve(*case))}" for label, case in cases.items())
    return f' "{name}": {{\n' + ",\n".join(lines) + "\n }"


if __name__ == "__main__":
    sections = section("seeded", twice, SEEDED), section("penalized", penalized, PENALIZED)
    print("{\n" + ",\n".join((*sections, section("extreme", extreme, EXTREME))) + "\n}")
