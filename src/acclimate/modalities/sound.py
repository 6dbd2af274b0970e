"""Sounds: as a summary of log-mel frames, or as a waveform for a backbone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from acclimate.data import audio
from acclimate.data.assembly import assemble
from acclimate.data.cells import as_text
from acclimate.data.dataset import Dataset
from acclimate.data.modality import Options
from acclimate.data.schema import Schema
from acclimate.data.table import Table
from acclimate.errors import DataError
from acclimate.modalities import logmel
from acclimate.modalities.base import Preprocessor, source_column, spread_out
from acclimate.modalities.files import FileColumn, decoded

SURVEYED_SOUNDS = 100
HIGHEST_RATE = 16_000


class SoundPreprocessor(Preprocessor, frozen=True, tag="sound"):
    """Mixes the channels and resamples. With a `length`, it gives the loudest stretch of that many
    samples, standardised and then padded with zeros."""

    suffixes: ClassVar[tuple[str, ...]] = audio.SUFFIXES
    media_type: ClassVar[str] = "audio/*"
    file_unit: ClassVar[str] = "samples"

    rate: int
    length: int | None = None

    @classmethod
    def holds_cell(cls, cell: Any) -> bool:
        if isinstance(cell, dict):
            return "sampling_rate" in cell or cls.holds_cell(cell.get("bytes") or cell.get("path"))
        if isinstance(cell, str | Path):
            return as_text(cell).lower().endswith(audio.SUFFIXES)
        if isinstance(cell, tuple):
            return len(cell) == 2 and isinstance(cell[0], np.ndarray) and np.isscalar(cell[1])
        return type(cell) is bytes and len(cell) > 32 and bool(audio.SIGNATURE.match(cell))

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        if table.x is not None:
            raise DataError(f"the model takes sounds, but {table.source} has an array x")
        files = FileColumn(source_column(table, schema), table.folder)
        return assemble(table, schema, options, files)

    @classmethod
    def fit(cls, data: Dataset, **settings: Any) -> Self:
        """A band that some training sounds lack would tell their recorders apart, and no more."""
        rates, _ = survey(data)
        return cls(min(int(np.quantile(rates, 0.1, method="lower")), HIGHEST_RATE))

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        rates, seconds = survey(data)
        hertz = " to ".join(f"{rate:,}" for rate in sorted({min(rates), max(rates)}))
        yield "samples", f"sounds of about {np.median(seconds):.2g} s at {hertz} Hz"
        yield "encoder", f"log-mel features at {self.rate:,} Hz"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length or logmel.SIZE,)

    def example(self) -> Any:
        return {"array": [0.0, 0.5, 0.0, -0.5], "sampling_rate": self.rate}

    def file_cost(self, encoded: bytes) -> int:
        return audio.sample_count(encoded, self.rate)

    def sample(self, raw: Any) -> NDArray[np.float32]:
        wave = audio.resampled(*audio.decode(raw), self.rate)
        if self.length is None:
            return logmel.summarise(wave, self.rate)
        if len(wave) > self.length:
            energy = np.square(wave).cumsum(dtype=np.float64)
            wave = wave[np.argmax(energy[self.length :] - energy[: -self.length]) :][: self.length]
        wave = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-12)
        return np.pad(wave, (0, self.length - len(wave)))


def survey(data: Dataset) -> tuple[list[int], list[float]]:
    """The rates and seconds of some of the sounds."""
    sounds = decoded(data, spread_out(len(data), SURVEYED_SOUNDS), audio.decode)
    found = [(rate, len(wave) / rate) for _, (wave, rate) in sounds]
    return [rate for rate, _ in found], [seconds for _, seconds in found]
