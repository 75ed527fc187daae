"""A tiny ONNX graph and its card, made without PyTorch."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WINDOW = (-200, 600)


def save_card(path, **fields):
    usual = {"dimensions": 2, "axes": "SPL", "channels": [{"hu": WINDOW}], "activation": "sigmoid"}
    path.write_text(json.dumps({"format_version": 1} | usual | fields))


def threshold_graph(path, channels=1, bias=-4.0):
    """Marks bright voxels that have a darker one on one side, so a mirror would show."""
    kernel = np.zeros((1, channels, 3, 3), np.float32)
    kernel[0, 0, 1, 1], kernel[0, 0, 0, 2] = 12, -8
    kernel[0, 1:, 1, 1] = 1
    weights = {"kernel": kernel, "bias": np.float32([bias])}
    ct, logits = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", planes, "rows", "columns"])
        for name, planes in (("ct", channels), ("logits", 1))
    )
    graph = helper.make_graph(
        [helper.make_node("Conv", ["ct", *weights], ["logits"], pads=[1] * 4)],
        *("edges", [ct], [logits]),
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path
