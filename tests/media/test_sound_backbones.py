import numpy as np
import pytest
import torch
import transformers as hf

import acclimate
from acclimate.modalities import SoundPreprocessor
from acclimate.model.model import open_graph
from acclimate.training.backbone import load_backbone
from tests.media.everywhere import assert_one_answer, served
from tests.media.sounds import record, whistle

RATE = 16_000


def wav2vec2(folder):
    torch.manual_seed(0)
    config = hf.Wav2Vec2Config(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        conv_dim=[8, 8],
        conv_stride=[16, 10],
        conv_kernel=[32, 10],
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
    )
    hf.Wav2Vec2ForCTC(config).save_pretrained(folder)
    hf.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


def whisper(folder, **extracting):
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    both = {f"{part}_{key}": sizes[key] for part in ("encoder", "decoder") for key in sizes}
    config = hf.WhisperConfig(d_model=16, max_source_positions=50, init_std=0.2, **both)
    hf.WhisperModel(config).save_pretrained(folder)
    hf.WhisperFeatureExtractor(chunk_length=1, **extracting).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return acclimate.read(record(tmp_path_factory.mktemp("recordings")))


@pytest.mark.parametrize(("save", "seconds"), [(wav2vec2, 0.6), (whisper, 1)])
def test_features_are_the_encoders_own(save, seconds, data, tmp_path):
    preprocessor, graph = load_backbone(name := save(tmp_path), data)
    wave = np.random.default_rng(0).normal(size=int(seconds * RATE)) * 0.01
    wave += whistle("up", rate=RATE, seconds=seconds)
    extractor = hf.AutoFeatureExtractor.from_pretrained(name)
    inputs = extractor(0.1 * wave / wave.std(), sampling_rate=RATE, return_tensors="pt")
    network = hf.AutoModel.from_pretrained(name)
    with torch.no_grad():
        states = (network.encoder if save is whisper else network)(
            **inputs, output_hidden_states=True
        ).hidden_states
    means = torch.cat(states[save is whisper :]).mean(1)

    x = np.stack([preprocessor.sample((each, RATE)) for each in (wave, wave[:1], 0 * wave)])
    [features] = open_graph(graph, 1).run(None, {"x": x})
    np.testing.assert_allclose(features[0], torch.layer_norm(means, [16]).mean(0), atol=5e-3)
    assert np.isfinite(features).all()


def test_preprocessing_that_cannot_be_followed_is_refused(data, tmp_path):
    with pytest.raises(acclimate.SettingError, match="prepares sound in a way"):
        load_backbone(whisper(tmp_path, dither=1.0), data)


def test_of_a_long_sound_the_loudest_stretch_is_kept():
    wave = np.pad(whistle("up", rate=RATE, seconds=1), (5 * RATE, RATE))
    prepare = SoundPreprocessor(RATE, RATE).sample
    np.testing.assert_allclose(
        np.sort(prepare((wave, RATE))), np.sort(prepare((wave[5 * RATE :][:RATE], RATE))), atol=0.01
    )


def test_one_answer_everywhere(data, tmp_path):
    model = acclimate.fit(data, backbone=whisper(tmp_path / "whisper"))
    model.save(folder := tmp_path / "model")
    paths = sorted(record(tmp_path / "new", 1, 2).glob("*/*/*"))
    with served(folder) as server:
        assert_one_answer(folder, server, paths, [p.read_bytes() for p in paths], tmp_path / "new")
