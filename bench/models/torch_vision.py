"""Two of torchvision's own networks, with seeded weights. internal/testkit/models/torchvision.go has the same in Go."""

import zlib

import torch
from torch import Tensor, nn
from torch_seeded import SEED_FIRST_WEIGHT, seeded

NAMES = ("convnext", "mobilenet")
CLASSES = 1000


def network(name: str, narrowing: int = 1) -> nn.Module:
    """ConvNeXt-T without stochastic depth, or MobileNetV3-Large. Narrowing divides the channels and the classes."""
    from torchvision import models  # only here, since the other models do without it

    if name == "mobilenet":
        return models.mobilenet_v3_large(width_mult=1 / narrowing, num_classes=CLASSES // narrowing)
    widths = [(96 << stage) // narrowing for stage in range(4)]
    stages = map(models.convnext.CNBlockConfig, widths, [*widths[1:], None], (3, 3, 9, 3))
    return models.ConvNeXt(list(stages), stochastic_depth_prob=0, num_classes=CLASSES // narrowing)


def build(name: str, dtype: torch.dtype, narrowing: int) -> tuple[nn.Module, list[Tensor]]:
    model = network(name, narrowing).to(dtype)
    for i, (label, weight) in enumerate(model.named_parameters()):
        values = seeded(SEED_FIRST_WEIGHT + i, weight.shape)
        if label.endswith("layer_scale"):
            weight.data.copy_(0.5 + values / 4)
        elif weight.dim() > 1:
            weight.data.copy_(values * weight[0].numel()**-0.5)
        else:
            weight.data.copy_(values / 8 + label.endswith("weight"))
    return model, list(model.parameters())


def fingerprint(model: nn.Module) -> int:
    """A checksum of the parameters' names and shapes, in lines such as "classifier.2.weight 1000 768"."""
    lines = (" ".join(map(str, [label, *weight.shape])) + "\n" for label, weight in model.named_parameters())
    return zlib.crc32("".join(lines).encode())
