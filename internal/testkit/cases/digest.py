#!/usr/bin/env python3
"""Fill in the "want" digests of a case file, in place, from PyTorch. cases.go gives the format."""

import json
import math
import sys
from typing import Any

import numpy as np
import torch

SEED_X, SEED_W, SEED_DY, SEED_PROBE = 1, 2, 3, 4
CHUNK = 1 << 22
LARGE = 1 << 26  # past this many elements, PyTorch's float64 convolution needs too much memory


def values(seed: int, start: int, stop: int) -> np.ndarray:
    z = np.arange(start, stop, dtype=np.uint64) + np.uint64(seed << 40)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (z >> np.uint64(40)).astype(np.float64) / 2**23 - 1


def filled(seed: int, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    flat = torch.empty(math.prod(shape), dtype=dtype)
    for start in range(0, len(flat), CHUNK):
        stop = min(start + CHUNK, len(flat))
        flat[start:stop] = torch.from_numpy(values(seed, start, stop))
    return flat.reshape(shape)


def digest(tensor: torch.Tensor) -> dict[str, Any]:
    flat = tensor.detach().reshape(-1).numpy()
    squares = dot = 0.0
    for start in range(0, len(flat), CHUNK):
        part = flat[start:start + CHUNK].astype(np.float64)
        squares += float(part @ part)
        dot += float(part @ values(SEED_PROBE, start, start + len(part)))
    return {"shape": list(tensor.shape), "norm": math.sqrt(squares), "dot": dot}


def solve(case: dict[str, Any]) -> dict[str, Any]:
    dtype = torch.float32 if math.prod(case["x"]) > LARGE else torch.float64
    x = filled(SEED_X, case["x"], dtype).requires_grad_()
    w = filled(SEED_W, case["w"], dtype).requires_grad_()
    y = torch.convolution(x, w, None, case["stride"], case["pad"], case["dilation"], case["transposed"],
                          case.get("output_pad", [0] * len(case["pad"])), case["groups"])
    y.backward(filled(SEED_DY, list(y.shape), dtype))
    return {"y": digest(y), "dx": digest(x.grad), "dw": digest(w.grad)}


def main(path: str) -> None:
    with open(path) as file:
        cases = [case | {"want": solve(case)} for case in json.load(file)]
    with open(path, "w") as file:
        file.write("[\n " + ",\n ".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main(sys.argv[1])
