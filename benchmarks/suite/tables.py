"""The published tables, from the saved scores of folds."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks.reporting import print_table

ABLATIONS = "no linear", "no trees", "no perceptron", "no network", "no class memory", "u = 1"


def load(folder, folds):
    """One row for each method, set and seed whose folds are all there."""
    found = defaultdict(list)
    for file in sorted(folder.glob("*.json")):
        name, seed, *_ = file.name.split(".")
        for method, scores in json.loads(file.read_text()).items():
            found[method, name, int(seed)].append(scores)
    rows = {key: _pooled(parts) for key, parts in found.items() if len(parts) == folds[key[1]]}
    return pd.DataFrame.from_dict(rows, orient="index").sort_index()


def _pooled(parts):
    row = {key: np.hstack([part[key] for part in parts]).mean() for key in parts[0]}
    if "overconfidence" in row:
        gaps = np.sum([part["overconfidence"] for part in parts], axis=0)
        row["calibration"] = 100 * np.abs(gaps).sum() / sum(part["samples"] for part in parts)
    return row


def print_tables(folder, folds):
    results = load(folder, folds)
    means, errors = results.groupby(level=[0, 1]).mean(), results.groupby(level=[0, 1]).sem()
    methods = set(means.index.get_level_values(0))

    def best(*prefixes):
        """With hindsight: the best accuracy and the best log loss."""
        chosen = means.loc[[name for name in methods if name.startswith(prefixes)]]
        return chosen.groupby(level=1).agg({"accuracy": "max", "log_loss": "min"})

    def pair(scores):
        return scores.apply(lambda row: f"{row.accuracy:.1f} / {row.log_loss:.3f}", axis=1)

    def against(scores, other):
        lead, share = scores.accuracy - other.accuracy, scores.log_loss / other.log_loss
        lead["Mean"], share["Mean"] = lead.mean(), np.exp(np.log(share).mean())
        return lead.map("{:+.1f}".format) + share.map(" / {:.2f}".format)

    def show(title, columns):
        table = pd.DataFrame(columns).reindex([*folds, "Mean"]).fillna("")
        print_table([title, *table.columns], table.reset_index().to_numpy().tolist())

    if not {"default", "rival static linear"} <= methods:
        return
    ours, rival = means.loc["default"], best("rival static", "rival adaptive")
    calibration = ours.calibration.copy()
    calibration["Mean"] = calibration.mean()
    show(
        f"{len(set(results.loc['default'].index.get_level_values(1)))} seeds",
        {
            "Acclimate": pair(ours),
            "Standard error": errors.loc["default"].apply(
                lambda row: f"{row.accuracy:.1f} / {row.log_loss:.3f}", axis=1
            ),
            **({"Static blend": pair(means.loc["static"])} if "static" in methods else {}),
            "Rival": pair(rival),
            "Against the rival": against(ours, rival),
            "Calibration error": calibration.map("{:.1f}".format),
            "State, bytes": means.loc["facts"].state.map("{:,.0f}".format),
        },
    )
    hard = {
        name: means.loc[name].accuracy - best("rival static").accuracy
        for name in ("sorted", "mixed")
    }
    for leads in hard.values():
        leads["Mean"] = leads.mean()
    show(
        "Over the static rival",
        {k: each.dropna().map("{:+.1f}".format) for k, each in hard.items()},
    )

    labelled = {}
    for share in 0.1, 1:
        labelled[f"{share:.0%}: over the rival"] = against(means.loc[f"labels {share}"], rival)
        if f"online {share}" in methods:
            better = best(f"online {share}", f"neighbours {share}")
            labelled[f"{share:.0%}: over rivals with labels"] = against(
                means.loc[f"labels {share}"], better
            )
    labelled |= {f"{k}: over no labels": against(means.loc[k], ours) for k in ("late", "wrong")}
    show("Labels", labelled | {"Corrected": means.loc["facts"].corrected.map("{:.0%}".format)})
    if "whole" in methods:
        show("Ablation", {name: against(means.loc[name], means.loc["whole"]) for name in ABLATIONS})
