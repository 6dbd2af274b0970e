"""Model selection: cross-validate the predictors over streams, blend them, and refit on all."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.model_selection import GroupKFold
from torch import Tensor, nn

from acclimate.adapters.blend import Blend, Correction, Predictors, blended
from acclimate.adapters.geometry import Geometry
from acclimate.adapters.memory import ClassMemory
from acclimate.adapters.predictors import CANDIDATES
from acclimate.training import distributed
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.ensemble import NETWORKS, Ensemble, EnsembleTrainer
from acclimate.training.prepared import RowsByStream
from acclimate.training.progress import Advance
from acclimate.training.sequences import Orders, held_out_orders, usual_episodes
from acclimate.training.stacking import HeldOut, blend_weights, fit_correction, replay

FOLDS = 3
HELD_OUT_VALUES, FEWEST_HELD_OUT, MOST_HELD_OUT = 300_000, 100, 15_000  # a value is a row's class
SMALL_STREAM = 20  # every stream counts the same, but one with fewer samples than this for less


class Choice(NamedTuple):
    weights: dict[str, tuple[float, float]]  # of each predictor: in the blend, and its static part
    correction: Correction | None
    held_out: dict[str, Any]  # scores, for people

    @property
    def adapts(self) -> bool:
        """Without labels."""
        reads_past = (
            w > 0 and not CANDIDATES[name].static for name, (w, _) in self.weights.items()
        )
        return any(reads_past) or bool(self.correction and self.correction.strengths[0] > 0)


def split(streams: RowsByStream, count: int) -> list[tuple[RowsByStream, RowsByStream]]:
    """Training and held-out streams, in folds of like size."""
    names = np.array(list(streams), object)
    groups = np.arange(len(names)).repeat([len(rows) for rows in streams.values()])
    return [
        tuple({name: streams[name] for name in names[np.unique(groups[part])]} for part in fold)  # type: ignore[misc]
        for fold in GroupKFold(min(count, len(names))).split(groups, groups=groups)
    ]


class Selection:
    """Holds every predictor's held-out answers, so that several blends can be chosen from them.

    A network trains for `steps` in all folds together, and for as many again in the refit. Under
    torchrun every rank makes the same calls, and rank 0 does all but the networks.
    """

    def __init__(
        self, trainer: EnsembleTrainer, streams: RowsByStream, names: Sequence[str], steps: int
    ) -> None:
        self.trainer, self.streams, self.names, self.steps = trainer, streams, names, steps
        if len(streams) == 1:  # stretches of it stand in for streams
            [rows] = streams.values()
            streams = dict(zip("abc", np.array_split(rows, min(FOLDS, len(rows))), strict=False))
        self.splits = split(streams, FOLDS)
        self.fold_steps = -(-steps // len(self.splits))
        networks = len(NETWORKS.keys() & names)
        self.total = networks * (len(self.splits) * self.fold_steps + steps) + len(self.splits) + 1
        self.folds: list[HeldOut] = []

    def cross_validate(self, advance: Advance) -> None:
        for k, (training, held_out) in enumerate(self.splits, 1):

            def advance_fold(doing: str, units: int, k: int = k) -> None:
                advance(f"{doing}, fold {k} of {len(self.splits)}", units)

            networks = self.trainer.networks(training, self.names, self.fold_steps, advance_fold)
            if distributed.is_main():
                self.folds.append(self._resumed(training, held_out, networks))
            advance_fold("Fitting predictors", 1)

    def choose(self, allowed: Sequence[str], memory: bool = True) -> Choice:
        return distributed.on_main(partial(self._choose, allowed, memory))

    def refit(self, names: Sequence[str], advance: Advance) -> Ensemble:
        networks = self.trainer.networks(self.streams, names, self.steps, advance)
        ensemble = distributed.on_main(lambda: self.trainer.fit(self.streams, names, networks))
        advance("Fitting predictors", 1)
        return ensemble

    def assemble(self, ensemble: Ensemble, choice: Choice) -> Blend:
        used = {name: ensemble.networks[name] for name in NETWORKS if name in choice.weights}
        context = self.trainer.context(ensemble.features, used)
        members = {name: ensemble.predictors[name] for name in choice.weights}
        return Blend(
            context,
            Predictors(members, context, self.trainer.classes),
            torch.tensor(list(choice.weights.values())).T.contiguous(),
            ClassMemory(ensemble.geometry),
            choice.correction or Correction(nn.AdaptiveAvgPool1d(1), (0, 0)),
        )

    def _choose(self, allowed: Sequence[str], memory: bool) -> Choice:
        folds, rng = self.folds, self.trainer.rng()
        weights = blend_weights(folds, self.names, allowed)
        # What the reader learns from, and what is reported, comes of weights from the other folds.
        others = [
            blend_weights([fold for fold in folds if fold is not own], self.names, allowed)
            for own in folds
        ]
        answers = [
            blended(w, fold.answers[fold.usual]) for w, fold in zip(others, folds, strict=True)
        ]
        correction, logits = None, [each[:, 0] for each in answers]
        if memory:
            replays = [replay(fold, w, rng) for w, fold in zip(others, folds, strict=True)]
            streams = sum(len(np.unique(fold.streams)) for fold in folds)
            correction, logits = fit_correction(replays, streams, self.trainer.config.seed)

        shares = [fold.geometry.class_shares.log().expand(fold.usual.stop, -1) for fold in folds]
        scores = {"blend": _score(folds, logits), "commonest class": _score(folds, shares)}
        if any(CANDIDATES[name].static for name in allowed):
            scores["static"] = _score(folds, [each[:, 1] for each in answers])
        used = zip(self.names, weights.T.tolist(), strict=True)
        return Choice({name: (w, s) for name, (w, s) in used if w or s}, correction, scores)

    def _resumed(
        self, training: RowsByStream, held_out: RowsByStream, networks: dict[str, Any]
    ) -> HeldOut:
        config, samples = self.trainer.config, self.trainer.data.samples(training)
        if not config.checkpoints:
            return self._answer(training, held_out, networks)
        settings = self.names, config.shared(), self.fold_steps, distributed.size()
        data = samples.x, samples.labels, samples.rows, samples.sizes, *held_out.values()
        checkpoint = Checkpoint(config.checkpoints, *settings, *data)
        if saved := checkpoint.load():
            return _unpacked(saved)
        fold = self._answer(training, held_out, networks)
        checkpoint.save(_packed(fold))
        return fold

    @torch.no_grad()
    def _answer(
        self, training: RowsByStream, held_out: RowsByStream, networks: dict[str, Any]
    ) -> HeldOut:
        trainer, samples = self.trainer, self.trainer.data.samples(held_out)
        ensemble = trainer.fit(training, self.names, networks)
        most = int(np.clip(HELD_OUT_VALUES / trainer.classes, FEWEST_HELD_OUT, MOST_HELD_OUT))
        rng = trainer.rng()
        episodes = usual_episodes(list(held_out.values()), trainer.in_order, most, rng)
        orders = held_out_orders(episodes, samples.labels, trainer.in_order, trainer.timed, rng)
        context = trainer.context(ensemble.features, networks)
        inputs, embedding, usable = trainer.observe(context, orders.rows, orders.lengths)

        stream, labels = samples.stream_of(orders.rows), samples.labels[orders.rows]
        # The refit will know a class that this fold lacked, so such errors must not steer it.
        known = np.isin(labels, samples.labels[np.concatenate(list(training.values()))])
        usual = np.bincount(stream[: orders.lengths[: orders.usual].sum()])
        sizes = samples.sizes[stream]
        importance = known * sizes / (sizes + SMALL_STREAM) / usual[stream]
        return HeldOut(
            orders,
            ensemble.geometry,
            Predictors(ensemble.predictors, context, trainer.classes)(inputs),
            ClassMemory(ensemble.geometry).project(embedding),
            usable,
            torch.tensor(labels),
            stream,
            torch.tensor(importance).float(),
        )


def _score(folds: Sequence[HeldOut], logits: Sequence[Tensor]) -> dict[str, float]:
    """Means over streams, in the usual order and without labels."""
    by_stream = []
    for fold, own in zip(folds, logits, strict=True):
        own, labels = own[fold.usual], fold.labels[fold.usual]
        _, stream, sizes = np.unique(fold.streams[fold.usual], False, True, True)
        losses = nn.functional.cross_entropy(own, labels, reduction="none")
        values = 100.0 * (own.argmax(1) == labels), losses
        by_stream.append([np.bincount(stream, each.numpy()) / sizes for each in values])
    accuracy, log_loss = np.concatenate(by_stream, axis=1).mean(1).tolist()
    return {"accuracy": accuracy, "log_loss": log_loss}


def _packed(fold: HeldOut) -> dict[str, Any]:
    """A checkpoint holds only tensors and plain containers."""
    orders = [torch.as_tensor(each) for each in fold.orders]
    streams = torch.tensor(fold.streams)
    return fold._asdict() | {"orders": orders, "geometry": [*fold.geometry], "streams": streams}


def _unpacked(saved: dict[str, Any]) -> HeldOut:
    *arrays, usual = saved["orders"]
    return HeldOut(**saved)._replace(
        orders=Orders(*(each.numpy() for each in arrays), int(usual)),  # type: ignore[call-arg]
        geometry=Geometry(*saved["geometry"]),
        streams=saved["streams"].numpy(),
    )
