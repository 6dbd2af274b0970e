"""What the health monitor watches in each kind of sample.

A module maps N samples to two N x C tensors: a value, which repeats exactly if its source is
frozen, and a magnitude, which a change of unit multiplies.
"""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from acclimate.modalities import Preprocessor, TablePreprocessor, WindowPreprocessor
from acclimate.modalities.scaling import Scaler
from acclimate.model.health import MISSING
from acclimate.nn.layers import sinh

MOST_COLUMNS = 128
FARTHEST_ZERO = 1000  # spreads from the centre; beyond, float32 would lose the column's variation
COMPONENTS = 8


class Signals(nn.Module):
    noun, columns = "column", tuple[str, ...]()
    least: Tensor  # a magnitude up to this is a zero or a gap, which says nothing of the unit


def signals_for(preprocessor: Preprocessor, examples: Tensor) -> Signals:
    if isinstance(preprocessor, WindowPreprocessor):
        return Channels(preprocessor)
    if (
        isinstance(preprocessor, TablePreprocessor)
        and preprocessor.numbers + preprocessor.categories
    ):
        return Columns(preprocessor)
    return Distances(examples)


class Columns(Signals):
    """A table's numbers, and its categories as the numbers of their levels."""

    def __init__(self, table: TablePreprocessor) -> None:
        super().__init__()
        self.columns = (table.numbers + table.categories)[:MOST_COLUMNS]
        count, numbers = len(self.columns), len(table.numbers)
        zero = _zero(table.scaler)[:count]
        zero = torch.cat([zero, torch.zeros(count - len(zero))])
        value, scaled = torch.zeros(2, table.shape[0], count)
        for k in range(min(numbers, count)):
            value[k, k], scaled[k, k] = 1, 1 / table.scaler.knee
        for slot, k in enumerate(table.flagged, numbers):
            if k < count:
                value[slot, k], scaled[slot, k] = MISSING, zero[k].asinh()
        slot = numbers + len(table.flagged)
        for k, levels in zip(range(numbers, count), table.levels, strict=False):
            codes = [code - MISSING if level else 0 for code, level in enumerate(levels)]
            value[slot : slot + len(levels), k] = torch.tensor(codes)
            slot += len(levels)

        used = value.any(dim=1)
        self.used = None if used.all() else nn.Buffer(used.nonzero()[:, 0])
        self.value, self.scaled = nn.Buffer(value[used]), nn.Buffer(scaled[used])
        self.no_level = nn.Buffer(MISSING * (torch.arange(count) >= numbers))
        self.zero, self.least = nn.Buffer(zero), nn.Buffer(1e-5 * zero.abs().clamp(min=1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x if self.used is None else x.index_select(1, self.used)
        return self.no_level.addmm(x, self.value), (sinh(x @ self.scaled) - self.zero).abs()


class Channels(Signals):
    """A window's peak, and its mean magnitude."""

    noun = "channel"

    def __init__(self, window: WindowPreprocessor) -> None:
        super().__init__()
        self.columns = (window.columns or tuple(map(str, range(window.shape[0]))))[:MOST_COLUMNS]
        self.knee, self.too_many = window.scaler.knee, window.shape[0] > MOST_COLUMNS
        zero = _zero(window.scaler)[:MOST_COLUMNS]
        self.zero, self.least = nn.Buffer(zero[:, None]), nn.Buffer(1e-5 * zero.abs().clamp(min=1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x[:, :MOST_COLUMNS] if self.too_many else x
        return x.amax(2), (sinh(x / self.knee) - self.zero).abs().mean(2)


class Distances(Signals):
    """An image's or embedding's squared distances from training's mean: along the principal
    components, and away from them."""

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        x = examples.flatten(1).float()
        self.centre = nn.Buffer(x.mean(0))
        x = x - self.centre
        count = max(1, min(COMPONENTS, min(x.shape) // 2))
        *_, components = randomized_svd(x.numpy(), count, n_iter=2, random_state=0)
        self.components = nn.Buffer(torch.from_numpy(components.T.copy()))
        self.least = nn.Buffer(torch.zeros(2))
        self.floor = 1e-3 * float(x.square().sum(1).mean()) + 1e-12  # above rounding errors

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.flatten(1).float() - self.centre
        along = (x @ self.components).square().sum(1, keepdim=True)
        away = x.square().sum(1, keepdim=True) - along
        distances = torch.cat([along, away.abs()], 1) + self.floor
        return distances, distances


def _zero(scaler: Scaler) -> Tensor:
    """Where a raw 0 lies once the scaler's asinh is undone."""
    spread = np.array(scaler.spread)
    spreads = -np.array(scaler.centre) / np.where(spread > 0, spread, np.inf)
    return torch.tensor(spreads.clip(-FARTHEST_ZERO, FARTHEST_ZERO) / scaler.knee).float()
