"""Muon for the wide weight matrices, AdamW for everything else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from acclimate.nn.bodies import OwnBody
from acclimate.nn.layers import fast_bfloat16
from acclimate.training.recipe import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al. 2024). `torch.optim.Muon` takes no convolutions."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                # Channels last is how convolutions lie in memory, so these are not copies.
                values, gradient = weight.movedim(1, -1), weight.grad.movedim(1, -1).flatten(1)
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(gradient)
                momentum = state["momentum"].lerp_(gradient, 0.1)
                update = _orthogonalise(gradient.lerp(momentum, 0.9)).float()
                values.mul_(1 - group["lr"] * group["weight_decay"])
                values.sub_(update.reshape(values.shape), alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    matrix = matrix / (matrix.norm() + 1e-7)
    matrix = matrix.bfloat16() if fast_bfloat16(matrix.device) else matrix
    for _ in range(4):
        gram = matrix.T @ matrix if tall else matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        polynomial.diagonal().add_(3.4445)
        matrix = matrix @ polynomial if tall else polynomial @ matrix
    return matrix


def optimisers_for(method: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each group's `peak` is the rate that the schedule scales."""
    own = {p for m in method.modules() if isinstance(m, OwnBody) for p in m.parameters()}
    hidden = {layer.weight for layer in _wide_layers(method)} if recipe.muon_rate else set()
    matrices: list[Tensor] = []
    decayed: list[Tensor] = []
    plain: list[Tensor] = []
    for weight in method.parameters():
        if not weight.requires_grad or weight in own:
            continue
        if weight in hidden:
            matrices.append(weight)
        else:
            (decayed if weight.ndim > 1 else plain).append(weight)
    rate, decay = recipe.learning_rate, recipe.weight_decay
    groups: list[dict[str, Any]] = [
        {"params": decayed, "peak": rate},
        {"params": plain, "peak": rate, "weight_decay": 0},
        # An unknown network may be pretrained, or have no normalisation: go gently.
        {"params": [p for p in method.parameters() if p in own], "peak": rate / 3},
    ]
    betas = (0.9, 0.98 if recipe.muon_rate else 0.999)
    adam = torch.optim.AdamW(groups, rate, betas, weight_decay=decay, fused=True)
    if not matrices:
        return [adam]
    return [adam, Muon([{"params": matrices, "peak": recipe.muon_rate}], 0, decay)]


def _wide_layers(method: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """Those that suit Muon: not the thin ones, and not the classifier itself."""
    return [
        layer
        for name, layer in method.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and min(layer.weight.flatten(1).shape) >= 16
        and not name.endswith("output")
    ]
