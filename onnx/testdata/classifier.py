"""Writes classifier.onnx: a tiny residual network with seeded weights, and a free batch and image size."""

from pathlib import Path

import numpy as np

import onnx
from onnx import TensorProto, helper, numpy_helper

SHAPES = {
    "stem.weight": (4, 3, 3, 3),
    "bn.weight": (4,),
    "bn.bias": (4,),
    "bn.running_mean": (4,),
    "bn.running_var": (4,),
    "block.weight": (4, 4, 3, 3),
    "block.bias": (4,),
    "fc.weight": (5, 4),
    "fc.bias": (5,),
}


def main() -> None:
    random = np.random.default_rng(1)
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in SHAPES.items()}
    weights["bn.weight"] += 1
    weights["bn.running_var"] += 1
    node, pads = helper.make_node, [1, 1, 1, 1]
    nodes = [
        node("Conv", ["image", "stem.weight"], ["stem"], "stem", pads=pads),
        node("BatchNormalization", ["stem", *(name for name in SHAPES if name.startswith("bn."))], ["bn"], "bn"),
        node("Relu", ["bn"], ["relu"], "relu"),
        node("MaxPool", ["relu"], ["pool"], "pool", kernel_shape=[3, 3], strides=[2, 2], pads=pads),
        node("Conv", ["pool", "block.weight", "block.bias"], ["block"], "block", pads=pads),
        node("Add", ["block", "pool"], ["sum"], "sum"),
        node("Relu", ["sum"], ["relu2"], "relu2"),
        node("GlobalAveragePool", ["relu2"], ["mean"], "mean"),
        node("Flatten", ["mean"], ["features"], "flatten"),
        node("Gemm", ["features", "fc.weight", "fc.bias"], ["logits"], "fc", transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 5])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_suffix(".onnx"))


if __name__ == "__main__":
    main()
