"""A model as one ONNX file, with a stream's state as an input and an output."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import compose, helper

from acclimate.errors import ModelError, SettingError
from acclimate.files import replacing
from acclimate.model.model import EMBED, STEP, Model, open_graph

FORMAT = 1
OPTIONAL = ["label", "adapt"]
OUTPUTS = ["probabilities", "weight", "new_state"]
TOLERANCE = 1e-5


def export(model: Model, out: Path) -> None:
    """Write `out`, provided that it gives the model's answers."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise SettingError(f"--out must be a file that ends in .onnx, and {out} is not")
    if out.is_file() and out.read_bytes() in model.parts.values():
        raise SettingError(f"--out {out} is a part of the model; choose another file")
    graph = onnx.load_from_string(model.parts[STEP])
    if EMBED in model.parts:
        graph = _joined(onnx.load_from_string(model.parts[EMBED]), graph)
    about = {
        "acclimate_format": FORMAT,
        "model": model.id,
        "labels": model.labels,
        "learns": model.learns,
        "state_size": model.state_size,
        "preprocessor": model.preprocessor,
        "schema": model.schema,
    }
    helper.set_model_props(graph, {k: msgspec.json.encode(v).decode() for k, v in about.items()})
    content = graph.SerializeToString()
    check(model, content)
    with replacing(out) as draft:
        draft.write_bytes(content)


def check(model: Model, content: bytes) -> None:
    """Follow two streams through the file and through the model, each with its own state.

    If the model learns, every other step has the optional inputs: a label, with or without `adapt`.
    """
    session = open_graph(content)
    if model.learns and not set(OPTIONAL) <= {
        i.name for i in session.get_overridable_initializers()
    }:
        raise ModelError("the exported graph lacks the model's optional inputs for labels")
    theirs = ours = np.zeros((2, model.state_size), np.float32)
    for k, x in enumerate(_samples(model, steps=4 if EMBED in model.parts else 50)):
        labels = np.array([k, k // 2], np.int64) % len(model.labels)
        taught = (labels, np.array([0, 1], np.float32)) if model.learns and k % 2 == 0 else ()
        inputs = {"state": theirs, "x": x} | dict(zip(OPTIONAL, taught, strict=False))
        *answer, theirs = session.run(OUTPUTS, inputs)
        *expected, ours = model.step(ours, model.embed(x), *taught)
        gap = np.abs(np.column_stack(answer) - np.column_stack(expected)).max()
        if not gap <= TOLERANCE:
            raise ModelError(f"the exported graph's answers differ from the model's by {gap:.2g}")


def _samples(model: Model, steps: int) -> NDArray[Any]:
    random, shape = np.random.default_rng(0), (steps, 2, *model.preprocessor.shape)
    if model.preprocessor.dtype == np.uint8:
        return random.integers(0, 256, shape, np.uint8)
    return random.standard_normal(shape, np.float32)


def _joined(embed: onnx.ModelProto, step: onnx.ModelProto) -> onnx.ModelProto:
    """The backbone feeding the step, with the inputs and outputs that the step has alone."""
    embed.ir_version = step.ir_version = max(embed.ir_version, step.ir_version)
    del embed.metadata_props[:], step.metadata_props[:]
    names = [port.name for port in step.graph.input]
    try:
        joined = compose.merge_models(
            compose.add_prefix(embed, "embed/"),
            compose.add_prefix(step, "step/"),
            [("embed/features", "step/x")],
        )
    except ValueError as error:
        raise ModelError(f"the backbone and the step cannot form one graph: {error}") from None
    graph = joined.graph
    defaults = {value.name: value for value in graph.initializer}
    for port in graph.input:
        inner, port.name = port.name, port.name.partition("/")[2]
        graph.node.insert(0, helper.make_node("Identity", [port.name], [inner]))
        if inner in defaults:  # which makes the input optional
            defaults[inner].name = port.name
    graph.input.sort(key=lambda port: names.index(port.name))
    for port in graph.output:
        inner, port.name = port.name, port.name.partition("/")[2]
        graph.node.append(helper.make_node("Identity", [inner], [port.name]))
    return joined
