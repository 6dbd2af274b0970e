"""What the sections share: the choices, and files and models that are made once, on first use."""

from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path

from benchmarks.measuring import command
from benchmarks.speed import formats
from benchmarks.speed.inputs import DIGITS, Kind, Size

FIT_STEPS, ASSESS_STEPS = 50, 3
FEW = Size(100, 5)


def once(method):
    @wraps(method)
    def remembering(self, *arguments):
        if (key := (method, *arguments)) not in self.made:
            self.made[key] = method(self, *arguments)
        return self.made[key]

    return remembering


@dataclass
class Workspace:
    folder: Path
    kinds: list[Kind]
    operations: list[str]
    digits_model: Path | None
    method: str
    quick: bool
    made: dict = field(default_factory=dict)

    def size(self, full):
        return Size(max(full.samples // 100, 40), min(full.streams, 4)) if self.quick else full

    def repeats(self, full):
        return 1 if self.quick else full

    @once
    def file(self, kind, size, form):
        path = self._place(kind, size, form)
        formats.write(kind, kind.draw(size), path)
        return path

    def data(self, kind, size, form):
        """DATA and its options, for the command line."""
        options = (f"--{name}={value}" for name, value in kind.options.items())
        return self.file(kind, size, form), *options

    def training(self, steps):
        return f"--steps={self.repeats(steps)}", "--device=cpu"

    @once
    def fit(self, kind, size, form):
        how = f"--method={self.method}", *self.training(FIT_STEPS)
        out = self._place(kind, size, "model")
        return command("fit", *self.data(kind, size, form), *how, "--out", out)

    def model(self, kind):
        """Its folder. A short training will do, since the weights do not decide the speed."""
        if kind.name == DIGITS.name and self.digits_model:
            return self.digits_model
        size = self.size(kind.labelled)
        self.fit(kind, size, kind.formats[0])
        return self._place(kind, size, "model")

    def predict(self, kind, size, form):
        data = self.file(kind, size, form)
        return command("predict", self.model(kind), data, "--out", self.folder / "answers.csv")

    @once
    def start_up(self, kind):
        """The seconds that `predict` takes on a few samples."""
        runs = (self.predict(kind, FEW, kind.formats[0]) for _ in range(self.repeats(3)))
        return min(runs).seconds

    def _place(self, kind, size, suffix):
        return self.folder / f"{kind.name}-{size.samples}-in-{size.streams}.{suffix}"
