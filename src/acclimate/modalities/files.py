"""What images and sounds share: each is a file, which a table's cell holds or names."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from acclimate.data.dataset import Dataset, Indices
from acclimate.data.scratch import Records
from acclimate.data.table import Block
from acclimate.errors import DataError, SampleError

T = TypeVar("T")


class FileColumn:
    """A table's files: encoded, or by paths relative to the table's folder, or as objects."""

    def __init__(self, name: str, folder: Path) -> None:
        self.names, self._folder = [name], folder
        self._encoded, self._paths = Records(), list[str]()
        self._objects: dict[int, Any] = {}

    @property
    def identity(self) -> dict[str, Any]:
        return {"path": np.array(self._paths, object)} if any(self._paths) else {}

    def add(self, block: Block) -> None:
        files = []
        for cell in block.cells(self.names[0]):
            held, path = cell, cell if isinstance(cell, str | Path) else None
            if isinstance(cell, dict) and "array" not in cell:
                held, path = cell.get("bytes"), cell.get("path")
            path, encoded = str(path or "").strip(), held if isinstance(held, bytes) else b""
            if not encoded and (isinstance(held, bytes) or not path):
                self._objects[len(self._paths)] = held
            files.append(encoded)
            self._paths.append(path)
        self._encoded.extend(files)

    def __getitem__(self, positions: Indices) -> Iterator[Any]:
        # One at a time, since a batch of encoded files can be far larger than its result.
        return map(self._file, positions.tolist())

    def _file(self, position: int) -> Any:
        if position in self._objects:
            return self._objects[position]
        return self._encoded[position] or self._folder / self._paths[position].replace("\\", "/")


def decoded(data: Dataset, indices: Indices, decode: Callable[[Any], T]) -> Iterator[tuple[int, T]]:
    """Some samples of training data, where a broken one stops the job."""
    for index in indices.tolist():
        try:
            (sample,) = map(decode, data.raw([index]))
        except SampleError as error:
            raise DataError(f"{data.place(index)}: {error}") from None
        yield index, sample
