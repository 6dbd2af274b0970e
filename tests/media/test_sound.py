from base64 import b64encode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import soundfile

import acclimate
from acclimate import DataError, SampleError
from acclimate.data import Schema, audio, read_for
from acclimate.modalities import SoundPreprocessor, fit_preprocessor, prepare_all
from acclimate.modalities.summary import summary
from tests.media.everywhere import assert_one_answer, served
from tests.media.sounds import RATE, encoded, record, whistle

prepare = SoundPreprocessor(RATE).sample
UP = whistle("up")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recordings"))


@pytest.fixture(scope="module")
def folder(recordings, tmp_path_factory):
    acclimate.fit(recordings).save(folder := tmp_path_factory.mktemp("sound") / "model")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with served(folder) as server:
        yield server


def apart(raw):
    """From `UP`, as a share of how far the other class is."""
    own, other = prepare((UP, RATE)), prepare((whistle("down"), RATE))
    return np.linalg.norm(prepare(raw) - own) / np.linalg.norm(other - own)


@pytest.mark.parametrize("format", audio.FORMATS)
def test_any_format_rate_and_channels_give_the_same_features(format):
    wave = whistle("up", rate=44_100)
    assert apart(encoded(np.column_stack([1.5 * wave, 0.5 * wave]), 44_100, format)) < 0.1


def test_arrays_give_what_their_files_do():
    whole = (UP * 32767).astype(np.int16)
    expected = prepare(encoded(whole))
    for raw in (
        (whole, RATE),
        (np.stack([whole, whole]) / 32768, RATE),
        {"array": (whole / 32768).tolist(), "sampling_rate": RATE},
    ):
        np.testing.assert_allclose(prepare(raw), expected, atol=1e-4)


def test_neither_the_gain_nor_the_quiet_around_a_sound_matters():
    np.testing.assert_allclose(prepare((UP / 50, RATE))[:-1], prepare((UP, RATE))[:-1], atol=1e-2)
    padded = np.pad(UP, (3 * RATE + 37, 20 * RATE))
    assert apart((padded + np.random.default_rng(0).normal(0, 1e-3, len(padded)), RATE)) < 0.1


def test_silence_and_a_single_sample_get_an_answer(folder):
    silent = [encoded(np.zeros(RATE)), encoded(np.ones(1), 48_000)]
    answers = acclimate.Streams(folder).predict_many("a", silent)
    assert not answers.errors
    np.testing.assert_allclose(answers.probabilities.sum(1), 1, atol=1e-5)


BROKEN = {
    "not a sound in a known format": encoded(UP, format="AIFF"),
    "cannot be read": encoded(UP)[:30],
    "is damaged": encoded(UP, format="MP3")[:50],
    "no samples": encoded(UP[:0]),
    "NaN": encoded(UP * np.nan, subtype="FLOAT"),
    "longer than 300 seconds": encoded(np.zeros(301 * 2000), 2000, "FLAC"),
    "rate is 2,000 to": encoded(UP, 1),
    "more than 32,000,000 samples": (np.broadcast_to(0.0, (2_000_000, 17)), 48_000),
    "with their rate": UP,
    "got text": "clip.wav",
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_sound_is_an_error_of_its_own(cause, folder):
    streams = acclimate.Streams(folder)
    bad, good = streams.predict_many("a", [BROKEN[cause], (UP, RATE)])
    assert cause in bad.error
    assert (good.prediction, good.seen) == ("up", 1)


def test_a_long_file_is_refused_undecoded(monkeypatch):
    monkeypatch.delattr(soundfile.SoundFile, "read")
    with pytest.raises(SampleError, match="longer than"):
        prepare(BROKEN["longer than 300 seconds"])


def test_a_table_holds_paths_bytes_or_arrays(recordings, tmp_path):
    data = acclimate.read(recordings)
    paths = [recordings / path for path in data.identity()["path"]]
    files = [path.read_bytes() for path in paths]
    expected = prepare_all(fit_preprocessor(data), data)
    roles = pd.DataFrame({"stream": data.streams, "label": data.labels})
    roles.assign(clip=paths).to_csv(tmp_path / "a.csv", index=False)
    held = [{"bytes": file, "path": "elsewhere"} for file in files]
    roles.assign(clip=held).to_parquet(tmp_path / "a.parquet")
    pairs = [soundfile.read(BytesIO(file)) for file in files]
    arrays = [{"path": "gone.wav", "array": wave, "sampling_rate": rate} for wave, rate in pairs]
    for source in *tmp_path.iterdir(), *(roles.assign(clip=c) for c in (files, pairs, arrays)):
        own = acclimate.read(source)
        np.testing.assert_allclose(prepare_all(fit_preprocessor(own), own), expected, atol=1e-5)


def test_a_broken_first_cell_is_named_and_does_not_change_the_kind():
    for broken in b"", b"<html>The recording was not found.</html>":
        frame = pd.DataFrame({"stream": 1, "label": list("abab"), "age": [3, 4, 5, 6]})
        with pytest.raises(DataError, match="row 0: not a sound"):
            acclimate.fit(frame.assign(clip=[broken, *[encoded(UP)] * 3]))


def test_a_single_file_gets_a_hint(recordings):
    with pytest.raises(DataError, match=r"single sound.*STREAM/SOUND"):
        acclimate.read(recordings / "s0/up/0.wav")


def test_features_beside_the_names_of_absent_files_stay_a_table():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 12))).add_prefix("f")
    frame = values.assign(stream=1, label="a", file=[f"{k}.wav" for k in range(30)])
    assert len(acclimate.read(frame).schema.columns) == 12
    with pytest.raises(DataError, match="no such sound file"):
        acclimate.fit(frame.iloc[:, 10:].assign(label=["a", "b"] * 15))


def test_a_folder_is_of_the_kind_that_most_files_are(tmp_path):
    record(tmp_path, streams=1, takes=1)
    (tmp_path / "s0/up/cover.png").touch()
    data = acclimate.read(tmp_path)
    assert "cover.png" in data.notes[0]
    assert "2 sounds of about" in summary(data)
    (tmp_path / "s0/up/cover.png").rename(tmp_path / "s0/up/phone.m4a")
    with pytest.raises(DataError, match=r"phone\.m4a: not a sound"):
        acclimate.fit(tmp_path)
    with pytest.raises(DataError, match="holds no images"):
        read_for(Schema(kind="image"), tmp_path, labelled=False)


def test_one_answer_everywhere(folder, server, tmp_path):
    (tmp_path / "new").mkdir()
    paths = [tmp_path / f"new/{k}.{format.lower()}" for k, format in enumerate(audio.FORMATS)]
    for k, path in enumerate(paths):
        soundfile.write(path, whistle(["up", "down"][k % 2], rate=22_050), 22_050)
    bodies = [path.read_bytes() for path in paths]
    bodies[0] = {"sound": b64encode(bodies[0]).decode()}
    written = assert_one_answer(folder, server, paths, bodies, tmp_path)
    assert written["path"].tolist() == [f"new/{path.name}" for path in paths]
    assert written["prediction"].tolist() == ["up", "down"] * 2


def test_the_server_learns_refuses_and_describes(server):
    form = {"files": {"sound": encoded(UP)}, "data": {"label": "up"}}
    server.http.post("/v1/streams/b/learn", **form).raise_for_status()
    assert server.http.get("/v1/streams/b/health").json()["labelled"] == 1
    assert server.post("b", b"no sound").status_code == 422

    long = b64encode(encoded(np.zeros((300 * 2000, 1)), 2000, "FLAC")).decode()
    refused = server.http.post(
        "/v1/predict", json={"samples": [{"stream": "b", "sound": long}] * 60}
    )
    assert (refused.status_code, server.seen("b")) == (413, 0)
    assert "the sounds have 144,000,000 samples" in refused.text

    described = server.http.get("/openapi.json").json()["paths"]["/v1/streams/{id}/predict"]
    bodies = described["post"]["requestBody"]["content"]
    assert "audio/*" in bodies
    assert server.answer("b", bodies["application/json"]["example"])["seen"] == 1


def test_evaluate_takes_a_folder(folder, tmp_path):
    result = acclimate.evaluate(
        folder, record(tmp_path, 5, 2), scenarios="clean,always", shuffles=1
    )
    assert result.average == 100
