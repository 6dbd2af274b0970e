"""Folders of images: STREAM/LABEL/IMAGE, or STREAM/IMAGE where no labels are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acclimate.data.cells import as_text, listed, natural_sorted, printable
from acclimate.data.dataset import Dataset, Indices, Origin, Texts
from acclimate.data.pixels import SUFFIXES
from acclimate.data.schema import Schema
from acclimate.errors import DataError

LITTER = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}
LAYOUT = "STREAM/LABEL/IMAGE"


@dataclass(frozen=True)
class _Files:
    root: Path
    paths: Texts

    def __getitem__(self, positions: Indices) -> list[Path]:
        return [self.root / path for path in self.paths[positions]]


def read_folder(root: Path, schema: Schema, labelled: bool) -> Dataset:
    source = printable(str(root))
    images: list[tuple[str, ...]] = []
    others: list[tuple[str, ...]] = []
    for parts in _walk(root):
        is_sample = len(parts) > 1 and parts[-1].lower().endswith(SUFFIXES)
        (images if is_sample else others).append(parts)
    if not images:
        raise DataError(f"{source} holds no images laid out as {LAYOUT} or STREAM/IMAGE")
    for parts in images:
        if len(parts) > 3 or (labelled and len(parts) < 3):
            raise DataError(
                f"{printable(str(root.joinpath(*parts)))} is {len(parts) - 1} folders deep; "
                f"expected {LAYOUT} under {source}"
            )
    paths = np.array(["/".join(parts) for parts in images], np.object_)
    skipped = listed(["/".join(parts) for parts in others], 3)
    return Dataset(
        schema=schema,
        source=source,
        streams=np.array([as_text(parts[0]) for parts in images], np.object_),
        labels=np.array([as_text(parts[1]) for parts in images], np.object_) if labelled else None,
        origin=Origin(
            store=_Files(root.absolute(), paths),
            place=lambda position: str(root / paths[position]),
            identity={"path": paths},
        ),
        positions=np.arange(len(paths)),
        notes=[f"skipped files that are not a stream's images: {skipped}"] if others else [],
    )


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Visible files in natural order. It stops one level too deep, so links cannot trap it."""
    for name in natural_sorted(entry.name for entry in folder.iterdir()):
        if name.startswith(".") or name in LITTER:
            continue
        if len(above) < 3 and (folder / name).is_dir():
            yield from _walk(folder / name, (*above, name))
        else:
            yield (*above, name)
