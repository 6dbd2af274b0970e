"""Boosted trees, fitted by LightGBM, and exported as one operator of ONNX."""

import math
from collections import defaultdict
from typing import Any

import lightgbm
import numpy as np
import torch
from torch import Tensor, nn

from acclimate.adapters.examples import Examples

CLASSES = 50  # every round grows a tree for each
ZERO = np.float32(1e-35)  # LightGBM reads any input up to this size as 0


def fit_trees(examples: Examples) -> "Trees":
    """Its length follows from the data's size, since the blend calibrates whatever comes out."""
    (count, width), classes = examples.inputs.shape, examples.classes
    settings = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "learning_rate": 0.08,
        "num_leaves": int(np.clip(math.sqrt(count) / 6, 15, 31)),
        "min_data_in_leaf": int(np.clip(count / 10, 2, 20)),
        "extra_trees": True,  # random thresholds suffer less from a new stream's shift
        "feature_fraction": min(0.7, 3 / math.sqrt(width)),
        "lambda_l2": 1,
        "max_bin": 31 if count < 20_000 else 127,
        "seed": examples.seed % 2**31,
        "num_threads": 1,  # so that the cores decide nothing; predictors are fitted side by side
        "force_col_wise": True,
        "verbose": -1,
    }
    inputs, labels, weights = (each.contiguous().numpy() for each in examples[:3])
    rounds = int(np.clip(1.5 * math.sqrt(count), 100, 300))
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, labels, weight=weights), rounds)
    return Trees(booster, classes)


class Trees(nn.Module):
    """LightGBM answers in PyTorch, so the check of an exported graph is against LightGBM."""

    def __init__(self, booster: lightgbm.Booster, classes: int) -> None:
        super().__init__()
        self.booster, self.classes = booster, classes

    def forward(self, inputs: Tensor) -> Tensor:
        return _TreeEnsemble.apply(inputs, self)

    def logits(self, inputs: Tensor) -> Tensor:
        scores = self.booster.predict(inputs.detach().numpy(), raw_score=True, num_threads=1)
        logits = torch.tensor(scores, dtype=torch.float32).view(len(inputs), -1)
        return nn.functional.pad(logits, (self.classes - logits.shape[1], 0))

    def attributes(self) -> dict[str, list[Any]]:
        """Of ONNX's TreeEnsembleRegressor. The suffixes give PyTorch's exporter their types."""
        table: dict[str, list[Any]] = defaultdict(list)

        def append(**values: Any) -> None:
            for name, value in values.items():
                table[name].append(value)

        for k, tree in enumerate(self.booster.dump_model()["tree_info"]):
            nodes = [tree["tree_structure"]]
            for place, node in enumerate(nodes):  # it grows as children are found
                leaf = "leaf_value" in node
                append(
                    nodes_treeids_i=k,
                    nodes_nodeids_i=place,
                    nodes_modes_s="LEAF" if leaf else "BRANCH_LEQ",
                    nodes_featureids_i=node.get("split_feature", 0),
                    nodes_values_f=_rounded_down(node.get("threshold", 0.0)),
                    nodes_truenodeids_i=0 if leaf else len(nodes),
                    nodes_falsenodeids_i=0 if leaf else len(nodes) + 1,
                )
                if not leaf:
                    nodes += node["left_child"], node["right_child"]
                    continue
                append(
                    target_treeids_i=k,
                    target_nodeids_i=place,
                    target_ids_i=1 if self.classes == 2 else k % self.classes,
                    target_weights_f=float(node["leaf_value"]),
                )
        return table


def _rounded_down(threshold: float) -> float:
    """To a float32 that every float32 input lies on the same side of."""
    nearest = np.float32(threshold)
    too_high = float(nearest) > threshold or nearest == -ZERO
    return float(np.nextafter(nearest, -np.inf) if too_high else nearest)


class _TreeEnsemble(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, trees: Trees) -> Tensor:
        return trees.logits(inputs)

    @staticmethod
    def symbolic(graph: Any, inputs: Any, trees: Trees) -> Any:
        operator = "ai.onnx.ml::TreeEnsembleRegressor"
        logits = graph.op(operator, inputs, n_targets_i=trees.classes, **trees.attributes())
        return logits.setType(inputs.type().with_sizes([None, trees.classes]))
