"""The class memory: for each class, decaying sums of the stream's samples and counts of them.

An unlabelled sample is shared among the classes by its probabilities, with the paper's weight
u = exp(-beta H). A labelled one goes to its own class with u = 1, in sums of their own.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.adapters.geometry import Geometry

BETA = 2.0  # for an entropy H that runs from 0 to 1
SUM_DECAYS = 0.98, 0.96  # of a class's unlabelled and labelled sums, for each sample that it gets
# Two readings of the sums: mostly the unlabelled samples, and mostly the labelled ones.
READINGS = (0.3, 1.0), (0.02, 1.0)

BLEND, STATIC, LABEL, ERROR = range(4)
COUNTS = (  # what each adds up, and its decay for each sample and for each label
    (BLEND, 0.5, 1),
    (BLEND, 0.9, 1),
    (BLEND, 0.99, 1),
    (STATIC, 0.8, 1),  # it shows a run of one class, which misleads the running means
    (LABEL, 0.5, 1),
    (LABEL, 0.9, 1),
    (LABEL, 1, 0.98),
    (ERROR, 1, 0.98),  # the label, less the static probabilities
)
FEWEST_DIRECTIONS, MOST_DIRECTIONS = 8, 32


def directions_within(taken: int, classes: int) -> int:
    """As many as keep a state within 4 kB, or 32 kB past 20 classes, if `taken` floats are gone."""
    room = ((1024 if classes <= 20 else 8192) - taken) // classes
    return min(max((room - len(COUNTS)) // 2 - 1, FEWEST_DIRECTIONS), MOST_DIRECTIONS)


class Evidence(NamedTuple):
    by_class: Tensor  # N x K x F, each of about unit size, for a network that all classes share
    labels_seen: Tensor  # N x 1, decayed
    weight: Tensor  # N x 1
    state: Tensor


class ClassMemory(nn.Module):
    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        projection, means, shift_variance, look_variance, shares = geometry
        self.classes, self.size = means.shape
        self.sizes = [2 * self.classes * (self.size + 1), len(COUNTS) * self.classes]
        self.state_size = sum(self.sizes)
        # One more direction, in which every sample lies at 1, makes each sum count its own weight.
        self.projection = nn.Buffer(functional.pad(projection, (0, 1)))
        self.class_means = nn.Buffer(functional.pad(means, (0, 1), value=-1))
        self.shift_precision = nn.Buffer(functional.pad(1 / shift_variance, (0, 1), value=1e9))
        self.look_variance = nn.Buffer(functional.pad(look_variance, (0, 1)))
        self.shares = nn.Buffer(shares)
        self.readings = nn.Buffer(torch.tensor(READINGS))
        self.sum_rates = nn.Buffer(torch.tensor(SUM_DECAYS).log()[:, None, None])
        sources, *decays = zip(*COUNTS, strict=True)
        self.sources = nn.Buffer(functional.one_hot(torch.tensor(sources)).float())
        self.count_rates = nn.Buffer(torch.tensor(decays).log().T.contiguous())

    def project(self, embedding: Tensor) -> Tensor:
        return embedding @ self.projection

    def forward(
        self, state: Tensor, point: Tensor, answers: Tensor, label: Tensor, adapt: Tensor
    ) -> Evidence:
        """What the stream's past says of each class, and then the sample added to that past.

        `point` is the projected sample, and `answers`, N x 2 x K, the log-probabilities of the
        blend and of its static part. `label` is one-hot or all zeros. Where `adapt`, N x 1, is 0,
        only the label is added.
        """
        sums, counts = state.split(self.sizes, dim=1)
        counts = counts.reshape(-1, len(COUNTS), self.classes)
        offsets = point[:, None, None] - self.class_means  # N x 1 x K x D
        probabilities = answers.exp()
        mixes, labels_seen = self._class_mixes(counts)
        evidence = [answers / 3, probabilities, *self._distances(sums, offsets), *mixes]

        guess = probabilities.mean(1, keepdim=True)
        weight = ((guess * guess.log()).sum(2) * (BETA / math.log(self.classes))).exp()
        adapt, label = adapt[:, None], label[:, None]
        added = torch.cat([guess * (weight[:, None] * adapt), label], dim=1)[..., None]
        sums = sums.reshape(-1, 2, self.classes, self.size + 1)
        sums = (added * self.sum_rates).exp() * sums + added * offsets

        labelled = label.sum(2, keepdim=True)
        error = label - labelled * probabilities[:, 1:]
        kept = (self.count_rates @ torch.cat([adapt, labelled], dim=1)).exp()
        counts = kept * counts + self.sources @ torch.cat([adapt * probabilities, label, error], 1)

        state = torch.cat([sums.flatten(1), counts.flatten(1)], dim=1)
        return Evidence(torch.cat(evidence, dim=1).transpose(1, 2), labels_seen, weight, state)

    def _distances(self, sums: Tensor, offsets: Tensor) -> list[Tensor]:
        """From the sample to where each class is likeliest to lie in this stream."""
        sums = self.readings @ sums.reshape(-1, 2, self.sizes[0] // 2)
        sums = sums.reshape(-1, 2, self.classes, self.size + 1)
        mass = sums[..., self.size :]
        doubt = 1 / (1 + mass * self.look_variance)  # what is still unknown of a class's look
        sums, unknown = sums * doubt, self.look_variance * doubt
        precision = self.shift_precision + (mass * doubt).sum(2, keepdim=True)
        shift = sums.sum(2, keepdim=True) / precision
        misses = offsets - shift * doubt - sums * self.look_variance
        distances = (misses * misses / (1 + unknown)).sum(3)
        relative = (distances / -4).log_softmax(2)
        return [
            (1 - relative).log(),
            (distances / self.size).log(),
            (1 + mass[..., 0]).log() / 3,
        ]

    def _class_mixes(self, counts: Tensor) -> tuple[list[Tensor], Tensor]:
        """How much commoner each class is in this stream than in training."""
        counts, errors = counts.split([len(COUNTS) - 1, 1], dim=1)
        totals = counts.sum(2, keepdim=True)
        labels_seen = totals[:, -1:]
        ratios = ((counts / self.shares + 0.5) / (totals + 0.5)).log() / 2
        return [ratios, 4 * errors / (labels_seen + 5)], labels_seen[:, 0]
