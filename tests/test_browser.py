"""The example page and its `Stream`, in Chromium on onnxruntime-web, against Python's answers."""

import os
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from playwright.sync_api import expect

import acclimate
from acclimate.model.model import STEP
from acclimate.runtime.export import export
from examples.browser.train import hands
from tests.evaluation.conftest import browser_page  # noqa: F401
from tests.runtime.toys import image_toy, pictures, vector_toy

EXAMPLE = Path(__file__).parents[1] / "examples/browser"
pytestmark = pytest.mark.skipif(
    not (EXAMPLE / "node_modules").exists() and not os.environ.get("CI"),
    reason="needs onnxruntime-web, which `make test` installs if npm is on the PATH",
)

SEVEN = [[(0.2, 0.2), (0.7, 0.2), (0.4, 0.8)]]
FOUR = [[(0.4, 0.1), (0.2, 0.5), (0.7, 0.5)], [(0.6, 0.3), (0.6, 0.9)]]
DOT = [[(0.5, 0.5)]]

# No call waits for the one before, so the stream has to keep them in order.
PLAY = """async ({ file, type, shape, samples, labels }) => {
    const { Tensor } = await import("onnxruntime-web/wasm");
    const { Stream, load } = await import("./stream.js");
    const stream = new Stream(await load(file));
    return Promise.all(samples.map((values, k) => {
        const x = new Tensor(type, values, [1, ...shape]);
        stream.peek(x);
        const answer = stream.predict(x);
        if (labels[k] !== null) stream.learn(x, labels[k]);
        return answer;
    }));
}"""
PIXELS = """canvas => [...canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height).data.filter((_, k) => k % 4 === 0)]"""


@pytest.fixture
def page(browser_page):  # noqa: F811
    return browser_page


@pytest.fixture
def visit(page, tmp_path):
    """Open the example in `tmp_path`, where a test puts its own model, and return its status."""

    def opened():
        page.goto(f"http://127.0.0.1:{server.server_port}")
        page.wait_for_function("!document.querySelector('#status').innerText.includes('Loading')")
        return page.text_content("#status")

    for file in EXAMPLE.iterdir():
        if not file.name.startswith("model"):
            (tmp_path / file.name).symlink_to(file)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield opened
        server.shutdown()


def draw(page, strokes):
    box = page.locator("#pad").bounding_box()
    for stroke in strokes:
        points = np.array(stroke) * box["width"] + [box["x"], box["y"]]
        page.mouse.move(*points[0])
        page.mouse.down()
        for point in points[1:]:
            page.mouse.move(*point)
        page.mouse.up()
    expect(page.locator("#next")).to_be_enabled()


def bars(page, card):
    rows = page.locator(f"#{card} progress")
    return dict(rows.evaluate_all("bars => bars.map(bar => [bar.ariaLabel, bar.value])"))


def assert_shows(shown, answer):
    assert next(iter(shown)) == answer.prediction
    assert shown == pytest.approx({k: answer.probabilities[k] for k in shown}, abs=1e-5)


def test_a_visitor_draws_and_corrects_and_gets_pythons_answers(page, visit, tmp_path):
    model = acclimate.fit(hands(count=3, samples=40), steps=3)
    export(model, tmp_path / "model.onnx")
    assert visit() == ""
    streams, visitor = acclimate.Streams(model), "first"
    turns = [(DOT, None), (FOUR, "9"), (FOUR, None), (SEVEN, None)]
    for k, (strokes, label) in enumerate(turns):
        if k == 3:
            draw(page, FOUR)
            page.click("#erase")
            page.click("#forget")
            visitor = "second"
        draw(page, strokes)
        adapted, unadapted = bars(page, "adapted"), bars(page, "unadapted")
        page.click(f"#labels :text-is('{label}')" if label else "#next")
        expect(page.locator("#history li")).to_have_count(k % 3 + 1)

        pixels = np.uint8(page.locator("#history canvas").first.evaluate(PIXELS)).reshape(20, 20)
        assert_shows(adapted, streams.predict(visitor, pixels))
        assert_shows(unadapted, streams.predict(f"stranger {k}", pixels))
        assert (adapted == unadapted) == (k % 3 == 0)
        if label:
            streams.learn(visitor, pixels, label)

    # The seven: upright, light on dark, and as tall as a digit of the training images.
    ink = pixels > 127
    assert np.flatnonzero(ink.any(1)).tolist() == list(range(2, 18))
    assert ink[3].sum() > 3 * ink[15].sum()


def assert_plays_as_python(page, folder, model, samples, labels):
    export(model, folder / "other.onnx")
    streams, expected = acclimate.Streams(model), []
    for sample, label in zip(samples, labels, strict=True):
        expected.append(list(streams.predict("a", sample).probabilities.values()))
        if label is not None:
            streams.learn("a", sample, label)
    x = np.stack([model.prepare(sample) for sample in samples])
    given = {"file": "other.onnx", "type": x.dtype.name, "shape": x.shape[1:], "labels": labels}
    answers = page.evaluate(PLAY, given | {"samples": x.reshape(len(x), -1).tolist()})
    np.testing.assert_allclose(answers, expected, rtol=0, atol=1e-5)


def test_trees_and_backbones_give_pythons_answers(page, visit, tmp_path, make_table):
    table = make_table(streams=4)
    table["label"] = np.where(table["b"].abs() > 0.7, "yes", "no")  # which suits trees
    model = acclimate.fit(table)
    assert b"TreeEnsembleRegressor" in model.parts[STEP]
    rows = make_table(streams=1, seed=1)[["a", "b", "colour"]].to_dict("records")
    visit()
    assert_plays_as_python(page, tmp_path, model, rows, ["no", None, "yes"] * 20)
    with_backbone = image_toy(learns=True, backbone=True)
    assert_plays_as_python(page, tmp_path, with_backbone, pictures(9), ["no", None, "-1"] * 3)


def test_the_page_says_what_is_wrong_and_shows_labels_as_text(page, visit, tmp_path):
    assert "could not be fetched (status 404)" in visit()
    export(image_toy(labels=("<i>a</i>", "<i>b</i>", "<i>c</i>")), tmp_path / "model.onnx")

    assert visit() == ""
    draw(page, SEVEN)
    expect(page.locator("#adapted output")).to_contain_text("</i>")
    page.click("#next")
    expect(page.locator("#history")).to_contain_text("</i>")
    expect(page.locator("#teach")).to_be_hidden()  # this model takes no labels

    page.route("**/*", lambda route: route.continue_())  # which turns the cache off
    (tmp_path / "model.onnx").write_bytes(image_toy().parts[STEP])
    assert "belongs to another file" in visit()
    export(vector_toy(), tmp_path / "model.onnx")
    assert "needs a model of images" in visit()
