import numpy as np
import onnx
import pytest
import torch
from torch import nn

import acclimate
from acclimate.model.model import STEP
from acclimate.nn import Step
from acclimate.training.export import to_onnx
from acclimate.training.prepared import PreparedData


class Stump(torch.autograd.Function):
    """1 where the first column is above zero, as an operator of ai.onnx.ml."""

    @staticmethod
    def forward(context, x):
        return (x[:, :1] > 0).float()

    @staticmethod
    def symbolic(graph, x):
        return graph.op(
            "ai.onnx.ml::TreeEnsembleRegressor",
            x,
            n_targets_i=1,
            nodes_treeids_i=[0, 0, 0],
            nodes_nodeids_i=[0, 1, 2],
            nodes_featureids_i=[0, 0, 0],
            nodes_modes_s=["BRANCH_LEQ", "LEAF", "LEAF"],
            nodes_values_f=[0.0, 0.0, 0.0],
            nodes_truenodeids_i=[1, 0, 0],
            nodes_falsenodeids_i=[2, 0, 0],
            target_treeids_i=[0, 0],
            target_nodeids_i=[1, 2],
            target_ids_i=[0, 0],
            target_weights_f=[0.0, 1.0],
        ).setType(x.type().with_sizes([None, 1]))


class Counter(nn.Module):
    """Counts samples and labels."""

    state_size, learns = 2, True

    def forward(self, state, x, label, adapt):
        yes = Stump.apply(x)
        state = state + torch.stack([adapt, (label >= 0).float()], dim=1)
        return Step(torch.cat([1 - yes, yes], dim=1), adapt, state, x)


def test_any_module_exports_with_optional_labels_and_trees(table):
    data = PreparedData(acclimate.read(table))
    model = data.to_model(Counter(), method="counter", training={})
    onnx.checker.check_model(model.parts[STEP])
    x, state = data.samples().x[:4], np.zeros((4, 2), np.float32)
    probabilities, _, after = model.step(state, x)
    assert model.learns
    assert np.array_equal(probabilities[:, 1], x[:, 0] > 0)
    assert after.tolist() == [[1, 0]] * 4
    labels, adapt = np.array([-1, 0, 1, -1]), np.float32([1, 1, 0, 0])
    assert model.step(state, x, labels, adapt)[2].tolist() == [[1, 0], [1, 1], [0, 1], [0, 0]]
    assert model.step(state, x, labels)[2].tolist() == [[1, 0], [1, 1], [1, 1], [1, 0]]


def test_weights_past_two_gigabytes_are_named_as_the_cause():
    huge = nn.Linear(30_000, 30_000, device="meta")
    with pytest.raises(acclimate.ModelError, match=r"take 3\.4 GB.*at most 2 GB"):
        to_onnx(huge, {"x": torch.zeros(3, 30_000)}, ["y"])
