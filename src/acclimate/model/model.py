"""A trained model, run on ONNX Runtime."""

import os
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from acclimate.model import folder
from acclimate.model.episodes import step_through
from acclimate.model.manifest import Manifest

Floats = NDArray[np.float32]

STEP, EMBED, WEIGHTS = "step.onnx", "embed.onnx", "weights.safetensors"
EMBED_BATCH = 4  # a backbone's activations take tens of megabytes an image, and more is no faster


class Model:
    """A sample passes `prepare`, `embed` and `step`. The model itself holds no stream's state.

    >>> import acclimate
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> data = {"x": x, "label": x[:, 0] > 0, "stream": np.arange(200) % 5}
    >>> acclimate.fit(data, method="uncertainty", steps=5).save("model")
    >>> model = acclimate.load("model")
    >>> state = np.zeros((1, model.state_size), np.float32)  # one new stream
    >>> probabilities, weight, state = model.step(state, model.embed(model.prepare(x[0])[None]))
    >>> model.labels, probabilities.shape
    (('False', 'True'), (1, 2))
    """

    looks_ahead = False

    def __init__(self, manifest: Manifest, parts: Mapping[str, bytes]) -> None:
        self.manifest = manifest
        self.parts = parts
        self.labels = manifest.labels
        self.schema = manifest.schema
        self.preprocessor = manifest.preprocessor
        self.state_size = manifest.state_size
        self.learns = manifest.learns is True
        self._backbones: dict[int | None, onnxruntime.InferenceSession] = {}  # by their threads

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.manifest, dict(self.parts))  # a session cannot be pickled

    def __repr__(self) -> str:
        return f"<Model {self.id}: {self.manifest.method}, {len(self.labels)} classes>"

    @cached_property
    def id(self) -> str:
        """A hash of all that decides an answer. Stored state is filed under it.

        So it must never change for a released model: a field added to the manifest has to stay
        out of the encoding when the model was saved without it (`msgspec.UNSET` does that).
        """
        digest = sha256(msgspec.json.encode(msgspec.structs.replace(self.manifest, training={})))
        for name in sorted(self.parts):
            digest.update(self.parts[name])
        return digest.hexdigest()[:16]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model's folder. A model that is already there is kept in its `previous`."""
        folder.write(Path(path), self.manifest, self.parts)

    def prepare(self, sample: Any) -> NDArray[Any]:
        """One raw sample as the array that the networks take. Raises `SampleError`."""
        return self.preprocessor.sample(sample)

    def embed(self, x: NDArray[Any], threads: int | None = None) -> NDArray[Any]:
        """A batch of prepared samples through the frozen backbone, if there is one."""
        if EMBED not in self.parts:
            return x
        if threads not in self._backbones:
            self._backbones[threads] = open_graph(self.parts[EMBED], threads)
        session, parts = (
            self._backbones[threads],
            np.split(x, range(EMBED_BATCH, len(x), EMBED_BATCH)),
        )
        return np.concatenate([session.run(None, {"x": part})[0] for part in parts])

    def step(
        self,
        state: Floats,
        x: NDArray[Any],
        labels: NDArray[np.int64] | None = None,
        adapt: Floats | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """One embedded sample for each of B streams: probabilities, weights and new states.

        A model that `learns` also takes `labels`, each an index into its own or -1 for none, which
        count after the answer. Where `adapt` is 0 and not 1, only the label changes the state.
        """
        inputs = {"state": state, "x": x}
        if labels is not None:
            inputs["label"] = labels
        if adapt is not None:
            inputs["adapt"] = adapt
        probabilities, weight, state = self._step.run(None, inputs)
        return probabilities, weight, state

    def predict_episodes(
        self, x: NDArray[Any], labels: NDArray[np.int64] | None = None
    ) -> tuple[Floats, Floats]:
        """Probabilities and weights for B x T embedded samples, each row a new stream."""
        return step_through(self, x, labels)

    @cached_property
    def _step(self) -> onnxruntime.InferenceSession:
        # One thread: a step is too small to share out, and spinning workers starve the caller.
        return open_graph(self.parts[STEP], threads=1)


def open_graph(graph: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or cores()  # its own default ignores the affinity
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def load(path: str | PathLike[str]) -> Model:
    """Open a model folder written by `Model.save` or `acclimate fit`."""
    return Model(*folder.read(Path(path)))
