"""Folders of images: STREAM/LABEL/IMAGE, or STREAM/IMAGE where no labels are needed."""

import os
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acclimate.data.cells import as_text
from acclimate.data.dataset import Codebook, Dataset, Indices, Origin
from acclimate.data.pixels import SUFFIXES
from acclimate.data.schema import Schema
from acclimate.data.spools import SpooledTexts
from acclimate.errors import DataError
from acclimate.messages import counted, listed, natural_sorted, printable

LITTER = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}
LAYOUT = "STREAM/LABEL/IMAGE"


@dataclass(frozen=True)
class _Files:
    root: Path
    paths: SpooledTexts

    def __getitem__(self, positions: Indices) -> Iterator[Path]:
        return map(self.root.joinpath, self.paths[positions])


def read_folder(root: Path, schema: Schema, labelled: bool) -> Dataset:
    source = printable(str(root))
    paths, streams, codes = SpooledTexts(), Codebook(), array("i")
    labels, others = [], []
    for parts in _walk(root):
        if len(parts) < 2 or not parts[-1].lower().endswith(SUFFIXES):
            others.append("/".join(parts))
            continue
        if len(parts) > 3 or (labelled and len(parts) < 3):
            raise DataError(
                f"{printable(str(root.joinpath(*parts)))} is {counted(len(parts) - 1, 'folder')} "
                f"deep; expected {LAYOUT} under {source}"
            )
        paths.append("/".join(parts))
        codes.append(streams[as_text(parts[0])])
        if labelled:
            labels.append(as_text(parts[1]))
    if not codes:
        raise DataError(f"{source} holds no images laid out as {LAYOUT} or STREAM/IMAGE")
    skipped = listed(others, 3)
    return Dataset.of(
        schema=schema,
        source=source,
        names=streams.texts(),
        codes=np.asarray(codes),
        labels=np.array(labels, np.object_) if labelled else None,
        origin=Origin(
            store=_Files(root.absolute(), paths),
            place=lambda position: str(root / paths.text(position)),
            identity={"path": paths},
            by_label=labelled,
        ),
        notes=[f"skipped files that are not a stream's images: {skipped}"] if others else [],
    )


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Visible files in natural order. It stops one level too deep, so links cannot trap it."""
    with os.scandir(folder) as entries:
        is_folder = {entry.name: entry.is_dir() for entry in entries}
    for name in natural_sorted(is_folder):
        if name.startswith(".") or name in LITTER:
            continue
        if len(above) < 3 and is_folder[name]:
            yield from _walk(folder / name, (*above, name))
        else:
            yield (*above, name)
