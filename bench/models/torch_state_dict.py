#!/usr/bin/env python3
"""PyTorch's side of `models -state-dict`, for one of torchvision's networks. The safetensors files in the folder are:

theirs   a random state dict, which the task "save" writes
results  findconv's outputs from it in evaluation and then in training, and its gradients
ours     the state dict that findconv saved after those two runs

The task "check" compares each element of the last two with what PyTorch computes in float64.
"""

import argparse
import sys
from pathlib import Path

import torch
import torch_vision
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch_seeded import SEED_BATCH, seeded

OUTPUT_TOLERANCE = 1e-4
# These two are as in internal/testkit/models/record.go, which gives the reasons.
GRADIENT_TOLERANCE, NORM_FLOOR = 5e-2, 1e-4


def without_dropout(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    return model


def random_state(name: str, batch: Tensor) -> dict[str, Tensor]:
    """PyTorch's initial values would hide mistakes: its biases are 0, and its layer scales 1e-6."""
    torch.manual_seed(0)
    model = torch_vision.network(name)
    for label, weight in model.named_parameters():
        if weight.dim() == 1 or label.endswith("layer_scale"):
            weight.data.uniform_(*((-0.25, 0.25) if label.endswith("bias") else (0.5, 1.5)))
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    model(torch.rand_like(batch) * 2 - 1)  # which leaves that batch's statistics
    return dict(model.state_dict())


def results(model: nn.Module, batch: Tensor) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Returns the outputs and the gradients."""
    with torch.no_grad():
        evaluation = model.eval()(batch)
    training = without_dropout(model).train()(batch)
    nn.functional.cross_entropy(training, torch.arange(len(batch)) * 7 % 10).backward()
    gradients = {label: weight.grad for label, weight in model.named_parameters()}
    return {"evaluation": evaluation, "training": training.detach()}, gradients


def agrees(title: str, got: dict[str, Tensor], want: dict[str, Tensor], tolerance: float, floor: float = 0) -> bool:
    least = floor * max(float(tensor.norm()) for tensor in want.values())
    errors = {label: float(((got[label] - tensor).norm() / max(float(tensor.norm()), least)).nan_to_num(torch.inf))
              for label, tensor in want.items()}
    worst = max(errors, key=errors.__getitem__)
    print(f"{title}: the worst relative error of {len(errors)} is {errors[worst]:.1e}, in {worst}; limit {tolerance:g}")
    return errors[worst] <= tolerance


def check(name: str, folder: Path, batch: Tensor) -> bool:
    model, reloaded = torch_vision.network(name).double(), torch_vision.network(name)
    model.load_state_dict(load_file(folder / "theirs.safetensors"))
    reloaded.load_state_dict(load_file(folder / "ours.safetensors"), strict=True)
    outputs, gradients = results(model, batch)
    state = {label: tensor for label, tensor in model.state_dict().items() if tensor.is_floating_point()}
    ours = load_file(folder / "results.safetensors")
    return all([
        agrees(f"{name}, outputs", ours, outputs, OUTPUT_TOLERANCE),
        agrees(f"{name}, gradients", ours, gradients, GRADIENT_TOLERANCE, NORM_FLOOR),
        agrees(f"{name}, our state dict, loaded strictly", reloaded.state_dict(), state, OUTPUT_TOLERANCE),
    ])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=("save", "check"))
    parser.add_argument("model", choices=torch_vision.NAMES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shape", type=int, nargs=4)
    args = parser.parse_args()
    batch = seeded(SEED_BATCH, args.shape)
    if args.task == "save":
        save_file(random_state(args.model, batch.float()), args.folder / "theirs.safetensors")
    elif not check(args.model, args.folder, batch):
        sys.exit("an error is over its limit")


if __name__ == "__main__":
    main()
