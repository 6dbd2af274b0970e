"""Muon for the wide weight matrices, AdamW for everything else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from acclimate.nn.encoders import CustomEncoder
from acclimate.nn.layers import fast_bfloat16
from acclimate.training.config import TrainConfig


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al. 2024). `torch.optim.Muon` takes no convolutions."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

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


class Optimisers:
    """A module's optimisers, each under the learning-rate schedule."""

    def __init__(self, module: nn.Module, config: TrainConfig, steps: int) -> None:
        def warm_up_and_decay(step: int) -> float:
            return min((step + 1) / (0.05 * steps), 1, (1 - step / steps) / 0.7)

        optimisers = _optimisers(module, config)
        schedulers: list[LRScheduler] = [
            CosineAnnealingLR(each, steps) if config.cosine else LambdaLR(each, warm_up_and_decay)
            for each in optimisers
        ]
        self._parts: list[Any] = [*optimisers, *schedulers]

    def step(self) -> None:
        for part in self._parts:
            part.step()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)


def _optimisers(module: nn.Module, config: TrainConfig) -> list[torch.optim.Optimizer]:
    own = {p for m in module.modules() if isinstance(m, CustomEncoder) for p in m.parameters()}
    wide = {layer.weight for layer in _wide_layers(module)} if config.muon_rate else set()
    built_in = [p for p in module.parameters() if p.requires_grad and p not in own]
    rate, decay = config.learning_rate, config.weight_decay
    groups: list[dict[str, Any]] = [
        {"params": [p for p in built_in if p not in wide and p.ndim > 1]},
        {"params": [p for p in built_in if p.ndim <= 1], "weight_decay": 0},
        # An unknown network may be pretrained, or have no normalisation: go gently.
        {"params": [p for p in module.parameters() if p in own], "lr": rate / 3},
    ]
    betas = (0.9, 0.98 if config.muon_rate else 0.999)
    adam = torch.optim.AdamW(groups, rate, betas, weight_decay=decay, fused=True)
    matrices = [p for p in built_in if p in wide]
    return [adam, Muon(matrices, config.muon_rate or 0, decay)] if matrices else [adam]


def _wide_layers(module: nn.Module) -> list[nn.Linear | nn.Conv2d]:
    """Those that suit Muon: not the thin ones, and not the classifier itself."""
    return [
        layer
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and min(layer.weight.flatten(1).shape) >= 16
        and not name.endswith("output")
    ]
