"""Empirical risk minimisation: the plain encoder, with no context network."""

from torch import Tensor, nn

from acclimate.bench.methods.base import BALANCED, Rival, Run
from acclimate.nn import FastNetworks
from acclimate.nn.encoders import Encoder
from acclimate.nn.fast import HIDDEN
from acclimate.nn.layers import Convolutional
from acclimate.nn.paper import check_size

PAPER_HIDDEN = 200


class Erm(Rival):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.encoder: Encoder
        if run.recipe.preset == "paper":
            check_size(*run.samples.x.shape[2:])
            self.encoder = _PaperEncoder(run.samples.x.shape[1], run.recipe.filters)
            self.width, dropout = PAPER_HIDDEN, 0.0
        else:
            self.encoder = run.body()
            self.width, dropout = HIDDEN, FastNetworks.dropout
        self.hidden = nn.Sequential(nn.Linear(self.encoder.outputs, self.width), nn.ReLU())
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(self.width, run.classes)

    def trunk(self, x: Tensor) -> Tensor:
        return self.encoder(self.encoder.normalise(x))

    def features(self, x: Tensor) -> Tensor:
        """The last hidden layer."""
        return self.hidden(self.trunk(x))

    def classify(self, features: Tensor) -> Tensor:
        return self.output(self.dropout(features))

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.features(x))


class Uw(Erm):
    """Upweighting: in its batches, every stream is as likely as any other."""

    batches = BALANCED


class _PaperEncoder(Encoder):
    """One convolution more than the predictor with a context, to make up for its network."""

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.outputs = filters
        self.layers = Convolutional()
        for inputs, padding in (channels, 2), (filters, 0), (filters, 0):
            self.layers += nn.Sequential(
                nn.Conv2d(inputs, filters, 5, padding=padding),
                nn.BatchNorm2d(filters),
                nn.ReLU(),
                nn.Identity() if padding else nn.MaxPool2d(2),
            )

    def normalise(self, x: Tensor) -> Tensor:
        return x / 255

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).mean((2, 3))
