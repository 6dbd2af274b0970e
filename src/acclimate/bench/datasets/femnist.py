"""FEMNIST: handwritten characters, with each writer a stream. Ink is light on dark."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np
import pyarrow
import pyarrow.parquet

from acclimate.bench.datasets.base import Arrays, Benchmark, Splits, download
from acclimate.data import read
from acclimate.errors import DataError
from acclimate.messages import listed
from acclimate.modalities import ImagePreprocessor, prepare_all

URL = (
    "https://huggingface.co/datasets/flwrlabs/femnist/resolve/"
    "df739a2b09df2b5cc1ec93107659b9a9a8566487/data/train-00000-of-00001.parquet"
)
CHECKSUM = "sha256:cdb389c8d41d5facab79a4a8d452724c30d9c629a1c1e0b1e9ae9de2c633522b"
WRITERS = Path(__file__).with_name("writers.json")
NOTE = "The writers are a random draw, not the paper's own."
OWN_NOTE = "The writers are those of the data folder's writers.json."
SPLITS = ("train", "val", "test")
SIDE = 28

T = TypeVar("T")


_Names = Annotated[list[str], msgspec.Meta(min_length=1)]


class _Writers(msgspec.Struct):
    train: _Names
    val: _Names
    test: _Names


class _LeafWriter(msgspec.Struct):
    x: list[list[float]]
    y: list[int]


class _LeafFile(msgspec.Struct):
    user_data: dict[str, msgspec.Raw]  # decoded one by one, so that an error names its writer


def load(folder: Path | None) -> Splits:
    """From LEAF's folders train, val and test, or from Parquet files of flwrlabs/femnist."""
    if folder is None:
        splits = _from_parquet([download(URL, CHECKSUM)], WRITERS)
    elif files := sorted(folder.glob("[!.]*.parquet")):
        own = folder / WRITERS.name
        splits = _from_parquet(files, own if own.exists() else WRITERS)
    elif (folder / "train").is_dir():
        train, validation, test = (_from_leaf(folder / split) for split in SPLITS)
        splits = Splits(train, validation, test)
    else:
        raise DataError(f"{folder} has no Parquet file, and no LEAF folders {', '.join(SPLITS)}")
    writers = [
        set(each["stream"].tolist()) for each in (splits.train, splits.validation, splits.test)
    ]
    for one, other in combinations(writers, 2):
        if shared := sorted(one & other):
            raise DataError(f"{folder}: some writers are in two splits: {listed(shared)}")
    return splits


def _from_parquet(files: list[Path], writers_file: Path) -> Splits:
    writers = _writers(writers_file)
    wanted = [name for split in writers for name in split]
    try:
        table = pyarrow.parquet.read_table(
            files,
            columns=["image", "writer_id", "character"],
            filters=[("writer_id", "in", wanted)],
        )
    except pyarrow.ArrowException as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{files[0]} is not a Parquet file of FEMNIST: {reason}") from None
    stream, label = table["writer_id"].to_numpy().astype(str), table["character"].to_numpy()
    if absent := sorted(set(wanted) - set(stream.tolist())):
        raise DataError(f"{files[0]} lacks some writers of {writers_file}: {listed(absent)}")
    data = read(table, label="character", stream="writer_id")
    x = 255 - prepare_all(ImagePreprocessor(1, SIDE, SIDE), data)[:, 0]
    train, validation, test = (
        {"x": x[rows], "label": label[rows], "stream": stream[rows]}
        for rows in (np.isin(stream, split) for split in writers)
    )
    return Splits(train, validation, test, NOTE if writers == _writers(WRITERS) else OWN_NOTE)


def _writers(file: Path) -> tuple[list[str], ...]:
    return msgspec.structs.astuple(_decode(file.read_bytes(), _Writers, str(file)))


def _from_leaf(folder: Path) -> Arrays:
    images, labels, streams = [], [], []
    homes: dict[str, Path] = {}
    for file in sorted(folder.glob("[!.]*.json")):
        for name, content in _decode(file.read_bytes(), _LeafFile, str(file)).user_data.items():
            if homes.setdefault(name, file) != file:
                raise DataError(f"the writer {name} is in both {homes[name]} and {file}")
            writer = _decode(content, _LeafWriter, f"{file}: {name}")
            if [len(image) for image in writer.x] != [SIDE * SIDE] * len(writer.y):
                raise DataError(f"{file}: {name} needs {SIDE * SIDE} pixels for each label")
            ink = 1 - np.array(writer.x).reshape(-1, SIDE, SIDE)
            if not ((ink >= 0) & (ink <= 1)).all():
                raise DataError(f"{file}: the pixels of {name} are not from 0 to 1")
            images.append((255 * ink).round().astype(np.uint8))
            labels += writer.y
            streams += [name] * len(writer.y)
    if not labels:
        raise DataError(f"{folder} has no JSON file with samples")
    return {"x": np.concatenate(images), "label": np.array(labels), "stream": np.array(streams)}


def _decode(content: bytes | msgspec.Raw, layout: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(content, type=layout)
    except msgspec.DecodeError as error:
        raise DataError(f"{place} is not laid out as expected: {error}") from None


FEMNIST = Benchmark("femnist", load, noise=0.05, episodes=2, context_channels=1)
