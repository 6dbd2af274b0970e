"""The default networks: a body for the kind of input, and a head that reads the context.

A sample's context vector is [1, cue, level, style]. The 1 makes each sum count its own weight.
The cue and level come from the raw sample and steer the input; the style comes from the encoder.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.bodies import Body, ImageBody, SteeredBody
from acclimate.nn.guidance import Sketch, kinship_loss, trust_loss
from acclimate.nn.layers import MixedPrecision, silent_mlp
from acclimate.nn.networks import Features, Masks, Networks, Summer
from acclimate.nn.recall import PRIOR_MASS, REMARKS, Recall, trust_logit

DECAYS = (0.6, 0.88, 0.97)
CUE, STYLE, HIDDEN = 32, 64, 256
GUIDANCE, TRUST_GUIDANCE = 0.3, 0.2  # the weights of the guiding losses


class FastNetworks(Networks):
    passes = 8
    dropout = 0.1
    dropout_shapes = ((HIDDEN,),)

    def __init__(self, body: Body, classes: int, decays: tuple[float, ...] = DECAYS) -> None:
        super().__init__()
        self.register_buffer("decays", torch.tensor(decays)[:, None])
        # Among many classes even good samples are uncertain, and they tell most about a stream.
        self.initial_beta = min(1.0, 3 / math.log2(classes))
        self.body = body
        self.steering = Steering(body, self.decays) if isinstance(body, SteeredBody) else None
        self.cue_width = self.steering.width if self.steering else 1
        self.width = self.cue_width + STYLE
        self.project = MixedPrecision(nn.Linear(body.outputs, HIDDEN + STYLE))
        self.recall = Recall(STYLE, self.decays, advice=REMARKS if self.steering else 0)
        reading = self.recall.outputs + (self.steering.outputs if self.steering else 0)
        self.modulate = MixedPrecision(*silent_mlp(reading, 128, 2 * HIDDEN))
        self.output = nn.Linear(HIDDEN, classes)
        self.sketch = (
            Sketch(body.channels, body.size, classes) if isinstance(body, ImageBody) else None
        )

    def glance(self, x: Tensor) -> Tensor:
        one = torch.ones_like(x.flatten(1)[:, :1], dtype=torch.float32)
        if self.steering is None:
            return one
        return torch.cat([one, *self.steering.glance(self.body.normalise(x))], dim=1)

    def encode(self, x: Tensor, cue: Tensor, sums: Tensor) -> tuple[Features, Tensor]:
        x = self.body.normalise(x)
        steered: list[Tensor] = []
        if self.steering is not None:
            x, *steered = self.steering(x, cue, sums)
        hidden, style = self.project(self.body(x)).split([HIDDEN, STYLE], dim=1)
        style = functional.layer_norm(style, (STYLE,))
        return (x, hidden, style, *steered), torch.cat([cue, style], dim=1)

    def classify(self, features: Features, sums: Tensor, masks: Masks) -> Tensor:
        _, hidden, style, *steered = features
        remarks = [Steering.remarks(steered[0])] if steered else []
        reading = self.recall(style, sums[..., self.cue_width :], sums[..., :1], *remarks)
        gain, offset = self.modulate(torch.cat([reading, *steered], dim=1)).split(HIDDEN, dim=1)
        return self.output(functional.relu(hidden * (1 + gain) + offset) * masks[0])

    def guidance(
        self,
        cue: Tensor,
        features: Features,
        labels: Tensor,
        streams: Tensor,
        sums_of: Summer | None = None,
    ) -> Tensor:
        if self.steering is None:
            return cue.new_zeros(())
        corrected, _, _, reading, _ = features
        real = labels >= 0
        loss = kinship_loss(cue[real, 1 : 1 + CUE], streams[real])
        if self.sketch is not None:
            loss = loss + functional.cross_entropy(self.sketch(corrected)[real], labels[real])
        if sums_of is None:
            return GUIDANCE * loss
        trust = trust_logit(Steering.remarks(reading))
        return GUIDANCE * loss + TRUST_GUIDANCE * trust_loss(trust, streams, real, sums_of)


class Steering(nn.Module):
    """Reads the cue and level sums, and has the body correct its input by them."""

    def __init__(self, body: SteeredBody, decays: Tensor) -> None:
        super().__init__()
        self.corrector = body.corrector()
        self.width = 1 + CUE + self.corrector.levels
        self.scout = nn.Sequential(body.scout(), nn.Linear(body.scout_outputs, CUE))
        self.recall = Recall(CUE, decays)
        steady = self.corrector.steady_controls
        self.control = silent_mlp(self.recall.outputs, 64, self.corrector.controls - steady)
        self.steady_control = silent_mlp(CUE + REMARKS, 64, steady) if steady else None
        self.outputs = self.recall.outputs + self.corrector.controls

    @staticmethod
    def remarks(reading: Tensor) -> Tensor:
        return reading[:, CUE : CUE + REMARKS]

    def glance(self, x: Tensor) -> list[Tensor]:
        cue = functional.layer_norm(self.scout(x), (CUE,))
        return [cue, self.corrector.level(x)] if self.corrector.levels else [cue]

    def forward(self, x: Tensor, cue: Tensor, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mass = sums[..., :1]
        reading = self.recall(cue[:, 1 : 1 + CUE], sums[..., 1 : 1 + CUE], mass)
        controls = self.control(reading)
        if self.steady_control is not None:
            controls = torch.cat([self.steady_control(reading[:, : CUE + REMARKS]), controls], 1)
        levels = sums[..., 1 + CUE : self.width] / (mass + PRIOR_MASS)
        return self.corrector(x, controls, levels), reading, controls
