"""Prepared vectors, rows and windows as standardised numbers, for trees and linear models."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.layers import sinh

MARGIN = 0.75  # of a number's range in training; beyond that it is an outlier
HEAVY_TAILED = 30  # kurtosis
MOST_CORRELATED_CHANNELS = 16


class Sample(NamedTuple):
    numbers: Tensor  # N x `numbers`; 0 where missing, and clipped where an outlier
    present: Tensor | None  # 0 where a number is missing, else 1
    indicators: list[Tensor]  # of categories and missing numbers
    usable: Tensor  # N x 1: 0 for a sample with an outlier, which must not enter a context


class Features(nn.Module):
    """For vectors. A subclass has its own way to `measure` a sample."""

    indicators = scores = 0

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        values, present = self.measure(examples)
        values = values if present is None else values.where(present > 0, torch.nan)
        centre = values.nanmean(0).nan_to_num()
        spread = (values - centre).square().nanmean(0).nan_to_num().sqrt()
        scale = torch.where(spread > 1e-6, 1 / spread, 0)
        low, high = ((values - centre) * scale).nan_to_num().aminmax(dim=0)
        self.numbers = len(centre)
        self.centre, self.scale = nn.Buffer(centre), nn.Buffer(scale)
        self.low = nn.Buffer(low - MARGIN * (high - low))
        self.high = nn.Buffer(high + MARGIN * (high - low))

    def measure(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """The numbers before standardising, and which are present if any can be missing."""
        return x, None

    def indicate(self, x: Tensor) -> list[Tensor]:
        return []

    def forward(self, x: Tensor) -> Sample:
        values, present = self.measure(x)
        values = (values - self.centre) * self.scale
        values = values if present is None else values * present
        numbers = values.maximum(self.low).minimum(self.high)
        usable = (numbers == values).float().amin(1, keepdim=True)
        return Sample(numbers, present, self.indicate(x), usable)


class TableFeatures(Features):
    """A row is [numbers, a missing flag for each, categories, the user's own scores]."""

    def __init__(self, examples: Tensor, numeric: int, scores: int) -> None:
        self.numeric, self.scores, self.width = numeric, scores, examples.shape[1]
        # Preparing squashes every column by asinh. Only one with heavy tails gains from that.
        plain = examples[:, :numeric].double().sinh()
        plain = (plain - plain.mean(0)).square()
        self.light_tailed = plain.square().mean(0) <= HEAVY_TAILED * plain.mean(0).square()
        varying = examples[:, numeric : self.width - scores].diff(dim=0).any(0)
        self.indicator_columns = numeric + varying.nonzero()[:, 0]
        self.indicators = len(self.indicator_columns)
        super().__init__(examples)

    def measure(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values, missing = x[:, : self.numeric], x[:, self.numeric : 2 * self.numeric]
        if self.numeric:
            values = torch.where(self.light_tailed.to(x.device), sinh(values), values)
        if self.scores:
            values = torch.cat([values, x[:, self.width - self.scores :]], dim=1)
            missing = functional.pad(missing, (0, self.scores))
        return values, 1 - missing

    def indicate(self, x: Tensor) -> list[Tensor]:
        return [x.index_select(1, self.indicator_columns.to(x.device))] if self.indicators else []


class WindowFeatures(Features):
    """Each channel's mean, log spread and log mean change, and the channels' correlations."""

    def __init__(self, examples: Tensor) -> None:
        _, self.channels, self.length = examples.shape
        row, column = torch.triu_indices(self.channels, self.channels, 1)
        self.pairs = row * self.channels + column
        super().__init__(examples)

    def measure(self, x: Tensor) -> tuple[Tensor, None]:
        mean = x.mean(2, keepdim=True)
        spread = ((x - mean).square().mean(2, keepdim=True) + 1e-4).sqrt()
        change = (x[:, :, 1:] - x[:, :, :-1]).abs().sum(2, keepdim=True) / self.length + 1e-2
        values = [torch.cat([mean, spread.log(), change.log()], dim=1).flatten(1)]
        if 1 < self.channels <= MOST_CORRELATED_CHANNELS:
            standard = (x - mean) / spread
            products = (standard @ standard.transpose(1, 2)).flatten(1)
            values.append(products.index_select(1, self.pairs.to(x.device)))
        return torch.cat(values, dim=1), None
