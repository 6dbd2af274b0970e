"""PyTorch to ONNX, checked against PyTorch before it is trusted."""

import copy
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from acclimate.adapters.trees import Trees
from acclimate.errors import ModelError
from acclimate.model.model import STEP, WEIGHTS, open_graph

OPSET, ML_OPSET = 18, 3
LARGEST_GRAPH = 2**31  # bytes, protobuf's limit
LABEL_INPUTS = {"label": torch.tensor([-1]), "adapt": torch.tensor([1.0])}  # and their defaults
HINT = (
    "an encoder must use only PyTorch operations that ONNX has, and must not branch on its input's "
    "values, loop over the batch or be random in eval mode"
)


def model_parts(module: Any, examples: Tensor) -> dict[str, bytes]:
    """The files of a saved model. `examples` is a batch of at least five embedded samples.

    `module` has a `state_size`, and its `forward(state, x)` gives `probabilities`, `weight` and
    `state` by name. If it `learns`, `forward` also takes `label` and `adapt`, one for each sample.
    """
    _check_size(module)
    step = _StepGraph(copy.deepcopy(module)).cpu().eval()
    count, extras = len(examples), {}
    if getattr(module, "learns", False):
        extras = {"label": torch.arange(count) % 3 - 1, "adapt": (torch.arange(count) != 3).float()}
    with torch.no_grad():
        *_, state = step(torch.zeros(count, module.state_size), examples.flip(0), *extras.values())
    # A sample that is exactly its stream's last could differ from it by ONNX Runtime's rounding.
    inputs = {"state": 1.01 * state, "x": examples, **extras}
    outputs = ["probabilities", "weight", "new_state"]
    weights = {name: value.contiguous().clone() for name, value in step.module.state_dict().items()}
    return {
        STEP: to_onnx(step, inputs, outputs, LABEL_INPUTS if extras else {}),
        WEIGHTS: safetensors.torch.save(weights),
    }


class _StepGraph(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, state: Tensor, x: Tensor, *extras: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        step = self.module(state, x, *(each.expand(x.shape[0]) for each in extras))
        return step.probabilities, step.weight, step.state


def to_onnx(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    defaults: Mapping[str, Tensor] = {},
) -> bytes:
    """A graph that takes any batch size. It is traced on two samples and checked on the rest.

    An input with a default, which is a batch of one, may be left out when the graph is run.
    """
    _check_size(module)
    given = {name: value[2:] for name, value in inputs.items()}
    required = {name: value for name, value in given.items() if name not in defaults}
    feeds = [given, required] if defaults else [given]
    try:
        graph = _trace(module, inputs, outputs, defaults)
        session = open_graph(graph, threads=1)
        answers = [session.run(None, {k: v.numpy() for k, v in feed.items()}) for feed in feeds]
    except Exception as error:  # neither library has one base class for its errors
        raise ModelError(f"the networks cannot be exported to ONNX; {HINT}: {error}") from error
    # Rounding can, rarely, carry one sample across a tree's threshold.
    has_trees = any(isinstance(each, Trees) for each in module.modules())
    for feed, answer in zip(feeds, answers, strict=True):
        with torch.no_grad():
            expected = module(*(feed[k] if k in feed else defaults[k] for k in inputs))
        expected = expected if isinstance(expected, tuple) else (expected,)
        for name, ours, theirs in zip(outputs, expected, answer, strict=True):
            if ours.shape != theirs.shape or _rows_apart(ours, theirs) > has_trees:
                raise ModelError(
                    f"the exported networks give another {name!r} than PyTorch; {HINT}"
                )
    return graph


def _rows_apart(ours: Tensor, theirs: NDArray[Any]) -> int:
    close = np.isclose(ours, theirs, rtol=1e-3, atol=1e-3)
    return int((~close).reshape(len(close), -1).any(1).sum())


def _trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    defaults: Mapping[str, Tensor],
) -> bytes:
    file = io.BytesIO()
    # A default's length is 1 whatever the batch's, so its axis needs a name of its own.
    axes = {k: {0: f"{k}_batch" if k in defaults else "batch"} for k in [*inputs, *outputs]}
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes 0.3 s where the newer takes 10.
        torch.onnx.export(
            module,
            tuple(value[:2] for value in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for opset in model.opset_import:  # `custom_opsets` would warn of every graph that has no trees
        if opset.domain == "ai.onnx.ml":
            opset.version = ML_OPSET
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.numpy(), name) for name, value in defaults.items()
    )
    return model.SerializeToString()


def _check_size(module: nn.Module) -> None:
    size = sum(each.nbytes for each in [*module.parameters(), *module.buffers()])
    if size >= LARGEST_GRAPH:
        raise ModelError(
            f"the networks' weights take {size / 2**30:.1f} GB, and an ONNX graph holds at most "
            "2 GB; use a smaller encoder or backbone"
        )
