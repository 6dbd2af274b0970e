"""Folders of images or sounds: STREAM/LABEL/FILE, or STREAM/FILE where no labels are needed."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import structs

from acclimate.data.cells import as_text
from acclimate.data.dataset import Codebook, Dataset, Indices, Origin, Texts
from acclimate.data.modality import modalities
from acclimate.data.schema import Schema
from acclimate.errors import DataError
from acclimate.messages import counted, listed, natural_sorted, printable

SYSTEM_FILES = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}
SPLIT = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|eval(uation)?|hold_?out|dev")


@dataclass(frozen=True)
class _Files:
    root: Path
    paths: Texts

    def __getitem__(self, positions: Indices) -> Iterator[Path]:
        return map(self.root.joinpath, self.paths[positions])


def read_folder(root: Path, schema: Schema, labelled: bool) -> Dataset:
    """A schema without a kind gets the one that most of the files have."""
    source, found = printable(str(root)), list(_walk(root))
    suffixes = {kind: each.suffixes for kind, each in modalities().items() if each.suffixes}
    counts = {
        kind: sum(len(parts) > 1 and parts[-1].lower().endswith(own) for parts in found)
        for kind, own in suffixes.items()
    }
    kind = schema.kind or max(counts, key=counts.__getitem__)
    layout = f"STREAM/LABEL/{kind.upper()}"
    if not counts[kind]:
        kinds = [kind] if schema.kind else list(counts)
        wanted, file = " or ".join(f"{each}s" for each in kinds), "|".join(kinds).upper()
        raise DataError(
            f"{source} holds no {wanted} laid out as STREAM/LABEL/{file} or STREAM/{file}"
        )
    if labelled:
        _refuse_splits(root, layout)
    paths, streams, labels, others = [], [], [], []
    text = cache(as_text)
    for parts in found:
        if len(parts) < 2 or not parts[-1].lower().endswith(suffixes[kind]):
            others.append("/".join(parts))
            continue
        if len(parts) > 3 or (labelled and len(parts) < 3):
            raise DataError(
                f"{printable(str(root.joinpath(*parts)))} is {counted(len(parts) - 1, 'folder')} "
                f"deep; expected {layout} under {source}"
            )
        paths.append("/".join(parts))
        streams.append(text(parts[0]))
        if labelled:
            labels.append(text(parts[1]))
    files, book = np.array(paths, object), Codebook()
    codes = book.codes(streams)
    skipped = listed(others, 3)
    return Dataset.of(
        schema=structs.replace(schema, kind=kind),
        source=source,
        names=book.texts(),
        codes=codes,
        labels=np.array(labels, object) if labelled else None,
        origin=Origin(
            store=_Files(root.absolute(), files),
            place=lambda position: str(root / files[position]),
            identity={"path": files},
            by_label=labelled,
        ),
        notes=[f"skipped files that are not a stream's {kind}s: {skipped}"] if others else [],
    )


def _refuse_splits(root: Path, layout: str) -> None:
    """Names such as `seg_train` and `seg_test`, which differ only in a word for a split."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for name in natural_sorted(path.name for path in root.iterdir() if path.is_dir()):
        if word := SPLIT.search(name.lower()):
            alike[SPLIT.sub("*", name.lower(), 1)][word[0]] = name
    for splits in alike.values():
        training = splits.get("train") or splits.get("training")
        if len(splits.keys() - {"dev"}) > 1 or (training and "dev" in splits):
            one = printable(str(root / (training or min(splits.values()))))
            raise DataError(
                f"the folders {listed(list(splits.values()))} in {printable(str(root))} are "
                f"splits, and would be taken for streams. Pass one, such as {one}, laid out as "
                f"{layout}, where a stream is a user, device or site. If they are streams, "
                "rename them"
            )


def _walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Visible files in natural order. It stops one level too deep, so links cannot trap it."""
    with os.scandir(folder) as entries:
        is_folder = {entry.name: entry.is_dir() for entry in entries}
    for name in natural_sorted(is_folder):
        if name.startswith(".") or name in SYSTEM_FILES:
            continue
        if len(above) < 3 and is_folder[name]:
            yield from _walk(folder / name, (*above, name))
        else:
            yield (*above, name)
