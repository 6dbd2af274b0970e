"""Logistic regression, fitted by scikit-learn."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from acclimate.adapters.examples import Examples

ITERATIONS = 100
ABSENT = -30.0  # the logit of a class that has no examples


def fit_linear(examples: Examples, inverse_penalty: float) -> nn.Linear:
    inputs, labels, weights = (each.numpy() for each in examples[:3])
    layer = nn.utils.skip_init(nn.Linear, inputs.shape[1], examples.classes)
    coefficients, bias = np.zeros(layer.weight.shape), np.full(examples.classes, ABSENT)
    bias[seen := np.unique(labels)] = 0
    if len(seen) > 1:
        model = LogisticRegression(C=inverse_penalty, max_iter=ITERATIONS, tol=3e-4)
        model.fit(inputs, labels, weights)
        rows = seen[-len(model.coef_) :]  # of two classes, it gives only the second's
        coefficients[rows], bias[rows] = model.coef_, model.intercept_
    layer.load_state_dict({"weight": torch.tensor(coefficients), "bias": torch.tensor(bias)})
    return layer
