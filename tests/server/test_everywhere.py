"""The same raw input gives the same answer through Python, the CLI, HTTP and the exported file."""

import re
import subprocess
import sys
from importlib.metadata import distribution
from io import BytesIO
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

import acclimate
from acclimate.modalities import ImagePreprocessor, fit_preprocessor
from acclimate.runtime.export import export
from acclimate.runtime.job import predict_file
from tests.runtime.toys import assert_as_reference, pictures, toy
from tests.server.own_server import png

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)
ROLES = {"stream": ["a"] * 12, "label": ["p", "q"] * 6}
ARRAYS = {
    "grey": RANDOM.integers(0, 256, (12, 9, 7), np.uint8),
    "resized colour": RANDOM.integers(0, 256, (12, 50, 70, 3), np.uint8),
    "vector": RANDOM.normal(size=(12, 5)).astype(np.float32),
    "window": RANDOM.normal(size=(12, 2, 6)).astype(np.float32),
}
TABLE = {
    "size": [None, *RANDOM.normal(size=11).tolist()],
    "load": RANDOM.exponential(size=12).tolist(),
    "kind": ["red", "blue", None] * 4,
}


@pytest.fixture(scope="module")
def guide():
    """What the export guide defines, which uses nothing of Acclimate's."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)
    names = {}
    exec("".join(block for block in blocks if "acclimate" not in block), names)
    return names


def assert_the_same_everywhere(model, source, raw, start, guide, tmp_path):
    model.save(tmp_path / "model")
    streams = acclimate.Streams(model)
    assert_as_reference([streams.predict("a", r) for r in raw], model, "a" * len(raw), raw)
    answers = streams.predict_many("b", raw)

    predict_file(model, source, tmp_path / "out.csv", None)
    written = pd.read_csv(tmp_path / "out.csv", dtype={"prediction": str})
    assert written["prediction"].str.removeprefix("'").tolist() == [
        answer.prediction for answer in answers
    ]
    np.testing.assert_allclose(written["confidence"], answers.probabilities.max(1), atol=1e-5)
    np.testing.assert_allclose(written["weight"], answers.weights, atol=1e-5)

    server = start(model=tmp_path / "model")
    replies = [server.answer("a", {"features": r} if isinstance(r, dict) else r) for r in raw]
    assert_as_reference(replies, model, "a" * len(raw), raw)

    export(model, tmp_path / "model.onnx")
    exported = guide["Stream"](onnxruntime.InferenceSession(tmp_path / "model.onnx"))
    alone = [list(exported.predict(r).values()) for r in raw]
    np.testing.assert_allclose(alone, answers.probabilities, atol=1e-5)
    return server


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays(kind, start, guide, tmp_path):
    np.savez(source := tmp_path / "in.npz", x=ARRAYS[kind], **ROLES)
    data = acclimate.read(source)
    model = toy(fit_preprocessor(data), data.schema, backbone="colour" in kind)
    assert_the_same_everywhere(model, source, ARRAYS[kind], start, guide, tmp_path)


def test_a_fitted_model(image_model, images, start, guide, tmp_path):
    np.savez(source := tmp_path / "in.npz", x=images["x"][:60], stream=["a"] * 60)
    model = acclimate.load(image_model)
    assert_the_same_everywhere(model, source, images["x"][:60], start, guide, tmp_path)


def test_a_table(start, guide, tmp_path):
    pd.DataFrame(ROLES | TABLE).to_csv(source := tmp_path / "in.csv", index=False)
    data = acclimate.read(source)
    model = toy(fit_preprocessor(data), data.schema)
    rows = [dict(zip(TABLE, cells, strict=True)) for cells in zip(*TABLE.values(), strict=True)]
    server = assert_the_same_everywhere(model, source, rows, start, guide, tmp_path)
    from_frame = acclimate.Streams(model).predict_many("a", pd.read_csv(source))
    assert_as_reference(from_frame, model, "a" * 12, rows)
    refused = server.post("a", {"features": {"size": 1, "kind": "red"}})
    assert (refused.status_code, refused.json()) == (422, {"error": "missing column 'load'"})
    assert server.seen("a") == 12


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(5, 120), st.integers(5, 120), st.booleans(), st.booleans(), st.booleans())
def test_the_guide_prepares_any_image_to_the_bit(guide, height, width, grey, to_grey, cropped):
    ours = ImagePreprocessor(1 if to_grey else 3, 8, 8 if cropped else 10, 9 if cropped else None)
    how = msgspec.to_builtins(ours)
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    pixels = pixels[..., 0] if grey else pixels
    expected = ours.sample(png(pixels))
    np.testing.assert_array_equal(guide["photo"](BytesIO(png(pixels)), how), expected)
    if max(height, width) < 6 * 8:
        np.testing.assert_array_equal(guide["prepare"](pixels, how), expected)


def installed_by(requirement):
    """The top-level files and folders of a requirement and of all that it needs."""
    package = distribution(requirement.name)
    found = {package.locate_file(file.parts[0]) for file in package.files if file.parts[0] != ".."}
    for needed in map(Requirement, package.requires or ()):
        extras = requirement.extras or {""}
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in extras):
            found |= installed_by(needed)
    return found


def test_the_serving_install_is_enough(start, model, folder, lasting, tmp_path, monkeypatch):
    lines = (ROOT / "requirements-serve.txt").read_text().splitlines()
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    own = distribution("acclimate")
    files = {own.locate_file(f.parts[0]) for f in own.files if f.name == "METADATA"}
    files |= {Path(acclimate.__file__).parent}.union(*map(installed_by, wanted))
    names = {file.name for file in files}
    assert not names & {"torch", "pyarrow", "duckdb", "sklearn", "scipy", "matplotlib", "onnx"}
    (site := tmp_path / "site").mkdir()
    for file in files:
        (site / file.name).symlink_to(file)
    monkeypatch.setenv("PYTHONPATH", str(site))
    python = sys.executable, "-S"  # without its own site-packages

    x = pictures(3)
    server = start("--state", lasting, python=(*python, "-m", "acclimate"))
    assert_as_reference(
        [server.answer("a", x[0]), server.answer("a", png(x[1]))], model, "aa", x[:2]
    )
    script = f"""import acclimate, importlib.util
streams = acclimate.Streams(acclimate.load({str(folder)!r}), {lasting!r})
print(streams.predict("a", {x[2].tolist()}).seen, importlib.util.find_spec("torch"))"""
    assert subprocess.check_output([*python, "-c", script], text=True) == "3 None\n"
    listing = [*python, "-m", "acclimate", "streams", "list", "--state", lasting]
    assert subprocess.check_output(listing, text=True) == "a\n"


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmarks_run(folder, tmp_path):
    def printed(benchmark):
        command = [sys.executable, "-m", benchmark, folder, "--quick", "--dir", tmp_path]
        return subprocess.check_output(command, cwd=ROOT, text=True)

    assert re.search(r"Rate over the plain server's \| \d", printed("benchmarks.serving"))
    assert re.search(r"beside the uploads, ms \| \d", printed("benchmarks.serving.uploads"))
    assert not list(tmp_path.iterdir())
