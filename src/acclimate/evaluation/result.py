"""What `evaluate` returns."""

from os import PathLike
from typing import Any

import msgspec
from msgspec import Struct

from acclimate.evaluation import summary
from acclimate.evaluation.metrics import Score
from acclimate.evaluation.scenarios import SCENARIOS
from acclimate.messages import counted


class ModelInfo(Struct, frozen=True):
    name: str
    id: str
    learns: bool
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
    labelled: float  # the share of labels that was shown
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
        lead = self.scenarios[self.headline]
        about = f"* headline: {SCENARIOS[self.headline].summary.lower()}. {self.labels_shown}"
        blocks = [
            f"{self.model.name}{versus}: accuracy in percent, {self.extent}\n"
            f"{self._scenario_table()}\n{about.rstrip()}",
            summary.comparison(self.scores(self.headline)),
            summary.details(lead),
            "\n".join(summary.cautions(lead)),
        ]
        return "\n\n".join(filter(None, blocks))

    def _scenario_table(self) -> str:
        def figures(score: Score) -> list[str]:
            worst = f"{score.worst:.2f} (n={score.worst_samples:,})"
            return [f"{score.average:.2f}", f"{score.log_loss:.3f}", worst]

        header, rows = ["", "average", "log loss", "worst stream"], []
        if self.against:
            header += ["rival", "log loss", "worst stream", "gain (95% interval)"]
        for name, score in self.scenarios.items():
            row = [name + " *" * (name == self.headline), *figures(score)]
            if score.against:
                row += [*figures(score.against), str(score.gain)]
            control = score.control
            rows.append(
                [*row, f"[{control.average:.2f} {SCENARIOS[name].control}]" if control else ""]
            )
        return summary.table([*header, ""], rows)

    @property
    def labels_shown(self) -> str:
        if not self.labelled:
            return ""
        text = f"{100 * self.labelled:g}% of the labels were shown, each after its own answer."
        if self.against and not self.against.learns:
            text += " The rival cannot learn, and got none."
        return text

    @property
    def extent(self) -> str:
        return f"{self.samples:,} samples in {counted(self.streams, 'stream')}"
