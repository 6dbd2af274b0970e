"""What `evaluate` returns."""

from os import PathLike
from typing import Any

import msgspec
from msgspec import Struct

from acclimate.evaluation.metrics import Score
from acclimate.evaluation.scenarios import SCENARIOS
from acclimate.messages import counted


class ModelInfo(Struct, frozen=True):
    name: str
    id: str
    unseen_labels: dict[str, int]  # samples of each label that it lacks; all count as errors


class Evaluation(Struct, frozen=True, kw_only=True):
    """Accuracies are in percent, gains in points. `average` and `worst` are the headline's."""

    unit: str = "percent"
    headline: str
    average: float
    worst: float
    worst_tenth: float
    model: ModelInfo
    against: ModelInfo | None
    samples: int
    streams: int
    noise: float
    seed: int
    scenarios: dict[str, Score]

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self))

    def to_html(
        self, path: str | PathLike[str] | None = None, *, title: str = "Evaluation", intro: str = ""
    ) -> str:
        """A self-contained page, also written to `path` if one is given."""
        from acclimate.evaluation.report import render  # Matplotlib is slow to import

        return render(
            "evaluation.html", path, title=title, intro=intro, result=self, catalogue=SCENARIOS
        )

    def scores(self, scenario: str) -> dict[str, Score]:
        """The model's score in a scenario, then its rival's, by name."""
        ours = self.scenarios[scenario]
        if self.against and ours.against:
            return {self.model.name: ours, self.against.name: ours.against}
        return {self.model.name: ours}

    def __repr__(self) -> str:
        return (
            f"<Evaluation, {self.headline}: average {self.average:.2f}%, worst {self.worst:.2f}%>"
        )

    def __str__(self) -> str:
        versus = f" against {self.against.name}" if self.against else ""
        rival_columns = f"{'rival':>9}{'worst':>8}   gain (95% interval)" if self.against else ""
        lines = [
            f"{self.model.name}{versus}: accuracy in percent, {self.extent}",
            f"{'':<14}{'average':>8}{'worst':>8}{rival_columns}",
        ]
        for name, score in self.scenarios.items():
            line = (
                f"{name + ' *' * (name == self.headline):<14}{score.average:8.2f}{score.worst:8.2f}"
            )
            if score.against:
                line += f"{score.against.average:9.2f}{score.against.worst:8.2f}   {score.gain}"
            if score.control:
                line += f"   [{score.control.average:.2f} {SCENARIOS[name].control}]"
            lines.append(line)
        return "\n".join([*lines, f"* headline: {SCENARIOS[self.headline].summary.lower()}"])

    @property
    def extent(self) -> str:
        return f"{self.samples:,} samples in {counted(self.streams, 'stream')}"
