"""Tables and embeddings: a small network behind a shift that the stream's running mean sets."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.encoders.base import AdaptableEncoder, InputTransform
from acclimate.nn.layers import dense
from acclimate.nn.outliers import OutlierWeight

MOST_MEANS = 64  # keeps the state under 2 kB
MOST_BINS = 512
HIDDEN = 192


class VectorEncoder(AdaptableEncoder):
    """Hidden features, beside the input itself so that a linear rule is easy to learn."""

    mean: Tensor
    scale: Tensor
    directions: Tensor

    def __init__(self, examples: Tensor, relevance: Tensor, flagged: bool = False) -> None:
        """`relevance` has a factor for each numeric column. Those come first, then any flags."""
        super().__init__(outlier_weight := OutlierWeight(examples, relevance, flagged))
        numeric = len(relevance)
        self.register_buffer("scale", torch.cat([relevance, outlier_weight.trained[numeric:]]))
        self.register_buffer("mean", examples.mean(0))
        examples = self.normalise(examples)
        self.inputs = examples.shape[1]
        self.register_buffer("directions", _main_directions(examples, numeric))
        bins = min(12, MOST_BINS // max(numeric, 1))
        self.piecewise = (
            PiecewiseLinear(examples[:, :numeric], bins, relevance)
            if numeric and bins >= 4
            else None
        )
        width = self.inputs + (numeric * bins if self.piecewise else 0)
        self.layers = nn.Sequential(dense(width, HIDDEN), nn.Dropout(0.4))
        self.outputs = self.inputs + HIDDEN

    def normalise(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale

    def forward(self, x: Tensor) -> Tensor:
        expanded = x if self.piecewise is None else torch.cat([x, self.piecewise(x)], dim=1)
        return torch.cat([x, self.layers(expanded)], dim=1)

    def context_network(self) -> nn.Module:
        return dense(self.inputs, self.context_outputs)

    def input_transform(self) -> InputTransform:
        return Recentre(self.directions)


class PiecewiseLinear(nn.Module):
    """Each number as soft steps between its quantiles, so that thresholds are easy to learn."""

    starts: Tensor
    slopes: Tensor
    heights: Tensor

    def __init__(self, examples: Tensor, count: int, heights: Tensor) -> None:
        super().__init__()
        edges = examples.quantile(torch.linspace(0, 1, count + 1), dim=0).T
        self.numeric = examples.shape[1]
        self.register_buffer("starts", edges[:, :-1].contiguous())
        self.register_buffer("slopes", 1 / edges.diff().maximum(heights[:, None] / 100))
        self.register_buffer("heights", heights[:, None].clone())

    def forward(self, x: Tensor) -> Tensor:
        steps = ((x[:, : self.numeric, None] - self.starts) * self.slopes).clamp(0, 1)
        return ((steps - 0.5) * self.heights).flatten(1)


class Recentre(InputTransform):
    """Subtracts a chosen share of each running mean, along the data's main directions."""

    directions: Tensor
    controls = 3  # one for each sum

    def __init__(self, directions: Tensor) -> None:
        super().__init__()
        self.means = len(directions)
        self.register_buffer("directions", directions, persistent=False)
        self.reach = nn.Parameter(torch.ones(self.means))

    def statistics(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.directions)

    def forward(self, x: Tensor, controls: Tensor, running_means: Tensor) -> Tensor:
        shift = (controls[:, None] @ running_means).flatten(1) * self.reach
        return x - shift @ self.directions


def _main_directions(examples: Tensor, numeric: int) -> Tensor:
    """Orthonormal rows that span as much of the numeric columns as the state has room for."""
    count = numeric or examples.shape[1]
    if count <= MOST_MEANS:
        return torch.eye(count, examples.shape[1])
    _, _, axes = torch.pca_lowrank(examples[:, :count], min(MOST_MEANS, len(examples)))
    return functional.pad(axes.T, (0, examples.shape[1] - count)).contiguous()
