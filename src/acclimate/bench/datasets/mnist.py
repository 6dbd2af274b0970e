"""Rotated MNIST: fourteen angles, the larger of them rare in training."""

import gzip
import zlib
from hashlib import md5
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import rotate

from acclimate.bench.datasets.base import Arrays, Benchmark, Splits, download
from acclimate.errors import DataError

URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
FILES = {  # the md5 of the download, and of its content
    "train-images-idx3-ubyte": (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "6bbc9ace898e44ae57da46a324031adb",
    ),
    "train-labels-idx1-ubyte": (
        "d53e105ee54ea40749a09fcbcd1e9432",
        "a25bea736e30d166cdddb491f175f624",
    ),
    "t10k-images-idx3-ubyte": (
        "9fb629c4189551a2d022fa330f9573f3",
        "2646ac647ad5339dbf082846283269ea",
    ),
    "t10k-labels-idx1-ubyte": (
        "ec29112dd5afa0611ce80d1b7f02629c",
        "27ae3e4e09519cfbb04c329615203637",
    ),
}
ANGLES = range(0, 140, 10)
TRAINING_COUNTS = [7560] * 3 + [2160] * 3 + [648] * 3 + [324] * 3 + [108] * 2
SCORED = 3000  # images an angle, in validation and in test

Digits = tuple[NDArray[Any], NDArray[Any]]  # images and labels


def load(folder: Path | None) -> Splits:
    """The draw is fixed, so that every method and seed gets the same images."""
    arrays, genuine = zip(*(_read(name, folder) for name in FILES), strict=True)
    known, unseen = arrays[:2], arrays[2:]
    for images, labels in (known, unseen):
        if images.ndim != 3 or labels.shape != images.shape[:1]:
            raise DataError(
                f"{folder}: images of shape {images.shape} do not go with labels of {labels.shape}"
            )
    rng = np.random.default_rng(0)
    validation, training = np.split(rng.permutation(len(known[1])), [len(known[1]) // 10])

    def scored(rows: NDArray[Any]) -> list[NDArray[Any]]:
        return [rng.permutation(rows)[:SCORED] for _ in ANGLES]

    return Splits(
        _rotated(known, [rng.choice(training, count) for count in TRAINING_COUNTS]),
        _rotated(known, scored(validation)),
        _rotated(unseen, scored(np.arange(len(unseen[1])))),
        note="" if all(genuine) else "The files are not MNIST's own: their checksums differ.",
    )


def _rotated(digits: Digits, rows_by_angle: list[NDArray[Any]]) -> Arrays:
    images, labels = digits
    # A nearest-neighbour rotation only moves pixels, so rotating their numbers once serves all.
    numbers = np.arange(1, images[0].size + 1).reshape(images.shape[1:])
    pixels = np.pad(images.reshape(len(images), -1), ((0, 0), (1, 0)))
    turned = [
        pixels[rows][:, rotate(numbers, angle, reshape=False, order=0)]
        for angle, rows in zip(ANGLES, rows_by_angle, strict=True)
    ]
    return {
        "x": np.ascontiguousarray(np.concatenate(turned)),
        "label": labels[np.concatenate(rows_by_angle)],
        "stream": np.repeat(ANGLES, [len(each) for each in turned]),
    }


def _read(name: str, folder: Path | None) -> tuple[NDArray[np.uint8], bool]:
    """An IDX file's array, and whether it is the published one."""
    packed, unpacked = FILES[name]
    if folder is None:
        file = download(f"{URL}/{name}.gz", f"md5:{packed}")
    elif not (file := folder / f"{name}.gz").is_file() and not (file := folder / name).is_file():
        raise DataError(f"{folder} has neither {name}.gz nor {name}")
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        dimensions = content[3]
        shape = np.frombuffer(content, ">u4", dimensions, offset=4)
        array = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (gzip.BadGzipFile, zlib.error, EOFError, ValueError, IndexError) as error:
        raise DataError(f"{file} is truncated, or is not an IDX file: {error}") from None
    return array, md5(content, usedforsecurity=False).hexdigest() == unpacked


ROTATED_MNIST = Benchmark("rotated-mnist", load)
