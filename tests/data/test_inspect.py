import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from acclimate import DataError, SettingError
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
        (lambda f: f.assign(serial=range(600)), "'serial' is not used: it is id-like"),
        (lambda f: f.assign(**{"Unnamed: 0.1": f.useful}), "it has no name"),
        (lambda f: f.assign(order=np.arange(600) // 4), "'order' is id-like"),
        (lambda f: f.assign(key=[f"k{k}" for k in range(600)]), "'key' is not used"),
        (lambda f: f.assign(label=np.array(["1", "01", "2"])[f.label]), "almost alike"),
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


def test_an_ignored_column_is_as_good_as_absent(tmp_path, frame):
    more = frame.assign(serial=range(600), bad=["1.5", "2.5", "3.5", "oops"] * 150)
    data = read(more, ignore=["Serial", "bad"])
    assert (data.schema, cautions(data)) == (read(frame).schema, [])
    more.to_csv(file := tmp_path / "a.csv", index=False)
    result = CliRunner().invoke(app, ["inspect", str(file), "--ignore=serial", "--ignore=bad"])
    assert "unused   'serial', 'bad'" in result.stdout
    with pytest.raises(DataError, match="no column 'typo' to ignore"):
        read(frame, ignore="typo")
    for source, name in (frame, "label"), (tmp_path, "serial"):
        with pytest.raises(SettingError, match="ignore"):
            read(source, ignore=name)


def test_a_missing_label_is_explained_to_python_too(frame):
    with pytest.raises(DataError, match=r"label= in Python.*predict_many"):
        read(frame.drop(columns="label"))


def test_a_folders_layout_is_no_class_run_and_one_image_is_no_data(tmp_path):
    for k in range(60):
        file = tmp_path / f"s{k % 2}" / f"c{k % 3}" / f"{k}.JPG"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(file)
    assert not any("class runs" in caution for caution in cautions(read(tmp_path)))
    with pytest.raises(DataError, match=r"single image.*STREAM/IMAGE"):
        read(file)
