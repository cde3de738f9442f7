"""Writes the files of PyTorch's that package checkpoint's tests load, and checks that PyTorch loads ours.

python state_dicts.py
"""

import json

import torch
from safetensors.torch import load_file, save_file


class Model(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = torch.nn.Conv2d(2, 3, 3, padding=1, bias=False)
        self.bn1 = torch.nn.BatchNorm2d(3)
        self.conv2 = torch.nn.Conv2d(3, 1, 1, bias=False)
        self.fc = torch.nn.Linear(16, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.fc(self.conv2(self.bn1(self.conv1(x)).relu()).flatten(1))
        return y


def output(state: dict[str, torch.Tensor]) -> list[float]:
    """Evaluates a model with a state, which must have all its keys and no others."""
    model = Model().eval()
    model.load_state_dict(state, strict=True)
    x = torch.arange(128.0).sin().reshape(4, 2, 4, 4)
    return [float(y) for y in model(x).detach().flatten()]


def main() -> None:
    torch.manual_seed(0)
    model = Model()
    torch.nn.init.uniform_(model.bn1.weight, 0.5, 1.5)
    torch.nn.init.normal_(model.bn1.bias)
    model(torch.randn(4, 2, 4, 4) + 1)  # moves the running statistics
    outputs = {}
    for name in ("float32", "float64", "float16", "bfloat16"):
        dtype = getattr(torch, name)
        state = {key: t.to(dtype) if t.is_floating_point() else t for key, t in model.state_dict().items()}
        save_file(state, f"{name}.safetensors", metadata={"format": "pt"})
        outputs[name] = output(state)
    ours = load_file("version1.safetensors")
    outputs["version1"] = output({key: t for key, t in ours.items() if not key.startswith("optimizer.")})
    with open("pytorch.json", "w") as file:
        print(json.dumps(outputs, indent=1), file=file)


if __name__ == "__main__":
    main()
