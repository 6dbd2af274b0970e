"""In-context risk minimisation (Gupta et al. 2024): a transformer reads the stream's history."""

import torch
from torch import Tensor, nn

from acclimate.bench.methods.base import Run, by_episode
from acclimate.bench.methods.context import Contextual, shared_networks

LAYERS, WIDTH, HEADS = 3, 128, 4


class Icrm(Contextual):
    """One causal transformer feeds the warp, and another the head. Both see up to 50 samples."""

    def __init__(self, run: Run) -> None:
        super().__init__(shared_networks(run, _History))


class _History(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.embed = nn.Linear(size, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.read = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, size))

    def forward(self, own: Tensor, _: Tensor) -> Tensor:
        tokens = self.embed(by_episode(own))
        length = tokens.shape[1]
        later = torch.ones(length, length, dtype=torch.bool, device=own.device).triu(1)
        for layer in self.layers:
            tokens = layer(tokens, later, is_causal=True)
        return self.read(tokens).flatten(0, 1)
