"""An audio encoder: Whisper's, or one that takes the waveform, as wav2vec 2.0 and its kin do."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.data import Dataset
from acclimate.modalities import SoundPreprocessor
from acclimate.modalities.sound import survey
from acclimate.training.backbone.rows import row_by_row, unpadded
from acclimate.training.backbone.weights import load_network

LEAST_SECONDS, MOST_SECONDS = 0.1, 10
GAIN = 0.1  # from unit variance to a usual recording level


class _Encoder(nn.Module):
    """Every layer counts, since the last keeps little but what the model was trained to tell."""

    def __init__(self, layers: nn.Module, least: int) -> None:
        super().__init__()
        self.layers, self.least = layers, least

    def forward(self, x: Tensor) -> Tensor:
        means = torch.cat([each.mean(1) for each in self.layers(unpadded(x[0], self.least)[None])])
        return functional.layer_norm(means, [int(means.shape[1])]).mean(0, keepdim=True)


class _Waveform(nn.Module):
    def __init__(self, network: Any, extractor: Any) -> None:
        super().__init__()
        self.network, self.gain = network, 1 if extractor.do_normalize else GAIN

    def forward(self, wave: Tensor) -> list[Tensor]:
        output = self.network(self.gain * wave, output_hidden_states=True)
        return [*output.hidden_states[:-1], output.last_hidden_state]


class _Whisper(nn.Module):
    """Its own `forward` takes nothing but 30 seconds, so a short clip would be mostly padding."""

    def __init__(self, network: Any, extractor: Any) -> None:
        super().__init__()
        self.encoder, self.hop, size = network.encoder, extractor.hop_length, extractor.n_fft
        fourier = torch.fft.rfft(torch.hann_window(size).diag()).T
        self.fourier = nn.Buffer(GAIN * torch.cat([fourier.real, fourier.imag])[:, None])
        self.mel = nn.Buffer(torch.tensor(extractor.mel_filters.T).float().repeat(1, 2))

    def forward(self, wave: Tensor) -> list[Tensor]:
        encoder, half = self.encoder, int(self.fourier.shape[2]) // 2
        padded = functional.pad(wave[None], (half, half), "reflect")
        power = functional.conv1d(padded, self.fourier, stride=self.hop)[..., :-1].square()
        levels = (self.mel @ power).clamp(min=1e-10).log10()
        x = levels.maximum(levels.max() - 8) / 4 + 1
        x = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(x)))).transpose(1, 2)
        states = [x + encoder.embed_positions.weight[: x.shape[1]]]
        for layer in encoder.layers:
            # The first of a tuple in early releases of transformers, and later of the batch of one.
            states.append(layer(states[-1], None)[0].reshape_as(states[0]))
        return [*states[1:-1], encoder.layer_norm(states[-1])]


def load(name: str, data: Dataset) -> tuple[SoundPreprocessor, bytes]:
    from transformers import AutoFeatureExtractor

    network, _ = load_network(name)
    extractor = AutoFeatureExtractor.from_pretrained(name, trust_remote_code=False)
    whisper = network.config.model_type == "whisper"
    if not whisper and type(extractor).__name__ != "Wav2Vec2FeatureExtractor":
        raise ValueError("it is neither Whisper nor a model that takes the waveform itself")
    layers, rate = (_Whisper if whisper else _Waveform)(network, extractor), extractor.sampling_rate

    count = extractor.n_samples if whisper else rate
    noise = torch.randn(count, generator=torch.Generator().manual_seed(0))
    noise = functional.layer_norm(noise * torch.linspace(0, 1, count), [count])
    inputs = extractor(GAIN * noise.numpy(), sampling_rate=rate, return_tensors="pt")
    expected = (network.encoder if whisper else network)(**inputs).last_hidden_state
    if not layers(noise[None])[-1].allclose(expected, atol=0.02 * expected.std()):
        raise ValueError("it prepares sound in a way that a saved model cannot")

    length = rate * min(math.ceil(2 * max(survey(data)[1])), MOST_SECONDS)
    clips = (functional.pad(noise[-size:], (0, length - size)) for size in (rate // 2, rate - 7))
    graph = row_by_row(_Encoder(layers, int(LEAST_SECONDS * rate)), *clips)
    return SoundPreprocessor(rate, length), graph
