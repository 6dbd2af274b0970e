import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import acclimate
from acclimate import AcclimateError, DataError, SettingError, bench
from acclimate.bench.methods.dann import Dann
from acclimate.bench.results import as_text, spread
from acclimate.training import trainer
from tests.bench.options import NARROW, QUICK


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*/*") if file.is_file()}


def scores(results):
    return [(r.method, r.seed, r.scenario, r.score) for r in results]


@pytest.fixture(scope="module")
def finished(benchmark, tmp_path_factory):
    out = tmp_path_factory.mktemp("bench")
    return out, bench.run(benchmark, out, methods="uncertainty, Static", **QUICK)


def test_our_rows_are_what_fit_and_evaluate_give(finished, splits):
    out, (_, ours) = finished
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    model = acclimate.fit(splits.train, method="uncertainty", steps=2)
    torch.set_num_threads(threads)
    assert acclimate.load(out / ours.folder / "model").id == model.id
    evaluation = acclimate.evaluate(model, splits.test, scenarios="clean", shuffles=1)
    assert ours.score == evaluation.scenarios["clean"]


def test_results_record_the_gain_and_how_they_were_made(finished, splits):
    out, results = finished
    static, ours = json.loads((out / "results.json").read_text())
    assert [ours[key] for key in ("dataset", "method", "seed", "scenario")] == [
        *("bars", "uncertainty", 0, "clean")
    ]
    assert ours["gain"]["mean"] == pytest.approx(ours["average"] - static["average"])
    assert static["gain"] is None
    assert ours["data_sha256"] == splits.checksum()
    assert (ours["training"]["steps"], ours["training"]["resumed"]) == (2, False)
    assert ours["training"]["versions"]["torch"] == torch.__version__
    for text in as_text(results), (out / "report.html").read_text():
        assert "no interval" in text
        assert "±" not in text
        assert "Made up." in text


def test_spread_is_the_standard_error():
    assert spread([90, 92, 97]) == "93.00 ± 2.08"


def test_more_scenarios_methods_and_splits_train_nothing_again(benchmark, tmp_path):
    bench.run(benchmark, tmp_path, methods="erm", **NARROW)
    before = stamps(tmp_path)
    bench.run(benchmark, tmp_path, methods="erm", **NARROW)
    assert stamps(tmp_path) == before
    more = bench.run(benchmark, tmp_path, methods="tent", **NARROW | {"scenarios": "always"})
    assert [(r.method, r.scenario) for r in more] == [("erm", "clean"), ("tent", "always")]
    (other,) = bench.run(benchmark, tmp_path, methods="erm", split="validation", **NARROW)
    assert (other.split, other.score.scored, other.folder) == ("validation", 21, more[0].folder)
    assert stamps(tmp_path).items() > before.items()


def test_other_settings_or_data_are_never_mixed_in(benchmark, splits, tmp_path):
    (first,) = bench.run(benchmark, tmp_path, methods="erm", **NARROW)
    (wider,) = bench.run(benchmark, tmp_path, methods="erm", **NARROW | {"filters": 6})
    changed = replace(benchmark, load=lambda _: replace(splits, test=splits.validation))
    (other,) = bench.run(changed, tmp_path, methods="erm", **NARROW)
    assert len({first.folder, wider.folder, other.folder}) == 3
    assert bench.run(benchmark, tmp_path, methods="erm", **NARROW) == [first]

    bench.run(replace(benchmark, name="femnist"), tmp_path, methods="erm", **NARROW)
    rows = json.loads((tmp_path / "results.json").read_text())
    assert [row["dataset"] for row in rows] == ["bars", "femnist"]


def test_an_interrupted_run_ends_as_an_unbroken_one(benchmark, tmp_path, monkeypatch):
    options = NARROW | {"methods": "dann", "steps": 5}
    whole = bench.run(benchmark, tmp_path / "whole", **options)
    loss, calls = Dann.loss, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Dann, "loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bench.run(benchmark, tmp_path, **options)
    resumed = bench.run(benchmark, tmp_path, **options)
    assert len(calls) == 6
    assert scores(resumed) == scores(whole)
    assert resumed[0].training.resumed
    assert not list(tmp_path.rglob("*.checkpoint"))


def test_worker_processes_give_what_one_process_does(benchmark, tmp_path):
    options = NARROW | {"methods": "erm", "seeds": 2}
    alone = bench.run(benchmark, tmp_path / "alone", **options)
    assert scores(bench.run(benchmark, tmp_path, **options | {"workers": 2})) == scores(alone)
    assert alone[0].score != alone[1].score
    assert "±" in as_text(alone)


def test_a_method_that_fails_does_not_stop_the_rest(benchmark, tmp_path):
    class Diverges(bench.Erm):
        def loss(self, episodes):
            return super().loss(episodes) * np.nan

    with pytest.raises(AcclimateError, match="bad-0: training diverged"):
        bench.run(benchmark, tmp_path, methods=[bench.Method("bad", Diverges), "erm"], **NARROW)
    assert [row["method"] for row in json.loads((tmp_path / "results.json").read_text())] == ["erm"]


def test_tuning_takes_the_rate_that_validates_best(benchmark, tmp_path):
    options = NARROW | {"methods": "erm", "steps": 1, "tune": True}
    (result,) = bench.run(benchmark, tmp_path, **options)
    files = sorted(tmp_path.rglob("trials/*/*/*.json"))
    trials = [json.loads(file.read_text()) for file in files]
    rates = [trial["training"]["learning_rate"] for trial in trials]
    assert rates == pytest.approx([1e-4 / 3, 1e-4, 3e-4])
    assert {trial["split"] for trial in trials} == {"validation"}

    files[0].write_text(json.dumps(trials[0] | {"average": 101}))
    for file in sorted((tmp_path / result.folder).rglob("*.json")):
        file.unlink()
    (result,) = bench.run(benchmark, tmp_path, **options)
    assert (result.training.learning_rate, result.tuned) == (rates[0], True)
    assert "<td>3.3e-05</td>" in (tmp_path / "report.html").read_text()


def test_tuning_also_takes_the_test_time_rate_that_validates_best(benchmark, tmp_path):
    class Sensitive(bench.Erm):
        test_rate, test_rates = 1, (1, 2, 3)

        def answer(self, stream):
            return super().answer(stream) * (1 if self.test_rate == 2 else np.nan)

    options = NARROW | {"methods": [bench.Method("sensitive", Sensitive)], "steps": 1}
    (fixed,), (tuned,) = (bench.run(benchmark, tmp_path, tune=t, **options) for t in (False, True))
    assert (fixed.test_rate, fixed.average) == (1, 0)
    assert tuned.test_rate == 2
    assert tuned.average > 0


def test_a_given_learning_rate_is_used(benchmark, tmp_path):
    (result,) = bench.run(benchmark, tmp_path, methods="erm", learning_rate=0.02, **NARROW)
    assert result.training.learning_rate == pytest.approx(0.02)
    assert "learning rate 0.02" in (tmp_path / "report.html").read_text()


def test_replacing_the_tables_is_said_and_adding_to_them_is_not(benchmark, tmp_path, caplog):
    caplog.set_level("INFO", "acclimate")
    for methods in ("erm", "t3a"):
        bench.run(benchmark, tmp_path, methods=methods, **NARROW)
    assert "no longer show" not in caplog.text
    again = bench.run(benchmark, tmp_path, methods="erm", **NARROW | {"shuffles": 2})
    assert "no longer show the results of other settings (2)" in caplog.text
    assert "2 shuffles" in as_text(again)


def test_the_report_sets_the_papers_figures_beside_ours(benchmark, tmp_path):
    options = NARROW | {"scenarios": "clean,cycle", "steps": 1}
    named = replace(benchmark, name="femnist")
    bench.run(named, tmp_path, methods="erm,arm,arm-online,uncertainty", **options)
    html = (tmp_path / "report.html").read_text()
    for expected in ("paper 79.1 ± 0.3", "paper 73.5 ± 1.5", "paper 73.6 ± 0.4", "4 filters"):
        assert expected in html
    assert "<th>arm *</th>" in html
    assert "<th>arm-online</th>" in html
    assert html.count("<svg") == html.count("Uncertainty, 1 - u") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "erm,magic"}, "no method 'magic'; choose from erm"),
        ({"methods": []}, "no method"),
        ({"methods": [bench.Erm]}, "a name or a bench.Method"),
        ({"methods": [bench.Method("ERM", bench.Erm)]}, "two methods are named 'erm'"),
        ({"methods": [bench.Method("a", each) for each in ("static", "cumsum")]}, "named 'a'"),
        ({"methods": [bench.Method("a/5", bench.Erm)]}, "'a/5' will not do"),
        ({"methods": [bench.Method(".a", bench.Erm)]}, "'.a' will not do"),
        ({"scenarios": "stormy"}, "no scenario 'stormy'"),
        ({"methods": "icrm", "preset": "paper"}, "icrm runs under the preset fast"),
        ({"preset": "slow"}, "not 'slow'"),
        ({"filters": 8}, "narrows the paper preset"),
        ({"split": "train"}, "validation or test"),
        ({"workers": 0}, "workers must be at least 1"),
        ({"learning_rate": 0}, "learning rate lies between 0 and 1"),
        ({"steps": 0}, "steps must be at least 1"),
    ],
)
def test_bad_settings_are_refused_before_any_work(benchmark, tmp_path, options, message):
    with pytest.raises(SettingError, match=message):
        bench.run(benchmark, tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["results.json", "report.html"])
def test_a_strangers_files_are_left_alone(benchmark, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(DataError, match="choose another --out"):
        bench.run(benchmark, tmp_path, methods="erm", **NARROW)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_the_command(cli, tmp_path):
    rng = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        (tmp_path / split).mkdir()
        writer = {"x": rng.random((4, 784)).round(2).tolist(), "y": [0, 1, 0, 1]}
        (tmp_path / split / "0.json").write_text(json.dumps({"user_data": {split: writer}}))
    options = "--methods erm,t3a --seeds 1 --steps 1 --shuffles 1 --no-augment".split()  # noqa: SIM905
    done = cli("bench", "femnist", "--data", tmp_path, "--out", tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    assert "no augmentation" in done.stdout
    rows = json.loads((tmp_path / "out/results.json").read_text())
    assert [row["scenario"] for row in rows[::2]] == ["clean", "cycle", "always"]
    assert {row["noise"] for row in rows} == {0.05}
