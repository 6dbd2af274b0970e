"""Fitting a blend's weights, and the reader of its class memory, to answers on held-out streams."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.adapters import perceptron
from acclimate.adapters.blend import Correction, blended, labelled_share
from acclimate.adapters.examples import Examples
from acclimate.adapters.geometry import Geometry
from acclimate.adapters.memory import ClassMemory
from acclimate.adapters.predictors import CANDIDATES
from acclimate.adapters.weights import fit_weights
from acclimate.data.samples import Ints
from acclimate.training.sequences import Orders, unroll, with_labels

SHRINKAGE = 0.6  # over the number of streams
STATIC_PRIOR = 2.0  # a static predictor's share of the prior, beside another's 1
LEAST_WEIGHT = 0.03
READER_WIDTH, READER_NOISE, READER_STEPS = 24, 0.25, 250
STRENGTH_PRIOR, STRENGTH_SHRINKAGE = (0.6, 0.9), 0.3


class HeldOut(NamedTuple):
    """One fold's episodes, as seen by parts that were fitted without their streams."""

    orders: Orders
    geometry: Geometry
    answers: Tensor  # N x P x K
    points: Tensor  # N x D, for the class memory
    usable: Tensor  # N x 1
    labels: Tensor
    streams: Ints
    importance: Tensor

    @property
    def usual(self) -> slice:
        return slice(self.orders.lengths[: self.orders.usual].sum())


class Replay(NamedTuple):
    """What the reader would have got, and should have said, along one fold's episodes."""

    evidence: Tensor
    logits: Tensor
    labelled_share: Tensor
    labels: Tensor
    importance: Tensor


def blend_weights(folds: Sequence[HeldOut], names: Sequence[str], allowed: Sequence[str]) -> Tensor:
    """2 x P: of the blend of the `allowed` predictors, and of the blend of their static ones."""
    answers, labels, importance = (
        torch.cat([getattr(fold, name)[fold.usual] for fold in folds])
        for name in ("answers", "labels", "importance")
    )
    shrinkage = SHRINKAGE / sum(len(np.unique(fold.streams)) for fold in folds)

    def fitted(members: Sequence[str]) -> Tensor:
        # With thin evidence, stay near the user's own model, or else near the static predictors.
        prior = torch.tensor([STATIC_PRIOR if CANDIDATES[n].static else 1.0 for n in members])
        if "scores" in members:
            prior = torch.tensor([float(name == "scores") for name in members])
        columns = [names.index(name) for name in members]
        own = fit_weights(
            answers[:, columns], labels, importance, prior=prior / prior.sum(), shrinkage=shrinkage
        )
        kept = own * (own >= LEAST_WEIGHT * own.sum())
        weights = torch.zeros(len(names))
        weights[columns] = kept * own.sum() / kept.sum() if own.any() else prior * 1e-3
        return weights

    static = [name for name in allowed if CANDIDATES[name].static]
    return torch.stack([fitted(allowed), fitted(static or allowed)])


@torch.no_grad()
def replay(fold: HeldOut, weights: Tensor, rng: np.random.Generator) -> Replay:
    """The first rows are the fold's own, without labels."""
    memory, answers = ClassMemory(fold.geometry), blended(weights, fold.answers)
    wrong = answers[:, 0].argmax(1) != fold.labels
    events = with_labels(fold.orders, fold.labels.numpy(), wrong.numpy(), rng)
    at, shown = torch.from_numpy(events.step), torch.from_numpy(events.label + 1)
    adapt = torch.from_numpy(events.answered)[:, None] * fold.usable[at]

    def step(state: Tensor, places: Ints) -> tuple[Tensor, ...]:
        now = torch.from_numpy(places)
        label, sample = functional.one_hot(shown[now], memory.classes + 1)[:, 1:].float(), at[now]
        evidence = memory(state, fold.points[sample], answers[sample], label, adapt[now])
        return evidence.by_class, labelled_share(evidence), evidence.state

    evidence, share = unroll(step, memory.state_size, events.lengths)
    importance = fold.importance[at] * torch.from_numpy(events.shares).float()
    return Replay(evidence, answers[at, 0], share, fold.labels[at], importance)


@torch.no_grad()
def fit_correction(
    replays: Sequence[Replay], streams: int, seed: int
) -> tuple[Correction, list[Tensor]]:
    """The correction, and each fold's corrected logits.

    Each fold gets a reader trained on the others, and what they achieve sets their strength.
    """
    readers = [_reader([r for r in replays if r is not own], seed) for own in replays]
    changes = [reader(own.evidence)[..., 0] for reader, own in zip(readers, replays, strict=True)]
    _, logits, share, labels, importance = map(torch.cat, zip(*replays, strict=True))
    parts = torch.cat([1 - share, share], dim=1)[..., None] * torch.cat(changes)[:, None]
    prior, shrinkage = torch.tensor(STRENGTH_PRIOR), STRENGTH_SHRINKAGE / streams
    strengths = fit_weights(
        parts, labels, importance, prior=prior, shrinkage=shrinkage, offset=logits, largest=1.2
    )
    corrected = (logits + strengths @ parts).split([len(each) for each in changes])
    alone, with_labels = strengths.tolist()
    return Correction(_averaged(readers), (alone, with_labels)), list(corrected)


def _reader(replays: Sequence[Replay], seed: int) -> nn.Sequential:
    evidence, logits, _, labels, importance = map(torch.cat, zip(*replays, strict=True))
    examples = Examples(evidence, labels, importance, logits.shape[1], seed)
    steps = min(READER_STEPS, 20 + len(labels) // 40) if importance.any() else 0
    return perceptron.train(
        examples, hidden=READER_WIDTH, noise=READER_NOISE, steps=steps, logits=logits
    )


def _averaged(readers: Sequence[nn.Sequential]) -> nn.Sequential:
    """One wider network that gives their mean, but for a constant."""
    merged, states = readers[0], [reader.state_dict() for reader in readers]
    for name in "weight", "bias":
        getattr(merged[0], name).data = torch.cat([each[f"0.{name}"] for each in states])
    merged[2].weight.data = torch.cat([each["2.weight"] for each in states], dim=1) / len(states)
    return merged
