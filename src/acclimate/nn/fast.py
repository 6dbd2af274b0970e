"""The default networks: an input adapter, an encoder, and a head under FiLM.

A sample's context vector is [1, input context, statistics, feature context]. The 1 makes each sum
count its own weight. The input adapter reads the middle two, and the head reads the last as well.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.encoders import AdaptableEncoder, Encoder, ImageEncoder
from acclimate.nn.gate import PRIOR_MASS, SIGNALS, ContextGate, Gated, trust_logit
from acclimate.nn.layers import MixedPrecision, zero_init_mlp
from acclimate.nn.losses import LinearProbe, contrastive_loss, trust_loss
from acclimate.nn.networks import Encoded, Masks, Networks

DECAYS = (0.6, 0.88, 0.97)
INPUT_CONTEXT, FEATURE_CONTEXT, HIDDEN = 32, 64, 256
AUXILIARY_WEIGHT, TRUST_WEIGHT = 0.3, 0.2


class Adapted(NamedTuple):
    x: Tensor
    gated: Gated
    controls: Tensor


@dataclass(frozen=True)
class FastEncoded(Encoded):
    feature_context: Tensor
    adapted: Adapted | None  # a user's own encoder has no input adapter


class FastNetworks(Networks):
    passes = 8
    dropout = 0.1
    dropout_shapes = ((HIDDEN,),)

    def __init__(self, encoder: Encoder, classes: int, decays: tuple[float, ...] = DECAYS) -> None:
        super().__init__()
        self.register_buffer("decays", torch.tensor(decays)[:, None])
        # Among many classes even good samples are uncertain, and they tell most about a stream.
        self.initial_beta = min(1.0, 3 / math.log2(classes))
        self.encoder = encoder
        self.adapter = None
        if isinstance(encoder, AdaptableEncoder):
            self.adapter = InputAdapter(encoder, self.decays)
        self.width = (self.adapter.width if self.adapter else 1) + FEATURE_CONTEXT
        self.project = MixedPrecision(nn.Linear(encoder.outputs, HIDDEN + FEATURE_CONTEXT))
        self.gate = ContextGate(FEATURE_CONTEXT, self.decays, chained=bool(self.adapter))
        conditions = self.gate.outputs + (self.adapter.outputs if self.adapter else 0)
        self.film = MixedPrecision(*zero_init_mlp(conditions, 128, 2 * HIDDEN))
        self.output = nn.Linear(HIDDEN, classes)
        self.probe = None
        if isinstance(encoder, ImageEncoder):
            self.probe = LinearProbe(encoder.channels, encoder.size, classes)

    def input_context(self, x: Tensor) -> Tensor:
        one = torch.ones_like(x.flatten(1)[:, :1], dtype=torch.float32)
        if self.adapter is None:
            return one
        return torch.cat([one, *self.adapter.measure(self.encoder.normalise(x))], dim=1)

    def encode(self, x: Tensor, input_context: Tensor, sums: Tensor) -> FastEncoded:
        x = self.encoder.normalise(x)
        adapted = self.adapter(x, input_context, sums) if self.adapter else None
        projected = self.project(self.encoder(adapted.x if adapted else x))
        hidden, feature_context = projected.split([HIDDEN, FEATURE_CONTEXT], dim=1)
        feature_context = functional.layer_norm(feature_context, (FEATURE_CONTEXT,))
        context = torch.cat([input_context, feature_context], dim=1)
        return FastEncoded(hidden, context, feature_context, adapted)

    def classify(self, encoded: Encoded, sums: Tensor, masks: Masks) -> Tensor:
        assert isinstance(encoded, FastEncoded)
        adapted, mass, feature_sums = encoded.adapted, sums[..., :1], sums[..., -FEATURE_CONTEXT:]
        gated = self.gate(encoded.feature_context, feature_sums, mass, adapted and adapted.gated)
        conditions = [*gated, *adapted.gated, adapted.controls] if adapted else [*gated]
        gain, offset = self.film(torch.cat(conditions, dim=1)).split(HIDDEN, dim=1)
        return self.output(functional.relu(encoded.hidden * (1 + gain) + offset) * masks[0])

    def reliability(self, x: Tensor) -> Tensor | float:
        return self.encoder.outlier_weight(x) if self.encoder.outlier_weight else 1.0

    def auxiliary_loss(
        self, encoded: Encoded, labels: Tensor, streams: Tensor, past: Tensor | None = None
    ) -> Tensor:
        assert isinstance(encoded, FastEncoded)
        if (adapted := encoded.adapted) is None:
            return super().auxiliary_loss(encoded, labels, streams)
        real = labels >= 0
        loss = contrastive_loss(adapted.gated.own[real], streams[real])
        if self.probe is not None:
            loss = loss + functional.cross_entropy(self.probe(adapted.x)[real], labels[real])
        if past is None:
            return AUXILIARY_WEIGHT * loss
        trust = trust_logit(adapted.gated.signals)
        return AUXILIARY_WEIGHT * loss + TRUST_WEIGHT * trust_loss(trust, streams, real, past)


class InputAdapter(nn.Module):
    """Reads the input context and the running means, and corrects the encoder's input by them."""

    def __init__(self, encoder: AdaptableEncoder, decays: Tensor) -> None:
        super().__init__()
        self.transform = encoder.input_transform()
        self.width = 1 + INPUT_CONTEXT + self.transform.means
        self.context_network = nn.Sequential(
            encoder.context_network(), nn.Linear(encoder.context_outputs, INPUT_CONTEXT)
        )
        self.gate = ContextGate(INPUT_CONTEXT, decays)
        slow = self.transform.slow_controls
        self.control = zero_init_mlp(self.gate.outputs, 64, self.transform.controls - slow)
        self.slow_control = zero_init_mlp(INPUT_CONTEXT + SIGNALS, 64, slow) if slow else None
        self.outputs = self.gate.outputs + self.transform.controls

    def measure(self, x: Tensor) -> list[Tensor]:
        context = functional.layer_norm(self.context_network(x), (INPUT_CONTEXT,))
        return [context, self.transform.statistics(x)] if self.transform.means else [context]

    def forward(self, x: Tensor, input_context: Tensor, sums: Tensor) -> Adapted:
        learned, measured = slice(1, 1 + INPUT_CONTEXT), slice(1 + INPUT_CONTEXT, self.width)
        mass = sums[..., :1]
        gated = self.gate(input_context[:, learned], sums[..., learned], mass)
        controls = self.control(torch.cat([*gated], dim=1))
        if self.slow_control is not None:
            slow = self.slow_control(torch.cat([gated.context, gated.signals], dim=1))
            controls = torch.cat([slow, controls], dim=1)
        running_means = sums[..., measured] / (mass + PRIOR_MASS)
        return Adapted(self.transform(x, controls, running_means), gated, controls)
