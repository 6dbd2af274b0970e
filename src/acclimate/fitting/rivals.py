"""Two controls: the adaptive model on another stream's context, and per-stream normalisation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from acclimate.data.samples import Samples
from acclimate.model import Model
from acclimate.model.model import Floats
from acclimate.training.episodes import Episodes

PRIOR_SAMPLES = 5  # how firmly a new stream is taken to have the overall mean and spread
SURVEYED = 256


@dataclass(frozen=True)
class Swapped:
    """Answers each stream from the context that another stream has built by then.

    Its samples are pairs of rows of `x`: the one to answer, and the one to adapt to.
    """

    model: Model
    x: NDArray[Any]
    looks_ahead = False

    def predict_episodes(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        episodes, length, _ = x.shape
        state = np.zeros((episodes, self.model.state_size), np.float32)
        probabilities = np.empty((episodes, length, len(self.model.labels)), np.float32)
        weights = np.empty((episodes, length), np.float32)
        for k in range(length):
            probabilities[:, k], *_ = self.model.step(state, self.x[x[:, k, 0]])
            _, weights[:, k], state = self.model.step(state, self.x[x[:, k, 1]])
        return probabilities, weights


def with_donors(samples: Samples, seed: int) -> Samples:
    """The pairs that `Swapped` takes. Each stream's donor is the one before it."""
    rng = np.random.default_rng(seed)
    streams = list(samples.rows_by_stream.values())
    pairs = np.arange(len(samples.x)).repeat(2).reshape(-1, 2)
    for k, rows in enumerate(streams):
        donor = streams[k - 1]
        # Started anywhere, since streams that follow one script would give each other's labels.
        pairs[rows, 1] = np.resize(np.roll(donor, rng.integers(len(donor))), len(rows))
    return replace(samples, x=pairs)


class StreamScaler:
    """Moves each feature or channel of a stream to the overall mean and spread."""

    def __init__(self, training: Samples) -> None:
        self.numeric = training.numeric
        rng = np.random.default_rng(0)
        surveys = (rng.permutation(rows)[:SURVEYED] for rows in training.rows_by_stream.values())
        self.by_stream = np.stack([self.moments(training.x[rows]).mean(0) for rows in surveys])
        self.overall = self.by_stream.mean(0)

    def __call__(self, episodes: Episodes) -> Episodes:
        """For training, where each stream's statistics are known in full."""
        x = self.scale(episodes.x.cpu().numpy(), self.by_stream[episodes.streams.cpu().numpy()])
        return replace(episodes, x=torch.from_numpy(x).to(episodes.x.device))

    def moments(self, x: NDArray[Any]) -> Floats:
        """Each sample's mean and mean square, N x 2 x channels."""
        values = self._by_channel(x)
        return np.stack([values.mean(2), np.square(values).mean(2)], axis=1)

    def scale(self, x: NDArray[Any], moments: Floats) -> NDArray[Any]:
        def centre_and_variance(of: Floats) -> tuple[Floats, Floats]:
            mean, square = of[..., 0, :, None], of[..., 1, :, None]
            return mean, np.maximum(square - mean**2, 0)

        centre, variance = centre_and_variance(moments)
        usual_centre, usual_variance = centre_and_variance(self.overall)
        floor = 0.01 * usual_variance + 1e-12
        gain = np.sqrt((usual_variance + floor) / (variance + floor))
        values = (self._by_channel(x) - centre) * gain + usual_centre
        scaled = x.copy()
        values = values.round().clip(0, 255) if x.dtype == np.uint8 else values
        scaled[:, : self.numeric] = values.reshape(scaled[:, : self.numeric].shape)
        return scaled

    def _by_channel(self, x: NDArray[Any]) -> Floats:
        chosen = x[:, : self.numeric]
        return chosen.reshape(*chosen.shape[:2], x[0, 0].size).astype(np.float32)


@dataclass(frozen=True)
class Normalised:
    """A static model behind a stream's running mean and spread, the current sample included."""

    model: Model
    scaler: StreamScaler
    looks_ahead = False

    def predict_episodes(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        total = PRIOR_SAMPLES * self.scaler.overall.astype(np.float64)
        answers = []
        for k in range(x.shape[1]):
            total = total + self.scaler.moments(x[:, k])
            scaled = self.scaler.scale(x[:, k], total / (PRIOR_SAMPLES + k + 1))
            answers.append(self.model.predict_episodes(scaled[:, None])[0])
        return np.concatenate(answers, axis=1), np.ones(x.shape[:2], np.float32)
