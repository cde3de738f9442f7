"""The seeded numbers that both sides start from, and the digests by which their gradients are compared."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

SEED_BATCH, SEED_TARGETS, SEED_LABELS, SEED_PROBE, SEED_FIRST_WEIGHT = 1, 2, 3, 4, 10


def seeded(seed: int, shape: Sequence[int]) -> Tensor:
    """Go's conv.Seeded: numbers from -1 to 1, in float64."""
    z = (np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return torch.from_numpy((z >> np.uint64(40)).astype(np.float64) / 2**23 - 1).reshape(tuple(shape))


def digest(gradient: Tensor) -> tuple[float, float]:
    """The Euclidean norm, and the dot product with a seeded probe."""
    flat = gradient.cpu().reshape(-1).double()
    return float(flat.norm()), float(flat @ seeded(SEED_PROBE, flat.shape))
