"""Small real models with random weights, whose answers depend strongly on a stream's past."""

from math import prod

import numpy as np
import onnx
from msgspec import UNSET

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
  => (float[B, K] probabilities, float[B] weight, float[B, {size}] new_state)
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
# The same with the optional inputs, and a tree. A label raises its class for the stream's future.
LEARNING_STEP = """
<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>
step (float[B, {size}] state, {x} x, int64[L] label, float[A] adapt)
  => (float[B, K] probabilities, float[B] weight, float[B, {size}] new_state)
<int64[1] last = {{1}}, float decay = {{-0.1}}, int64[3] classes = {{0, 1, 2}},
 int64[1] label = {{-1}}, float[1] adapt = {{1.0}}>
{{
    floats = Cast <to = 1> (x)
    scaled = Mul(floats, scale)
    grown = Exp(scaled)
    flat = Flatten(grown)
    own = MatMul(flat, to_labels)
    tree = ai.onnx.ml.TreeEnsembleRegressor <
        n_targets = 3, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
        nodes_featureids = [0, 0, 0], nodes_values = [1.0, 0.0, 0.0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
        target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 1],
        target_weights = [0.1, 0.1]
    > (flat)
    recalled = MatMul(state, from_state)
    logits = Sum(own, tree, recalled)
    probabilities = Softmax(logits)
    weight = ReduceMax <keepdims = 0> (probabilities, last)
    added = MatMul(probabilities, to_state)
    lost = Mul(state, decay)
    change = Add(lost, added)
    share = Unsqueeze(adapt, last)
    adapted = Mul(change, share)
    column = Unsqueeze(label, last)
    named = Equal(column, classes)
    one_hot = Cast <to = 1> (named)
    taught = MatMul(one_hot, from_label)
    new_state = Sum(state, adapted, taught)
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


def toy(preprocessor, schema, *, seed=0, state_size=6, backbone=False, learns=False, labels=LABELS):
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
    weights = {
        "to_labels": random.normal(0, 0.2 / width**0.5, (width, len(labels))),
        "from_state": random.normal(0, 0.1, (state_size, len(labels))),
        "to_state": random.normal(0, 0.5, (len(labels), state_size)),
    }
    if learns:
        weights["from_label"] = np.linalg.pinv(weights["from_state"])
    step = (LEARNING_STEP if learns else STEP).format(x=x, size=state_size)
    parts["step.onnx"] = graph(step, scale=scale, **weights)
    manifest = Manifest(
        labels=labels,
        schema=schema,
        preprocessor=preprocessor,
        method="uncertainty",
        preset="fast",
        state_size=state_size,
        learns=learns or UNSET,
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


def reference(model, streams, samples, labels=None, adapt=None):
    """Each sample's probabilities and count, by the plainest loop over the model's own step."""
    held, probabilities, counts = {}, [], []
    for k, (stream, sample) in enumerate(zip(streams, samples, strict=True)):
        state, seen = held.get(stream, (np.zeros((1, model.state_size), np.float32), 0))
        taught, adapts = (), True if adapt is None else adapt[k]
        if labels is not None and labels[k] is not None:
            taught = np.array([model.labels.index(labels[k])]), np.float32([adapts])
        chances, _, state = model.step(state, model.embed(model.prepare(sample)[None]), *taught)
        held[stream] = state, seen + adapts
        probabilities.append(chances[0])
        counts.append(seen + adapts)
    return np.array(probabilities), counts


def assert_as_reference(answers, model, streams, samples, labels=None, adapt=None):
    """`answers` are `Prediction`s or the server's replies."""
    fields = [
        a if isinstance(a, dict) else {n: getattr(a, n) for n in a.__struct_fields__}
        for a in answers
    ]
    probabilities, counts = reference(model, streams, samples, labels, adapt)
    assert [(a["stream"], a["seen"]) for a in fields] == list(zip(streams, counts, strict=True))
    given = [[a["probabilities"][label] for label in model.labels] for a in fields]
    np.testing.assert_allclose(given, probabilities, rtol=0, atol=1e-5)
