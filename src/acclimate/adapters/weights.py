"""Fitting the weights of a sum of logits to held-out answers."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor


def fit_weights(
    logits: Tensor,
    labels: Tensor,
    importance: Tensor,
    *,
    prior: Tensor,
    shrinkage: float,
    offset: Tensor | float = 0.0,
    largest: float | None = None,
) -> Tensor:
    """For N x P x K `logits`, the P weights from 0 to `largest` with the least log loss.

    They are shrunk towards `prior`. Without a `largest`, its shape and its sum count apart.
    """
    if not importance.any():
        return prior
    importance, rows = importance / importance.sum(), torch.arange(len(labels))

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        answers = (offset + (weights[:, None] * logits).sum(1)).log_softmax(1)
        loss = -(importance.double() * answers[rows, labels]).sum()
        scale = 1 if largest else weights.sum()
        distance = (weights - scale * prior).square().sum() + (scale - 1) ** 2
        # The logarithm makes the shrinkage mean the same for easy data as for hard.
        total = (loss + 1e-3).log() + shrinkage * distance
        return total.item(), torch.autograd.grad(total, weights)[0].double().numpy()

    bounds = [(0, largest)] * len(prior)
    with torch.enable_grad():
        best = minimize(objective, prior.double().numpy(), jac=True, bounds=bounds, tol=1e-5)
    return torch.tensor(best.x, dtype=torch.float32)
