"""A data set made ready for many trainings: images are decoded, and a backbone is run, once."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset
from acclimate.data.dataset import labels_of
from acclimate.data.labels import Vocabulary
from acclimate.data.samples import Ints, Samples
from acclimate.errors import DataError
from acclimate.messages import natural_sorted
from acclimate.modalities import AnyPreprocessor, fit_preprocessor, prepare_all
from acclimate.model import Manifest, Model
from acclimate.model.model import EMBED, EMBED_BATCH, open_graph
from acclimate.training import distributed
from acclimate.training.backbone import load_backbone
from acclimate.training.export import model_parts
from acclimate.training.progress import progress
from acclimate.training.shapes import examples

RowsByStream = Mapping[str, Ints]

MOST_CLASSES = 10_000
OWN_ENCODER_SIDE = 224


class PreparedData:
    """`own_encoder` keeps images larger than the built-in encoder needs them."""

    def __init__(
        self, data: Dataset, *, backbone: str | None = None, own_encoder: bool = False
    ) -> None:
        self.data, self.backbone = data, backbone
        self.streams: RowsByStream = data.rows_by_stream()
        self.labels = labels_in(data)
        self.preprocessor: AnyPreprocessor
        self._parts: dict[str, bytes] = {}
        if backbone:
            self.preprocessor, self._parts[EMBED] = load_backbone(backbone, data)
        elif own_encoder:
            self.preprocessor = fit_preprocessor(
                data, largest_side=OWN_ENCODER_SIDE, labels=self.labels
            )
        else:
            self.preprocessor = fit_preprocessor(data, labels=self.labels)
        self._all = self.prepare(data)

    def samples(self, streams: Iterable[str] | RowsByStream | None = None) -> Samples:
        """Of all streams, of those named, or of some rows of each. They share one array."""
        if not isinstance(streams, Mapping):
            streams = {name: self.streams[name] for name in streams or self.streams}
        return replace(self._all, rows_by_stream=streams)

    def refitted(self, streams: Iterable[str]) -> Self:
        """With the scales and levels of those streams alone, so that the others are unseen."""
        if self.backbone or self.preprocessor.suffixes:  # too slow to prepare again
            return self
        other, rows = copy.copy(self), np.concatenate([self.streams[name] for name in streams])
        other.preprocessor = fit_preprocessor(self.data.take(rows), labels=self.labels)
        other._all = other.prepare(self.data)
        return other

    def prepare(self, data: Dataset) -> Samples:
        """Any data set, as this one's models take it. A label that they lack is always an error."""
        if not self.preprocessor.shape[0]:
            raise DataError(f"{self.data.source} has no column to learn from")
        cells, known = labels_of(data), Vocabulary(self.labels)
        index = {cell: known.index(cell) for cell in set(cells)}
        unseen = natural_sorted(cell for cell in index if cell and index[cell] < 0)
        index |= {cell: k for k, cell in enumerate(unseen, len(self.labels))}
        return Samples(
            self._embed(data) if self.backbone else prepare_all(self.preprocessor, data),
            np.array([index[cell] for cell in cells]),
            data.rows_by_stream(),
            self.preprocessor.numeric if self.data.schema.kind == "table" else None,
            outputs=np.r_[: len(self.labels), [-1] * len(unseen)] if unseen else None,
            classes=[*self.labels, *unseen],
        )

    def to_model(
        self, module: Any, *, method: str, training: dict[str, Any], **fields: Any
    ) -> Model:
        """Export a module as `model_parts` does. `fields` are further ones of the manifest."""
        if getattr(module, "learns", False):
            fields["learns"] = True
        manifest = Manifest(
            labels=self.labels,
            schema=self.data.schema,
            preprocessor=self.preprocessor,
            method=method,
            state_size=module.state_size,
            backbone=self.backbone,
            training={"acclimate": version("acclimate"), **training},
            **{"preset": "fast", **fields},
        )
        parts = distributed.on_main(lambda: model_parts(module, examples(self._all, 5)))
        return Model(manifest, parts | self._parts)

    def _embed(self, data: Dataset) -> NDArray[Any]:
        graph, features = open_graph(self._parts[EMBED], threads=0), []
        share = np.array_split(np.arange(len(data)), distributed.size())[distributed.rank()]
        with progress(len(share)) as advance:
            for start in range(0, len(share), EMBED_BATCH):
                batch = data.take(share[start : start + EMBED_BATCH])
                features += graph.run(None, {"x": prepare_all(self.preprocessor, batch)})
                advance("Running the backbone", len(batch))
        return np.concatenate([part for parts in distributed.gather(features) for part in parts])


def labels_in(data: Dataset) -> tuple[str, ...]:
    labels = set(labels_of(data))
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise DataError(
            f"{data.source}: a classifier needs 2 to {MOST_CLASSES:,} classes, and the label "
            f"{data.schema.label!r} has {len(labels):,}"
        )
    return tuple(natural_sorted(labels))
