"""Prints the weights that PyTorch's optimizers reach, for package optim's tests.

python pytorch.py > pytorch.json
"""

import json
from typing import Any

import torch

STEPS = 6
RATE = 0.1  # halved after half of the steps

CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "sgd": (torch.optim.SGD, {}),
    "sgd decay": (torch.optim.SGD, {"weight_decay": 0.3}),
    "momentum": (torch.optim.SGD, {"momentum": 0.9}),
    "nesterov decay": (torch.optim.SGD, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.3}),
    "momentum clip": (torch.optim.SGD, {"momentum": 0.9, "clip": 3.0}),
    "adam": (torch.optim.Adam, {}),
    "adam betas epsilon": (torch.optim.Adam, {"betas": (0.5, 0.9), "eps": 0.1}),
    "adam decay clip": (torch.optim.Adam, {"weight_decay": 0.3, "clip": 3.0}),
    "adamw": (torch.optim.AdamW, {}),
    "adamw decay": (torch.optim.AdamW, {"weight_decay": 0.3}),
}


def train(kind: Any, clip: float = 0, **options: Any) -> list[float]:
    """Minimises sum(w**2) + sum(sin(b)) + s**2 in float64, and returns w, b and s end to end."""
    starts = ([[1.0, -2.0], [0.5, 0.25]], [0.5, -1.0, 2.0], 1.5)
    w, b, s = (torch.tensor(start, dtype=torch.float64, requires_grad=True) for start in starts)
    optimizer = kind([w, b, s], lr=RATE, **options)
    for step in range(STEPS):
        if step == STEPS // 2:
            optimizer.param_groups[0]["lr"] = RATE / 2
        optimizer.zero_grad()
        (w.square().sum() + b.sin().sum() + s.square()).backward()
        if clip:
            torch.nn.utils.clip_grad_norm_([w, b, s], clip)
        optimizer.step()
    return [float(number) for weight in (w, b, s) for number in weight.detach().flatten()]


if __name__ == "__main__":
    lines = [f' "{name}": {json.dumps(train(kind, **options))}' for name, (kind, options) in CASES.items()]
    print("{\n" + ",\n".join(lines) + "\n}")
