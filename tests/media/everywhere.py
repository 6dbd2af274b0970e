"""One answer through Python, the command, HTTP and the export."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import onnxruntime
import pandas as pd

import acclimate
from acclimate.runtime.export import export
from tests.server.own_server import OwnServer

# The command, where nothing that trains or downloads can be imported.
BARE = (
    sys.executable,
    "-c",
    "import sys; sys.modules.update(torch=None, transformers=None, huggingface_hub=None);"
    "from acclimate.cli import main; main()",
)


def served(folder):
    return closing(OwnServer(folder, cwd=folder.parent, python=BARE))


def assert_one_answer(folder, server, raws, bodies, source):
    """`source` holds the samples `raws` as one stream. Gives the table that the command wrote."""
    model = acclimate.load(folder)
    streams = acclimate.Streams(model)
    expected = [list(streams.predict("one", raw).probabilities.values()) for raw in raws]
    assert np.ptp(expected, axis=0).max() > 0.01

    out = folder.parent / "answers.csv"
    subprocess.run([*BARE, "predict", folder, source, "--out", out, "--probabilities"], check=True)
    written = pd.read_csv(out)
    replies = [server.answer("one", body)["probabilities"] for body in bodies]
    for answers in (
        streams.predict_many("many", raws).probabilities,
        written[[f"p_{label}" for label in model.labels]],
        [list(reply.values()) for reply in replies],
    ):
        np.testing.assert_allclose(answers, expected, atol=1e-5)

    export(model, folder.parent / "model.onnx")
    inputs = {
        "state": np.zeros((len(raws), model.state_size), np.float32),
        "x": np.stack([model.prepare(raw) for raw in raws]),
    }
    first = onnxruntime.InferenceSession(folder.parent / "model.onnx").run(None, inputs)[0]
    alone = [list(streams.peek("new", raw).probabilities.values()) for raw in raws]
    np.testing.assert_allclose(first, alone, atol=1e-5)
    return written
