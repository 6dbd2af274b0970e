"""The predictors that a blend chooses from. A new one is a function here, from examples to a
module that gives logits and that ONNX can hold."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import nn

from acclimate.adapters.examples import Examples
from acclimate.adapters.linear import fit_linear
from acclimate.adapters.perceptron import fit_perceptron
from acclimate.adapters.trees import fit_trees


class Candidate(NamedTuple):
    view: str  # of `Context.views`: the columns that it reads
    static: bool  # whether those leave out the stream's past
    fit: Callable[[Examples], nn.Module] = lambda examples: nn.Identity()


CANDIDATES = {
    "scores": Candidate("scores", True),
    "static linear": Candidate("sample", True, partial(fit_linear, inverse_penalty=0.3)),
    "static trees": Candidate("sample", True, fit_trees),
    "static perceptron": Candidate("sample", True, fit_perceptron),
    "static network": Candidate("static network", True),
    "centred linear": Candidate("centred", False, partial(fit_linear, inverse_penalty=0.1)),
    "centred perceptron": Candidate("centred", False, fit_perceptron),
    "linear": Candidate("both", False, partial(fit_linear, inverse_penalty=1)),
    "trees": Candidate("both", False, fit_trees),
    "perceptron": Candidate("both", False, fit_perceptron),
    "network": Candidate("network", False),
}
