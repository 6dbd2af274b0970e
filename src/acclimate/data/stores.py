"""Where raw samples wait until they are prepared. Each store is indexed by an array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_level
from acclimate.data.dataset import Codebook, Indices
from acclimate.data.schema import Column
from acclimate.data.spools import Spool, SpooledArray, SpooledTexts
from acclimate.data.table import Table


class ImageColumn:
    """A table's images: encoded, or by paths relative to the table's folder, or as objects."""

    def __init__(self, cells: Iterable[Any], folder: Path) -> None:
        self._folder = folder
        self._encoded = Spool()
        self._objects: dict[int, Any] = {}
        self.paths, self.has_paths = SpooledTexts(), False
        for position, cell in enumerate(cells):
            image, path = cell, cell if isinstance(cell, str | Path) else None
            if isinstance(cell, dict):
                image, path = cell.get("bytes"), cell.get("path")
            path = str(path or "").strip()
            self.paths.append(path)
            self.has_paths |= bool(path)
            encoded = image if isinstance(image, bytes) else b""
            self._encoded.append(encoded)
            if not encoded and (isinstance(image, bytes) or not path):
                self._objects[position] = image

    def __getitem__(self, positions: Indices) -> Iterable[Any]:
        # One at a time, since a batch of encoded photos can be far larger than its result.
        return map(self._image, positions.tolist())

    def _image(self, position: int) -> Any:
        if position in self._objects:
            return self._objects[position]
        encoded = self._encoded.record(position)
        return encoded or self._folder / self.paths.text(position).replace("\\", "/")


class Columns:
    """A table's features: float64 with NaN for missing, or text with "" for missing."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._levels = {column.name: Codebook() for column in columns if column.type == "category"}
        self.rows = SpooledArray(np.float64, (len(columns),))  # a level is held as its code

    def add(self, block: Table, names: Sequence[str]) -> None:
        """`names` are the block's own spellings of the columns."""
        values = [
            block.numbers(name)
            if column.type != "category"
            else self._levels[column.name].recode(*block.coded(name, as_level))
            for column, name in zip(self._columns, names, strict=True)
        ]
        self.rows.extend(np.array(values, np.float64).T)

    def __getitem__(self, positions: Indices) -> dict[str, NDArray[Any]]:
        names = (column.name for column in self._columns)
        columns = dict(zip(names, self.rows[positions].T, strict=True))
        for name, levels in self._levels.items():
            columns[name] = levels.texts()[columns[name].astype(np.intp)]
        return columns


@dataclass(frozen=True)
class Windows:
    log: SpooledArray  # rows x channels
    order: Indices  # the log's rows, stream by stream in time
    starts: Indices  # of each window in `order`
    length: int

    def rows(self, positions: Indices) -> Indices:
        """Windows x time."""
        return self.order[self.starts[positions, None] + np.arange(self.length)]

    def __getitem__(self, positions: Indices) -> NDArray[np.float64]:
        rows = self.rows(positions)
        return self.log[rows.ravel()].reshape(*rows.shape, self.log.shape[1]).transpose(0, 2, 1)
