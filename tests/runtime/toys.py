"""Small real models with random weights, whose answers depend strongly on a stream's past."""

from math import prod

import numpy as np
import onnx

from acclimate.data import Schema
from acclimate.modalities import ImagePreprocessor, VectorPreprocessor
from acclimate.modalities.scaling import Scaler
from acclimate.model import Manifest, Model

ODD_IDS = ["007", "7", "NA", "a", "A", "a/b", "a%2Fb", "=1+1", "'=1+1", "<b>", "名前", 'a,"b\nc']
LABELS = ("-1", "=yes", "no")
OVERFLOWING = [1e14, 0.0, 0.0, 0.0]  # passes preprocessing, and overflows inside the network

STEP = """
<ir_version: 10, opset_import: ["": 18]>
step (float[B, {size}] state, {x} x)
  => (float[B, 3] probabilities, float[B] weight, float[B, {size}] new_state)
<int64[1] last = {{1}}, float decay = {{0.9}}>
{{
    floats = Cast <to = 1> (x)
    scaled = Mul(floats, scale)
    grown = Exp(scaled)
    flat = Flatten(grown)
    own = MatMul(flat, to_labels)
    recalled = MatMul(state, from_state)
    logits = Add(own, recalled)
    probabilities = Softmax(logits)
    weight = ReduceMax <keepdims = 0> (probabilities, last)
    added = MatMul(probabilities, to_state)
    kept = Mul(state, decay)
    new_state = Add(kept, added)
}}"""
EMBED = """
<ir_version: 9, opset_import: ["": 18]>
embed ({x} x) => (float[B, 5] features)
{{
    floats = Cast <to = 1> (x)
    flat = Flatten(floats)
    own = MatMul(flat, to_labels)
    features = Tanh(own)
}}"""


def toy(preprocessor, schema, *, seed=0, state_size=6, backbone=False):
    random = np.random.default_rng(seed)

    def graph(text, **weights):
        parsed = onnx.parser.parse_model(text)
        for name, values in weights.items():
            parsed.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
        return parsed.SerializeToString()

    pixels, width = preprocessor.dtype == np.uint8, prod(preprocessor.shape)
    x = f"{'uint8' if pixels else 'float'}[B, {', '.join(map(str, preprocessor.shape))}]"
    scale, parts = 1 / 255 if pixels else 1, {}
    if backbone:
        mixing = random.normal(0, scale / width**0.5, (width, 5))
        parts["embed.onnx"] = graph(EMBED.format(x=x), to_labels=mixing)
        x, width, scale = "float[B, 5]", 5, 1
    parts["step.onnx"] = graph(
        STEP.format(x=x, size=state_size),
        scale=scale,
        to_labels=random.normal(0, 0.2 / width**0.5, (width, 3)),
        from_state=random.normal(0, 0.1, (state_size, 3)),
        to_state=random.normal(0, 0.5, (3, state_size)),
    )
    manifest = Manifest(
        labels=LABELS,
        schema=schema,
        preprocessor=preprocessor,
        method="uncertainty",
        preset="fast",
        state_size=state_size,
    )
    return Model(manifest, parts)


def vector_toy(**options):
    preprocessor = VectorPreprocessor(Scaler((0.0,) * 4, (1.0,) * 4, 4.0))
    return toy(preprocessor, Schema(kind="vector", shape=(4,)), **options)


def image_toy(**options):
    return toy(ImagePreprocessor(1, 8, 8, native_size=(8, 8)), Schema(kind="image"), **options)


def vectors(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 4)).astype(np.float32)


def pictures(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 8, 8), np.uint8)


def reference(model, streams, samples):
    """Each sample's probabilities and count, by the plainest loop over the model's own step."""
    held, probabilities, counts = {}, [], []
    for stream, sample in zip(streams, samples, strict=True):
        state, seen = held.get(stream, (np.zeros((1, model.state_size), np.float32), 0))
        chances, _, state = model.step(state, model.embed(model.prepare(sample)[None]))
        held[stream] = state, seen + 1
        probabilities.append(chances[0])
        counts.append(seen + 1)
    return np.array(probabilities), counts


def assert_as_reference(answers, model, streams, samples):
    """`answers` are `Prediction`s or the server's replies."""
    fields = [
        a if isinstance(a, dict) else {n: getattr(a, n) for n in a.__struct_fields__}
        for a in answers
    ]
    probabilities, counts = reference(model, streams, samples)
    assert [(a["stream"], a["seen"]) for a in fields] == list(zip(streams, counts, strict=True))
    given = [[a["probabilities"][label] for label in model.labels] for a in fields]
    np.testing.assert_allclose(given, probabilities, rtol=0, atol=1e-5)
