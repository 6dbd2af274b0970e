"""A graph for samples of many lengths, which takes each row of a batch by itself.

So padding costs nothing and needs no mask, and no answer depends on the rest of its batch.
"""

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from acclimate.training.export import to_onnx


def unpadded(row: Tensor, least: int) -> Tensor:
    """Up to its last value that is not 0, and at least that many."""
    lengths = torch.arange(1, row.shape[0] + 1).float() * row.ne(0).float()
    return row[: lengths.max().clamp(min=least).long()]


def row_by_row(module: nn.Module, traced: Tensor, checked: Tensor) -> bytes:
    """`module` gives 1 x D features for the first row of a batch. The rows differ in length."""
    rows = torch.stack([traced, traced, checked])
    model = onnx.load_from_string(to_onnx(module.eval(), {"row": rows}, ["embedded"]))
    nodes = [
        helper.make_node("Constant", [], ["second_axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["x", "second_axis"], ["rows"]),
        helper.make_node("Scan", ["rows"], ["scanned"], body=model.graph, num_scan_inputs=1),
        helper.make_node("Flatten", ["scanned"], ["features"]),
    ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", len(traced)])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", None])
    model.graph.CopyFrom(helper.make_graph(nodes, "rows", [x], [features]))
    return model.SerializeToString()
