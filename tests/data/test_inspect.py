import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from acclimate.cli import app
from acclimate.data import cautions, read


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 3, 600)
    return pd.DataFrame(
        {
            "stream": np.arange(600) // 50,
            "label": label,
            "useful": label + rng.normal(size=600),
            "colour": rng.choice(["red", "blue"], 600),
        }
    )


def test_sound_data_gets_no_warning(frame):
    assert cautions(read(frame)) == []


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda f: f[:150], "too few streams (3)"),
        (lambda f: f.sort_values("label"), "class runs"),
        (lambda f: f.assign(label=f.stream % 3), "each stream has one label"),
        (lambda f: f.assign(label="a"), "same label"),
        (lambda f: f.assign(leak=f.label * 10 + f.useful), "'leak' alone gives away"),
        (lambda f: f.assign(leak=[f"code {k}" for k in f.label]), "'leak' alone gives away"),
        (lambda f: f.assign(serial=range(600)), "'serial' is id-like"),
        (lambda f: f.assign(key=[f"k{k}" for k in range(600)]), "'key' is not used"),
        (lambda f: f.assign(label=np.array(["up", "Up", "down"])[f.label]), "almost alike"),
    ],
)
def test_each_problem_gets_its_own_warning(frame, change, warning):
    (found,) = cautions(read(change(frame)))
    assert warning in found


def test_inspect_shows_user_text_as_text(tmp_path, frame):
    frame = frame[:100].rename(columns={"stream": "who", "colour": "[bold]\x1b[31m"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    result = CliRunner().invoke(app, ["inspect", str(tmp_path / "a.csv"), "--stream", "who"])
    assert result.exit_code == 0
    assert "100 rows of 2 features" in result.stdout
    assert r"'[bold]\x1b[31m'  category: 'blue', 'red'" in result.stdout
    assert "warning: too few streams (2)" in result.stdout
