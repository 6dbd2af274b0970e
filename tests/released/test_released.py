"""Models and stores that a release wrote must open, whole, in every later one.

Add a folder for each new format. Never remake an old one.
"""

import json
import shutil
from pathlib import Path

import pytest

import acclimate


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name
)
def test_a_stored_stream_goes_on_with_the_answer_it_would_have_given(release, tmp_path):
    expected = json.loads((release / "next.json").read_text())
    store = shutil.copy(release / "streams.db", tmp_path)
    with acclimate.Streams(release / "model", store) as streams:
        answer = streams.predict(expected["stream"], expected["sample"])
    assert answer.seen == expected["seen"]
    assert answer.probabilities == pytest.approx(expected["probabilities"], abs=1e-5)
