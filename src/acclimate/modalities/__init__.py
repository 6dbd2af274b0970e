"""Raw samples to the arrays that the networks take; the same code in training and serving.

A kind of input is one module here, with a subclass of `Preprocessor` that `AnyPreprocessor` names.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Indices
from acclimate.data.scratch import on_disk
from acclimate.errors import DataError
from acclimate.modalities.base import Preprocessor
from acclimate.modalities.image import ImagePreprocessor
from acclimate.modalities.sound import SoundPreprocessor
from acclimate.modalities.table import TablePreprocessor
from acclimate.modalities.text import TextPreprocessor
from acclimate.modalities.vector import VectorPreprocessor
from acclimate.modalities.window import WindowPreprocessor

__all__ = [
    "MODALITIES",
    "AnyPreprocessor",
    "ImagePreprocessor",
    "Preprocessor",
    "SoundPreprocessor",
    "TablePreprocessor",
    "TextPreprocessor",
    "VectorPreprocessor",
    "WindowPreprocessor",
    "fit_preprocessor",
    "prepare_all",
]

AnyPreprocessor = (
    ImagePreprocessor
    | SoundPreprocessor
    | TablePreprocessor
    | TextPreprocessor
    | VectorPreprocessor
    | WindowPreprocessor
)
MODALITIES = {each.__struct_config__.tag: each for each in get_args(AnyPreprocessor)}

IN_MEMORY_BYTES = 256 << 20
CHUNK_VALUES = 1 << 20


def fit_preprocessor(
    data: Dataset, *, largest_side: int = 48, labels: Sequence[str] | None = None
) -> AnyPreprocessor:
    """Learn sizes, scales and levels from `data` alone.

    `labels` are the model's, for which a row's scores are taken; by default, all that were read.
    """
    if not len(data):
        raise DataError(f"{data.source}: there are no samples to learn from")
    return MODALITIES[data.schema.kind].fit(data, largest_side=largest_side, labels=labels)


def prepare_all(preprocessor: Preprocessor, data: Dataset) -> NDArray[Any]:
    """Every sample prepared, in a temporary file if they are many. A bad one is a `DataError`."""
    shape = (len(data), *preprocessor.shape)
    if math.prod(shape) * preprocessor.dtype.itemsize <= IN_MEMORY_BYTES:
        prepared = np.empty(shape, preprocessor.dtype)
        for indices, chunk in _chunks(preprocessor, data):
            prepared[indices] = chunk
        return prepared
    return on_disk((chunk for _, chunk in _chunks(preprocessor, data)), preprocessor.dtype, shape)


def _chunks(preprocessor: Preprocessor, data: Dataset) -> Iterator[tuple[Indices, NDArray[Any]]]:
    step = max(1, CHUNK_VALUES // math.prod(preprocessor.shape))
    for start in range(0, len(data), step):
        indices = np.arange(start, min(start + step, len(data)))
        chunk, errors = preprocessor.batch(data, indices)
        if errors:
            raise DataError(f"{data.place(start + min(errors))}: {errors[min(errors)]}")
        yield indices, chunk
