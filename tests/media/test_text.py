import json
import pickle
import shutil
import socket

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from tokenizers import Tokenizer

import acclimate
from acclimate import DataError, SettingError
from acclimate.modalities import text as texts
from acclimate.modalities.summary import summary
from acclimate.model.model import open_graph
from acclimate.training.backbone import choose_backbone, load_backbone
from tests.media.everywhere import assert_one_answer, served

FILLERS = ["the", "it", "was", "very", "and", "we", "a", "day", "food", "room"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", *FILLERS]
LENGTH = 16
ODD = ["it was good", "", "bad " * 5000, "Привет, 世界 🙂", 'a "good", day', "NA", "=1+1"]


def reviews(count=160):
    random = np.random.default_rng(0)
    label = random.choice(["good", "bad"], count)
    note = [" ".join([*random.choice(FILLERS, random.integers(3, 6)), word]) for word in label]
    return pd.DataFrame({"stream": np.arange(count) % 4, "label": label, "note": note})


def save_encoder(folder, **pooling):
    torch.manual_seed(0)
    config = hf.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=LENGTH,
        initializer_range=0.2,
    )
    hf.BertModel(config).save_pretrained(folder)
    tokenizer = hf.BertTokenizer(vocab={word: k for k, word in enumerate(WORDS)})
    tokenizer.backend_tokenizer.enable_padding(length=8)  # as the English default's file has it
    tokenizer.save_pretrained(folder)
    if pooling:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    return str(folder)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.mark.parametrize("first_token", [False, True])
def test_features_are_the_encoders_own(first_token, tmp_path):
    name = save_encoder(tmp_path, pooling_mode_cls_token=first_token)
    preprocessor, graph = load_backbone(name, acclimate.read(reviews()))
    inputs = hf.AutoTokenizer.from_pretrained(name)(
        ODD, padding=True, truncation=True, max_length=LENGTH, return_tensors="pt"
    )
    hidden = hf.AutoModel.from_pretrained(name)(**inputs).last_hidden_state.detach()
    mask = inputs["attention_mask"][..., None]
    pooled = hidden[:, 0] if first_token else (hidden * mask).sum(1) / mask.sum(1)
    [features] = open_graph(graph, 1).run(
        None, {"x": np.stack(list(map(preprocessor.sample, ODD)))}
    )
    np.testing.assert_allclose(features, torch.layer_norm(pooled, [16]), atol=1e-4)

    exported = Tokenizer.from_str(preprocessor.tokenizer)
    for text, ids, used in zip(ODD, inputs["input_ids"], inputs["attention_mask"], strict=True):
        assert exported.encode(text).ids == ids[used > 0].tolist()


def test_without_a_connection_only_an_earlier_download_loads(encoder, tmp_path, monkeypatch):
    shutil.copytree(encoder, tmp_path / "models--own--fetched/snapshots/0")
    (tmp_path / "models--own--fetched/refs").mkdir()
    (tmp_path / "models--own--fetched/refs/main").write_text("0")
    data, settings = acclimate.read(reviews()), huggingface_hub.constants
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(settings, "ENDPOINT", address)
        monkeypatch.setattr(settings, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(settings, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waits to try again"))
        with pytest.raises(SettingError, match=r"cannot be fetched.*\n.*hf download own/new"):
            load_backbone("own/new", data)
        assert load_backbone("own/fetched", data)[0].length == LENGTH


def test_pooling_that_cannot_be_followed_is_refused(tmp_path):
    with pytest.raises(SettingError, match="does more than take the first token"):
        load_backbone(save_encoder(tmp_path, pooling_mode="max"), acclimate.read(reviews()))


def test_text_is_used_alone_or_when_named():
    frame = reviews().assign(id=[f"a{k:x}-b-c-d" for k in range(160)])
    assert acclimate.read(frame).schema.source_column == "note"
    assert acclimate.read(frame.assign(note=frame.note[:4].tolist() * 40)).schema.kind == "text"
    chinese = ["".join(chr(0x4E00 + k * j) for j in range(12)) for k in range(160)]
    assert acclimate.read(frame.assign(note=chinese)).schema.kind == "text"
    assert acclimate.read(frame.assign(note=["New York", "Rome"] * 80)).schema.kind == "table"
    assert acclimate.read(frame.assign(language="en", year=2024)).schema.kind == "text"
    assert acclimate.read(frame.assign(note=["see a.jpg", *frame.note[1:]])).schema.kind == "text"

    beside = frame.assign(stars=np.arange(160) % 5)
    assert "--text" in acclimate.read(beside).left_out["note"]
    assert "text     'note': texts of about" in summary(acclimate.read(beside, text="note"))
    with pytest.raises(DataError, match=r"no column to learn from.*--text"):
        acclimate.read(frame.assign(title=frame.note))
    assert acclimate.read(frame.assign(title=frame.note), text="title").schema.kind == "text"
    with pytest.raises(SettingError, match="no other role"):
        acclimate.read(frame, text="label")


@pytest.mark.parametrize(
    ("note", "name"),
    [
        ("the parcel was late, and it was wet", texts.ENGLISH),
        ("het pakket was te laat, en ook nat geworden", texts.MULTILINGUAL),
        ("it is in the box: 包裹迟到了", texts.MULTILINGUAL),
    ],
)
def test_the_default_encoder_suits_the_language(note, name):
    data = acclimate.read(reviews().assign(note=note))
    assert choose_backbone(data, None) == name
    with pytest.raises(SettingError, match="text needs a backbone"):
        choose_backbone(data, "none")


def test_one_answer_everywhere(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "ENGLISH", encoder)
    model = acclimate.fit(reviews())
    assert model.manifest.training["held_out"]["blend"]["accuracy"] > 90
    model.save(folder := tmp_path / "model")
    pd.DataFrame({"stream": "a", "note": ODD}).to_csv(source := tmp_path / "in.csv", index=False)
    with served(folder) as server:
        assert_one_answer(folder, server, ODD, [{"text": text} for text in ODD], source)
        server.answer("b", {"text": "a bad day"}, label="bad")
        assert server.http.get("/v1/streams/b/health").json()["accuracy"] == 1
        assert server.post("b", {"x": [1, 2]}).status_code == 422
        assert server.post("b", {"sound": "Z29vZA=="}).status_code == 422

    streams = acclimate.Streams(pickle.loads(pickle.dumps(model)))
    assert streams.peek("a", None) == streams.peek("a", "") == streams.peek("a", {"note": np.nan})
    assert streams.peek("a", "good \ud800").prediction
    assert acclimate.evaluate(model, reviews(), shuffles=1).average > 90


def test_text_beside_columns_and_scores(encoder, tmp_path):
    frame, random = reviews(240), np.random.default_rng(1)
    frame["size"] = random.normal(size=240).round(3)
    frame["p_good"] = random.uniform(size=240).round(3)
    frame["colour"] = random.choice(["red", "blue"], 240)
    frame["label"] = frame.label.where(frame["size"] < 0.5, "bad")  # so both are needed
    model = acclimate.fit(acclimate.read(frame, text="note", scores="p_"), backbone=encoder)
    assert model.manifest.training["held_out"]["blend"]["accuracy"] > 88

    model.save(folder := tmp_path / "model")
    new = frame[: len(ODD)].assign(stream="a", note=ODD)
    new.to_csv(source := tmp_path / "in.csv", index=False)
    rows = new.to_dict("records")
    with served(folder) as server:
        assert_one_answer(folder, server, rows, [{"features": row} for row in rows], source)
    streams = acclimate.Streams(model)
    np.testing.assert_array_equal(
        streams.predict_many("a", new).probabilities, streams.predict_many("b", rows).probabilities
    )
    assert "column 'note'" in streams.predict_many("a", [rows[0] | {"note": ["x"]}])[0].error
    assert acclimate.evaluate(model, frame[:40], scenarios="always").average > 50
