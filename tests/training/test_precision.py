"""CPU autocast stands in for CUDA's."""

import pytest
import torch
from safetensors.torch import load
from torch import nn

import acclimate
from acclimate.model.model import WEIGHTS
from acclimate.nn.encoders import custom
from acclimate.nn.unrolled import Unrolled


@pytest.mark.parametrize("mixed", [False, True])
def test_only_an_own_encoder_in_training_computes_in_bfloat16(mixed, images, monkeypatch):
    if mixed:
        monkeypatch.setattr(custom, "mixes_precision", lambda device: True)
    inside, outside, sums = set(), set(), Unrolled.sums

    def watched(self, contexts, weights):
        result = sums(self, contexts, weights)
        outside.update({contexts.dtype, weights.dtype, result.dtype})
        return result

    monkeypatch.setattr(Unrolled, "sums", watched)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(256, 16))
    encoder[1].register_forward_hook(
        lambda layer, _, output: inside.add((output.requires_grad, output.dtype))
    )
    model = acclimate.fit(images, method="uncertainty", encoder=encoder, steps=30)

    assert ((True, torch.bfloat16) in inside) == mixed
    assert (False, torch.bfloat16) not in inside  # validation and export
    assert outside == {torch.float32}
    assert {each.dtype for each in load(model.parts[WEIGHTS]).values()} == {torch.float32}
    assert acclimate.evaluate(model, images, scenarios="clean").average > 90
