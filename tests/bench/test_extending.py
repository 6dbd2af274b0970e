"""A researcher's own methods and data sets."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from acclimate import AcclimateError, DataError, bench
from acclimate.bench.registry import trainings_of
from tests.bench.options import NARROW


class Arm(bench.Erm):
    """Named like a built-in class. It always answers with its favourite."""

    def __init__(self, run, favourite=0):
        super().__init__(run)
        self.register_buffer("bias", 100 * torch.eye(run.classes)[favourite])

    def forward(self, x):
        return super().forward(x) + self.bias


class Unchanged:
    looks_ahead = False

    def __init__(self, trained):
        self.predict_episodes = trained.predict_episodes


def with_test_split(benchmark, splits, change):
    return replace(benchmark, load=lambda _: replace(splits, test=change(dict(splits.test))))


def test_a_sweep_trains_a_model_for_each_setting_even_across_commands(benchmark, tmp_path):
    sweep = [bench.Method(f"k={k}", partial(Arm, favourite=k)) for k in range(3)]
    bench.run(benchmark, tmp_path, methods=sweep[:2], **NARROW)
    results = bench.run(benchmark, tmp_path, methods=sweep[2:], **NARROW)
    assert [Path(r.folder).name for r in results] == ["k=0-0", "k=1-0", "k=2-0"]
    assert len({r.average for r in results}) == 3
    assert sum(r.average for r in results) == pytest.approx(100)
    best = max(results, key=lambda r: r.average)
    assert f">{best.method}</text>" in (tmp_path / "report.html").read_text()  # in Figure 2


def test_only_the_same_trains_shares_a_model():
    mine, wrapped = bench.Method("mine", Arm), bench.Method("wrapped", Arm, Unchanged)
    on_erm = bench.Method("on-erm", bench.Erm, Unchanged)
    groups = trainings_of([on_erm, "arm-online", mine, wrapped, "tent"], "fast")
    assert {name: [each.name for each in group] for name, group in groups.items()} == {
        "erm": ["on-erm", "tent"],
        "arm": ["arm-online"],
        "mine": ["mine", "wrapped"],
    }
    assert trainings_of("all", "paper") == trainings_of(None, "paper")


def test_a_method_scored_alone_and_then_shared_counts_once(benchmark, tmp_path):
    mine, wrapped = bench.Method("mine", Arm), bench.Method("wrapped", Arm, Unchanged)
    bench.run(benchmark, tmp_path, methods=[wrapped], **NARROW)
    results = bench.run(benchmark, tmp_path, methods=[mine, wrapped], **NARROW)
    assert [r.method for r in results] == ["mine", "wrapped"]


def test_acclimates_own_model_can_be_wrapped(benchmark, tmp_path):
    methods = ["static", bench.Method("wrapped", "static", Unchanged)]
    static, wrapped = bench.run(benchmark, tmp_path, methods=methods, **NARROW)
    assert (wrapped.folder, wrapped.score) == (static.folder, static.score)


def test_answers_of_the_wrong_width_are_refused(benchmark, tmp_path):
    class Narrow(bench.Erm):
        def answer(self, stream):
            return self(stream)[:, :2]

    with pytest.raises(AcclimateError, match=r"narrow answers 2 samples of 3 classes .*\(2, 2\)"):
        bench.run(benchmark, tmp_path, methods=[bench.Method("narrow", Narrow)], **NARROW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: s | {"label": s["label"][1:]}, "bars, test split: .*label"),
        (lambda s: s | {"x": s["x"][:, 0] / 255}, "test split: .*uint8 images"),
        (lambda s: {"x": s["x"], "y": s["label"], "stream": s["stream"]}, "lacks label"),
        (lambda s: s | {"stream": 0 * s["stream"]}, "'switch' needs at least two streams"),
    ],
)
def test_a_bad_split_is_named_before_any_training(benchmark, splits, tmp_path, change, message):
    changed = with_test_split(benchmark, splits, change)
    with pytest.raises(DataError, match=message):
        bench.run(changed, tmp_path, methods="erm", **NARROW | {"scenarios": "switch"})
    assert not list(tmp_path.iterdir())


def test_labels_that_training_lacks_are_named(benchmark, splits, tmp_path, caplog):
    changed = with_test_split(benchmark, splits, lambda s: s | {"label": [99] * len(s["x"])})
    (result,) = bench.run(changed, tmp_path, methods="erm", **NARROW)
    assert result.average == 0
    assert "test split has labels that training lacks" in caplog.text
    assert "99" in caplog.text


def test_images_too_small_for_the_papers_networks(benchmark, splits, tmp_path):
    small = splits.train | {"x": np.ascontiguousarray(splits.train["x"][:, :8, :8])}
    changed = replace(benchmark, load=lambda _: bench.Splits(small, small, small))
    with pytest.raises(AcclimateError, match="these are 8 x 8; use the fast preset"):
        bench.run(changed, tmp_path, methods="erm", **NARROW)
