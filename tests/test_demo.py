import pytest

import acclimate
from acclimate import demo


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:  # fewer cameras, for speed
        patch.setattr(demo, "TRAINING_ANGLES", range(0, 271, 45))
        patch.setattr(demo, "NEW_ANGLES", range(7, 270, 45))
        return demo.run(folder, steps=60), folder


def test_adapting_beats_the_static_twin(shown):
    whole, without_context = (shown[0].scenarios[name] for name in ("recorded", "first"))
    assert whole.gain.interval[0] > 0
    assert whole.average > without_context.average + 1
    assert whole.against.average > 70


def test_the_report_models_and_data_are_written(shown):
    result, folder = shown
    again = acclimate.evaluate(
        folder / "adaptive", folder / "new.npz", scenarios="clean", shuffles=2
    )
    assert again.average == result.average
    assert "Tilted cameras" in (folder / "report.html").read_text()


def test_corrections_take_hold(shown):
    before, *_, after = map(int, demo.corrections(shown[1]).split()[-4:])
    assert before == 0
    assert after >= 2
