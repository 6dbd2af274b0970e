"""PyTorch to ONNX, checked against PyTorch before it is trusted."""

import copy
import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from acclimate.errors import ModelError
from acclimate.model.model import STEP, WEIGHTS, open_graph
from acclimate.training.learner import Learner

OPSET = 18
HINT = (
    "an encoder must use only PyTorch operations that ONNX has, and must not branch on its input's "
    "values, loop over the batch or be random in eval mode"
)


def parts_of(learner: Learner, examples: Tensor) -> dict[str, bytes]:
    """The files of a saved model. `examples` is a batch of at least three embedded samples."""
    learner = copy.deepcopy(learner).cpu().eval()
    with torch.no_grad():
        empty = torch.zeros(len(examples), learner.recurrence.state_size)
        *_, state = learner(empty, examples.flip(0))
    outputs = ["probabilities", "weight", "new_state"]
    weights = {name: value.contiguous().clone() for name, value in learner.state_dict().items()}
    return {
        STEP: to_onnx(learner, {"state": state, "x": examples}, outputs),
        WEIGHTS: safetensors.torch.save(weights),
    }


def to_onnx(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> bytes:
    """A graph that takes any batch size. It is traced on two samples and checked on the rest."""
    file = io.BytesIO()
    rest = {name: value[2:] for name, value in inputs.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            # The tracing exporter takes 0.3 s where the newer takes 10, and each fold exports.
            torch.onnx.export(
                module,
                tuple(value[:2] for value in inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
                opset_version=OPSET,
                dynamo=False,
            )
        feed = {name: value.numpy() for name, value in rest.items()}
        answers = open_graph(file.getvalue(), threads=1).run(None, feed)
    except Exception as error:  # neither library has one base class for its errors
        raise ModelError(f"the networks cannot be exported to ONNX; {HINT}: {error}") from error
    with torch.no_grad():
        expected = module(*rest.values())
    expected = expected if isinstance(expected, tuple) else (expected,)
    for name, ours, theirs in zip(outputs, expected, answers, strict=True):
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-3, atol=1e-3):
            raise ModelError(f"the exported networks give another {name!r} than PyTorch; {HINT}")
    return file.getvalue()
