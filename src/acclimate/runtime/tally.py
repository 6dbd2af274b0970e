"""Saying what a run of `predict` did to the stored streams."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.messages import counted, listed
from acclimate.runtime import records
from acclimate.runtime.engine import Engine
from acclimate.runtime.inputs import Inputs
from acclimate.runtime.prediction import Predictions

log = logging.getLogger(__name__)


class Tally:
    def __init__(self, engine: Engine, inputs: Inputs) -> None:
        self._names = names = inputs.names
        self._model = engine.model.id
        self._restarted = records.under_other_models(engine.store, self._model, inputs.usable_names)
        self._held = np.full(len(names), np.inf)  # each stream's count before its first sample
        self._known = np.zeros(len(names), bool)  # whether a finished run had any of its samples
        self._kept = np.zeros(len(names), bool)  # whether any of them kept its answer
        self._added = self._replayed = 0

    def add(self, codes: NDArray[Any], answers: Predictions, known: NDArray[np.bool_]) -> None:
        good = answers.seen > 0
        np.minimum.at(self._held, codes[good], answers.seen[good] - 1.0)
        self._known[codes[good & known]] = self._kept[codes[answers.replays]] = True
        self._added += int(good.sum()) - answers.replayed
        self._replayed += answers.replayed

    def report(self) -> None:
        if self._restarted:
            log.warning(
                "warning: %s restarted, since the stored state is from another model than %s: %s",
                *(counted(len(self._restarted), "stream"), self._model, listed(self._restarted, 3)),
            )
        if revived := self._names[self._known & ~self._kept].tolist():
            log.warning(
                "warning: revived %s from rows that an earlier run counted, and that have since "
                "been deleted, expired or changed: %s",
                *(counted(len(revived), "stream"), listed(revived, 3)),
            )
        if self._replayed:
            log.info(
                "An earlier run counted %s of these samples; they keep their answers and do not "
                "count twice. To count the input again, name a new run with --job.",
                f"{self._replayed:,}",
            )
        held = self._held[np.isfinite(self._held) & (self._held > 0)]
        if len(held) and self._added:
            log.info(
                "Continued %s that already held %s, and counted %s more in all. A row of an "
                "earlier input counts again, unless this one starts with all of that one.",
                counted(len(held), "stream"),
                *(counted(int(held.sum()), "sample"), f"{self._added:,}"),
            )
