"""A model as one ONNX file, with a stream's state as an input and an output."""

from hashlib import sha256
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


class _Header(msgspec.Struct):
    """What tells an earlier export's JSON from someone else's."""

    acclimate_format: int
    sha256: str


def export(model: Model, out: Path) -> None:
    """Write `out`, provided that it gives the model's answers, and its metadata beside it."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise SettingError(f"--out must be a file that ends in .onnx, and {out} is not")
    if out.is_file() and out.read_bytes() in model.parts.values():
        raise SettingError(f"--out {out} is a part of the model; choose another file")
    _check_replaceable(metadata_file(out))
    graph = onnx.load_from_string(model.parts[STEP])
    defaults = _remove_defaults(graph.graph)
    if EMBED in model.parts:
        graph = _joined(onnx.load_from_string(model.parts[EMBED]), graph)
    for default in defaults:
        _make_optional(graph.graph, default)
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
    metadata = msgspec.json.encode(about | {"sha256": sha256(content).hexdigest()})
    with replacing(metadata_file(out), like=out) as json_draft, replacing(out) as draft:
        json_draft.write_bytes(msgspec.json.format(metadata))
        draft.write_bytes(content)
        # A stop between the two renames then leaves no JSON, and not another model's.
        metadata_file(out).unlink(missing_ok=True)


def metadata_file(out: Path) -> Path:
    """For JavaScript, whose runtime cannot read the metadata inside an ONNX file."""
    return out.with_name(f"{out.name}.json")


def _check_replaceable(file: Path) -> None:
    try:
        if file.exists():
            msgspec.json.decode(file.read_bytes(), type=_Header)
    except (msgspec.DecodeError, IsADirectoryError):
        raise SettingError(
            f"the metadata would replace {file}, which is not an export's; "
            "move it, or choose another --out"
        ) from None


def check(model: Model, content: bytes) -> None:
    """Follow two streams through the file and through the model, each with its own state.

    If the model learns, every other step has the optional inputs: a label, with or without `adapt`.
    """
    session = open_graph(content)
    if model.learns and not set(OPTIONAL) <= {port.name for port in session.get_inputs()}:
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
    for port in graph.input:
        inner, port.name = port.name, port.name.partition("/")[2]
        graph.node.insert(0, helper.make_node("Identity", [port.name], [inner]))
    graph.input.sort(key=lambda port: names.index(port.name))
    for port in graph.output:
        inner, port.name = port.name, port.name.partition("/")[2]
        graph.node.append(helper.make_node("Identity", [inner], [port.name]))
    return joined


def _remove_defaults(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """The initializers that stand in for inputs. JavaScript's runtime cannot feed such an input."""
    inputs = {port.name for port in graph.input}
    defaults = [value for value in graph.initializer if value.name in inputs]
    for value in defaults:
        graph.initializer.remove(value)
    return defaults


def _make_optional(graph: onnx.GraphProto, default: onnx.TensorProto) -> None:
    """Give the input of that name ONNX's optional type, which JavaScript's runtime can feed."""
    name = default.name
    [port] = (port for port in graph.input if port.name == name)

    def branch(operator: str, *inputs: str, **attributes: Any) -> onnx.GraphProto:
        result = helper.make_value_info(f"{name}/{operator}", port.type)
        node = helper.make_node(operator, inputs, [result.name], **attributes)
        return helper.make_graph([node], result.name, [], [result])

    for node in graph.node:
        node.input[:] = [f"{name}/value" if each == name else each for each in node.input]
    choice = helper.make_node(
        "If",
        [f"{name}/given"],
        [f"{name}/value"],
        then_branch=branch("OptionalGetElement", name),
        else_branch=branch("Constant", value=default),
    )
    graph.node.insert(0, choice)
    graph.node.insert(0, helper.make_node("OptionalHasElement", [name], [f"{name}/given"]))
    port.type.CopyFrom(helper.make_optional_type_proto(port.type))
