"""Missing values and spellings, which follow one rule for labels and categories."""

import numpy as np
import pandas as pd
import pytest
from msgspec import UNSET, structs
from PIL import Image

from acclimate import DataError, SettingError, read
from acclimate.data import read_for
from acclimate.data.labels import Vocabulary
from acclimate.modalities import fit_preprocessor, prepare_all


def both(cells, **options):
    """The cells as labels, and as the levels that they get as a category."""
    data = read({"stream": ["NA"] * len(cells), "label": cells, "c": cells}, **options)
    return data, fit_preprocessor(data)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a", "NA", "N/A", "#N/A", "NaN", "null", "NULL", "nan", " ", None], ["a", *[""] * 9]),
        (["None", "none", "none", "ok"], ["none", "none", "none", "ok"]),
        (["Yes ", "yes", "yes", "NO"], ["yes", "yes", "yes", "NO"]),
        (["1.0", "1", 1, "2.00", "01", "x"], ["1", "1", "1", "2", "01", "x"]),
        (["0", "0", "-0.0", "+1", "+1", "1", *"uvwxyz"], ["0"] * 3 + ["+1"] * 3 + [*"uvwxyz"]),
        (["o", "O", "Ø", "ø"], ["o", "O", "Ø", "ø"]),
        (["hid", "hId", "AA", "Aa", "aa"], ["hid", "hId", "AA", "Aa", "aa"]),
        (["Type A", "Type A", "type A", pd.NA, pd.NaT], ["Type A"] * 3 + [""] * 2),
        (["True", "True", "1", "0.0", "False", "False"], ["True"] * 3 + ["False"] * 3),
        (["True", "1", "two", "three"], ["True", "1", "two", "three"]),
    ],
)
def test_labels_and_levels_are_spelled_alike(cells, expected):
    data, preprocessor = both(cells)
    assert (list(data.labels), list(data.names)) == (expected, ["NA"])
    (levels,) = preprocessor.levels
    assert [levels[k] for k in prepare_all(preprocessor, data).argmax(1)] == expected
    assert [levels[preprocessor.sample({"c": cell}).argmax()] for cell in cells] == expected


def test_missing_cells_are_counted_and_the_list_can_be_replaced():
    data, _ = both(["EU", "NA", "NA", "", "?"])
    assert len(data.labelled()) == 2
    assert "no label in 3 rows" in data.notes[0]
    to_predict = {"stream": [1, 1], "label": ["EU", ""], "c": ["EU", "EU"]}
    assert not read_for(data.schema, to_predict, labelled=True, strict=False).notes
    assert "column 'c', 'NA' (2 cells) means missing; --missing" in data.notes[2]
    assert "column 'label', 'Eu' counts as 'EU'" in both(["EU", "EU", "Eu"])[0].notes[0]
    data, preprocessor = both(["EU", "NA", "NA", "", "?"], missing="?")
    assert list(data.labels) == ["EU", "NA", "NA", "", ""]
    assert preprocessor.levels == (("", "EU", "NA"),)
    with pytest.raises(DataError, match="every label is missing"):
        read({"stream": [1, 1], "label": ["NA", ""], "v": [0.5, 1]})


def test_a_code_named_as_missing_is_no_number():
    columns = {"stream": [1] * 4, "label": [0, 1] * 2, "v": ["1.5", "-99.0", "off", "2.5"]}
    data = read(columns, missing=["-99", "OFF"])
    preprocessor = fit_preprocessor(data)
    assert prepare_all(preprocessor, data)[:, 1].tolist() == [0, 1, 1, 0]
    assert [preprocessor.sample({"v": cell})[1] for cell in (-99, "off", -98)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (["False", "True"], ["TRUE", "false", 1, "0.0", True, "2"], [1, 0, 1, 0, 1, -1]),
        (["0", "1"], [True, "FALSE", 1.0], [1, 0, 1]),
        (["Yes", "yes", "no"], ["Yes", "yes", "YES", "NO"], [0, 1, -1, 2]),
        (["hid", "hId", "iPad"], ["hId", "HID", "ipad"], [1, 0, 2]),
        (["o", "1.0"], ["O", 1, ""], [-1, 1, -1]),
    ],
)
def test_a_cell_finds_a_models_label(known, cells, expected):
    assert list(map(Vocabulary(known).index, cells)) == expected


def test_ones_and_zeros_find_a_category_of_truths():
    _, preprocessor = both([True, False])
    x, errors = preprocessor.many(pd.DataFrame({"c": [1, 0]}))(np.arange(2))
    assert (x.tolist(), errors) == ([[0, 1], [1, 0]], {})
    _, preprocessor = both([1, 0])
    assert (preprocessor.sample({"c": "TRUE"}) == preprocessor.sample({"c": 1})).all()


def test_a_format_1_model_keeps_its_labels_and_levels():
    data, preprocessor = both(["NA", "EU", "y"], missing=[])
    schema = structs.replace(data.schema, missing=UNSET)
    cells = ["NA", "eu", "EU", "Y"]
    again = read_for(schema, {"stream": [1] * 4, "label": cells, "c": cells}, labelled=True)
    assert list(again.labels) == cells
    old = structs.replace(preprocessor, missing=UNSET)
    assert prepare_all(old, again).tolist() == [[0, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]


def test_a_folders_labels_follow_the_rule_and_it_has_no_columns_to_name(tmp_path):
    for name in "a/cat", "b/Cat", "c/cat", "c/NA":
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (4, 4)).save(tmp_path / name / "0.png")
    assert list(read(tmp_path).labels) == ["cat", "cat", "", "cat"]
    for name in "label", "stream", "decimal", "encoding", "scores":
        with pytest.raises(SettingError, match=f"--{name} needs a table"):
            read(tmp_path, **{name: "x"})


def test_a_measurement_is_no_label():
    rows = np.arange(40)
    table = {"stream": rows % 2, "v": np.sin(rows)}
    for labels in rows / 7, [f"{k},5" for k in rows]:
        with pytest.raises(DataError, match=r"column 'label'.*a classifier"):
            read(table | {"label": labels})
    assert len(set(read(table | {"label": rows}).labels)) == 40
    assert set(read(table | {"label": rows % 4 / 2}).labels) == {"0", "0.5", "1", "1.5"}


def test_text_that_repeats_is_no_category():
    rows = np.arange(400)
    notes = [f"the pipe near bay {k % 50} is fine" for k in rows]
    towns = [f"New Town {k % 50}" for k in rows]
    data = read({"stream": rows % 4, "label": rows % 2, "note": notes, "town": towns})
    assert [column.name for column in data.schema.columns] == ["town"]
    assert "free text" in data.left_out["note"]
