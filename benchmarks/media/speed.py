"""CPU time for one sample and for a whole input, and the memory of `predict`."""

from io import BytesIO
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np
import pandas as pd
import soundfile
import soxr
from PIL import Image
from transformers import pipeline

import acclimate
from acclimate.data import read_for
from acclimate.modalities import prepare_all
from acclimate.runtime.job import predict_file
from benchmarks.measuring import command
from benchmarks.reporting import Target, print_targets

TASKS = {
    "text": "feature-extraction",
    "image": "image-feature-extraction",
    "sound": "audio-classification",
}
TRAINING_SAMPLES = 150  # of a model with a backbone, whose time dwarfs that of the rest
SINGLE_SECONDS, INPUT_SECONDS, GROWTH, ROUNDS = 0.7, 4, 5, 3


def measure(data, backbone, work):
    order = np.random.default_rng(0).permutation(len(data))
    few = backbone or data.schema.kind != "sound"
    model = acclimate.fit(data.take(order[: TRAINING_SAMPLES if few else None]), backbone=backbone)
    model.save(work / "model")
    streams, raws = acclimate.Streams(model, threads=1), list(data.raw(order))
    streams.predict("a", raws[0])
    each = cpu(lambda: [streams.predict("a", raw) for raw in raws[:5]]) / 5
    single = against_pipeline if model.manifest.backbone else against_real_time
    print_targets(
        [
            *single(streams, raws[: int(SINGLE_SECONDS / each) + 5]),
            *whole_input(model, raws, int(INPUT_SECONDS / each), work),
        ]
    )


def cpu(work):
    start = process_time()
    work()
    return process_time() - start


def in_turns(*rivals):
    return map(median, zip(*([cpu(each) for each in rivals] for _ in range(ROUNDS)), strict=True))


def against_pipeline(streams, raws):
    model = streams.model
    kind = model.schema.kind
    theirs = pipeline(TASKS[kind], model.manifest.backbone, device="cpu")
    options = {} if kind == "sound" else {"return_tensors": True}  # which is quicker than lists
    given = {"text": str, "image": Image.open, "sound": lambda file: decode(model, file)}[kind]
    raws = raws[:10] if kind == "sound" else raws  # Whisper's pipeline pads each to 30 seconds
    ours, rival = in_turns(
        lambda: [streams.predict("a", raw) for raw in raws],
        lambda: [theirs(given(raw), **options) for raw in raws],
    )
    name = f"One sample, {1000 * ours / len(raws):.1f} ms: rate over the pipeline"
    return [Target(name, rival / ours, 2)]


def against_real_time(streams, raws):
    wave = np.concatenate([decode(streams.model, raw) for raw in raws[:50]])
    second = soxr.resample(wave, streams.model.preprocessor.rate, 44_100)[:44_100]
    soundfile.write(file := BytesIO(), second, 44_100, format="WAV")
    [taken] = in_turns(lambda: [streams.predict("a", file.getvalue()) for _ in range(200)])
    return [Target("A second at 44.1 kHz: times real time", 200 / taken, 100)]


def decode(model, raw):
    """By the library alone."""
    preprocessor = model.preprocessor
    if model.schema.kind == "text":
        return preprocessor._tokenizer.encode(raw).ids
    if model.schema.kind == "image":
        return np.asarray(Image.open(raw).convert("RGB").resize(preprocessor.shape[1:]))
    wave, rate = soundfile.read(raw, dtype="float32")
    return wave if rate == preprocessor.rate else soxr.resample(wave, rate, preprocessor.rate)


def whole_input(model, raws, count, work):
    raws = np.resize(np.array(raws, object), GROWTH * count)
    small, large = (write(model, raws[:size], work) for size in (count, GROWTH * count))
    x = prepare_all(model.preprocessor, read_for(model.schema, small, labelled=False))
    out, width = work / "out.csv", min(count, 8)

    def graphs():
        features, state = model.embed(x, 1), np.zeros((width, model.state_size), np.float32)
        for start in range(0, count, width):
            model.step(state[: count - start], features[start : start + width])

    ours, decoding, bare = in_turns(
        lambda: predict_file(model, small, out, None, threads=1),
        lambda: [decode(model, raw) is None for raw in raws[:count]],
        graphs,
    )
    less, more = (
        command("predict", work / "model", source, "--out", out, "--threads", 1).peak / 1e6
        for source in (small, large)
    )
    return [
        Target(
            f"`predict`, {1000 * ours / count:.2f} ms each: over the bare parts",
            ours / (decoding + bare),
            1.3,
            True,
        ),
        Target(
            f"Peak of {less:.0f} MB: from {count:,} to {len(raws):,} samples",
            more / less,
            1.1,
            True,
        ),
    ]


def write(model, raws, work):
    """As eight streams."""
    path, streams = work / f"input-{len(raws)}", np.arange(len(raws)) % 8
    if model.schema.kind == "text":
        columns = {model.schema.stream: streams, model.schema.source_column: raws}
        pd.DataFrame(columns).to_csv(path := path.with_suffix(".csv"), index=False)
        return path
    for k, (stream, file) in enumerate(zip(streams, raws, strict=True)):
        (folder := path / f"stream {stream}").mkdir(parents=True, exist_ok=True)
        Path(folder, f"{k}{file.suffix}").symlink_to(file)
    return path
