"""A sentence encoder, with its tokenizer and its way of pooling."""

import json
from pathlib import Path
from typing import Any

import torch
from msgspec import structs
from torch import Tensor, nn
from torch.nn import functional

from acclimate.data import Dataset
from acclimate.data.dataset import labels_of
from acclimate.messages import natural_sorted
from acclimate.modalities import TablePreprocessor, TextPreprocessor
from acclimate.training.backbone.rows import row_by_row, unpadded
from acclimate.training.backbone.weights import load_network

MOST_TOKENS = 512
PROBES = "Isn't it 9:30, Zoë?", "", "Привет, 世界 🙂", "so  long\n" * MOST_TOKENS


class _Encoder(nn.Module):
    """Replaces the tokens in a row by their embedding. A table's other values pass through."""

    def __init__(self, network: nn.Module, first_token: bool, start: int, end: int) -> None:
        super().__init__()
        self.network, self.first_token, self.start, self.end = network, first_token, start, end

    def forward(self, x: Tensor) -> Tensor:
        ids = (unpadded(x[0, self.start : self.end], 1).long() - 1).clamp(min=0)
        hidden = self.network(input_ids=ids[None]).last_hidden_state
        pooled = hidden[:, 0] if self.first_token else hidden.mean(1)
        features = functional.layer_norm(pooled, [int(pooled.shape[1])])
        return torch.cat([x[:1, : self.start], features, x[:1, self.end :]], dim=1)


def load(name: str, data: Dataset) -> tuple[TextPreprocessor | TablePreprocessor, bytes]:
    network, _ = load_network(name)
    text = _tokenizing(name, network, TextPreprocessor.fit(data))
    whole: TextPreprocessor | TablePreprocessor = text
    after = 0
    if data.schema.text:
        table = TablePreprocessor.fit(data, natural_sorted(set(labels_of(data))))
        whole, after = structs.replace(table, text=text), table.score_count
    before = whole.shape[0] - text.length - after
    encoder = _Encoder(network, _pools_first_token(name), before, before + text.length)
    short, long = (
        functional.pad(torch.tensor(text.sample(PROBES[k])), (before, after)) for k in (0, -1)
    )
    return whole, row_by_row(encoder, short, long)


def _tokenizing(name: str, network: Any, text: TextPreprocessor) -> TextPreprocessor:
    from transformers import AutoTokenizer

    original = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    length = min(
        _settings(name, "sentence_bert_config.json").get("max_seq_length") or MOST_TOKENS,
        getattr(network.config, "max_position_embeddings", MOST_TOKENS),
        original.model_max_length,
        MOST_TOKENS,
    )
    tokenizer = original.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    text = structs.replace(text, length=length, tokenizer=tokenizer.to_str())
    for probe in PROBES:
        ids = original(probe, truncation=True, max_length=length)["input_ids"]
        if [int(each) - 1 for each in text.sample(probe) if each] != ids:
            raise ValueError("its tokenizer does more than a saved tokenizer.json can")
    return text


def _pools_first_token(name: str) -> bool:
    """As sentence-transformers does. Of a model that does not say, the tokens' mean is taken."""
    layers = {each["type"].rpartition(".")[2] for each in _settings(name, "modules.json")}
    modes = _settings(name, "1_Pooling/config.json")
    used = {mode for mode, on in modes.items() if mode.startswith("pooling_mode_") and on}
    used = {modes["pooling_mode"]} if "pooling_mode" in modes else used
    first = used in ({"pooling_mode_cls_token"}, {"cls"})
    mean = used in (set(), {"pooling_mode_mean_tokens"}, {"mean"})
    if layers - {"Transformer", "Pooling", "Normalize"} or not (first or mean):
        raise ValueError("it does more than take the first token, or the mean of all")
    return first


def _settings(name: str, file: str) -> Any:
    from transformers.utils.hub import cached_file

    path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else {}
