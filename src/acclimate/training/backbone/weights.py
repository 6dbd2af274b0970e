"""Loading a pretrained network, whole and without running any of its publisher's code."""

from pathlib import Path
from typing import Any

import torch

UNUSED_WEIGHTS = ("mask_token", "masked_spec_embed", "num_batches_tracked")


def locate(name: str) -> str:
    """The name or, if Hugging Face is out of reach, the folder of an earlier download.

    This asks once, where loading would retry for half a minute.
    """
    import huggingface_hub as hub

    if Path(name).is_dir():
        return name
    cached = None
    try:
        cached = hub.try_to_load_from_cache(name, "config.json")
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"))
    except Exception as error:  # its HTTP library, and so the errors, differ between releases
        if isinstance(cached, str):
            return str(Path(cached).parent)
        raise OSError(f"it is not a folder, and cannot be fetched: {error}") from error
    return name


def load_network(name: str, part: str = "") -> tuple[Any, bool]:
    """The network, or that `part` if it has one, and whether its pooler's weights are missing."""
    from transformers import AutoModel

    network, report = AutoModel.from_pretrained(
        name,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # its own error only points at the hidden report
    )
    if misshapen := sorted(key for key, *_ in report["mismatched_keys"]):
        raise ValueError(f"{misshapen[0]} has another shape than its config.json gives")
    prefix = f"{part}." if hasattr(network, part) else ""
    missing = sorted(
        key
        for key in report["missing_keys"]
        if key.startswith(prefix) and not key.endswith(UNUSED_WEIGHTS)
    )
    if needed := [key for key in missing if "pooler" not in key]:
        raise ValueError(f"it lacks {len(needed)} of its weights, such as {needed[0]}")
    return getattr(network, part, network).eval(), bool(missing)
