"""Saving a training run as it goes, so that it can go on after a kill."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acclimate.files import replacing

_OURS = re.compile(r"acclimate-[0-9a-f]{24}\.checkpoint")


class Checkpoint:
    """Named by a hash of all that decides the run, so another run's is never taken up."""

    def __init__(self, folder: Path, *ingredients: Any) -> None:
        self.file = folder / f"acclimate-{fingerprint(*ingredients)}.checkpoint"

    def load(self) -> dict[str, Any] | None:
        if not self.file.exists():
            return None
        return torch.load(self.file, map_location="cpu", weights_only=True)

    def save(self, content: dict[str, Any]) -> None:
        with replacing(self.file) as draft:
            torch.save(content, draft)


def fingerprint(*ingredients: Any) -> str:
    digest = sha256()
    for each in ingredients:
        each = each.cpu().numpy() if isinstance(each, torch.Tensor) else each
        is_array = isinstance(each, np.ndarray)
        digest.update(np.ascontiguousarray(each).data if is_array else repr(each).encode())
    return digest.hexdigest()[:24]


def checkpoints_in(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*.checkpoint") if _OURS.fullmatch(file.name)]


def discard(folder: Path) -> None:
    """Remove a finished job's checkpoints, and their folder if it holds nothing else."""
    for file in (files := checkpoints_in(folder)):
        file.unlink()
    if files and not any(folder.iterdir()):
        folder.rmdir()
