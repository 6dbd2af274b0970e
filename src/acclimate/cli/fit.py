"""`acclimate fit`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from acclimate.cli import options
from acclimate.errors import ModelError

log = logging.getLogger(__name__)


@options.reading(options.DATA_OPTIONS)
def fit(
    data: options.Data,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to save the model in.")],
    reading: dict[str, Any],
    method: Annotated[
        Literal["auto", "uncertainty", "cumsum", "static", "normalised"],
        Option(help="auto blends several predictors. The others are one network each."),
    ] = "auto",
    balanced: Annotated[
        bool, Option("--balanced", help="Answer as if every class were equally common.")
    ] = False,
    seed: options.Seed = 0,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Training steps. [default: by the data's size]")
    ] = None,
    preset: Annotated[
        Literal["fast", "paper"], Option(help="paper has the paper's networks, and takes hours.")
    ] = "fast",
    validation: Annotated[
        Path | None, Option(metavar="DATA", help="Labelled streams to validate on, not train on.")
    ] = None,
    augment: options.Augment = True,
    backbone: options.Backbone = None,
    device: options.Device = None,
) -> None:
    """Learn from labelled streams and save a model. Run it again to resume after a kill."""
    from acclimate.cli.reading import read_and_warn
    from acclimate.data import read_for
    from acclimate.model.folder import PREVIOUS, check_writable
    from acclimate.training.distributed import is_main, joined

    with joined():  # before reading, so that a rank that lacks the data stops the others
        if is_main():
            check_writable(out)
        dataset = read_and_warn(data, reading)
        checks = validation and read_for(
            dataset.schema, validation, labelled=True, encoding=reading["encoding"]
        )

        from acclimate.training import fit as fitting
        from acclimate.training.checkpoint import discard

        checkpoints = out / "checkpoints"
        try:
            model = fitting.fit(
                dataset,
                method=method,
                balanced=balanced,
                seed=seed,
                steps=steps,
                preset=preset,
                validation=checks,
                augment=augment,
                backbone=backbone,
                device=device,
                checkpoints=checkpoints,
            )
        except KeyboardInterrupt:
            log.warning("Interrupted. Run the same command to go on from the last checkpoint.")
            raise
        if not is_main():
            return
        earlier = _id_in(out)
        model.save(out)
        discard(checkpoints)

    record = model.manifest.training
    print(
        f"Saved the {model.manifest.method} model in {out}: {len(model.labels)} classes, "
        f"{record['samples']:,} samples of {record['streams']:,} streams."
    )
    if "held_out" in record:
        print(_what_shipped(record))
    if earlier == model.id:
        print(f"It is the same model as before, {earlier}, so stored streams continue.")
    elif earlier:
        print(
            f"It replaces model {earlier}, which is kept in {out / PREVIOUS}. Stored streams start "
            "afresh with the new model, and go on where they were if you roll back."
        )
    if kept := next((each for each in record["validation"] if each["kept"]), None):
        where = validation or "held-out samples of the same streams; new streams may score lower"
        print(f"Validation accuracy: {kept['average']:.1f}% (on {where}).")


def _what_shipped(record: dict[str, Any]) -> str:
    from acclimate.evaluation.summary import table

    weights, memory, scores = record["predictors"], record["memory"], record["held_out"]
    shares = ", ".join(
        f"{name} {weights[name] / sum(weights.values()):.0%}"
        for name in sorted(weights, key=weights.get, reverse=True)
    )
    rows = [[name, f"{s['accuracy']:.1f}", f"{s['log_loss']:.3f}"] for name, s in scores.items()]
    where = "held-out streams" if record["streams"] > 1 else "held-out parts of the one stream"
    lines = [
        f"Predictors: {shares}.",
        f"Strength of the class memory: {memory['without_labels']:.2f} without labels, "
        f"{memory['with_labels']:.2f} with them.",
        table([where + ", before balancing" * record["balanced"], "accuracy", "log loss"], rows),
    ]
    if scores["blend"]["log_loss"] > 0.98 * scores["commonest class"]["log_loss"]:
        lines.append(
            "warning: the model is no better than always answering the commonest class. "
            "`acclimate inspect` shows which columns it could use."
        )
    return "\n".join(lines)


def _id_in(folder: Path) -> str | None:
    """Of the model in a folder, if it holds one that opens."""
    from acclimate.model import load

    try:
        return load(folder).id
    except ModelError:
        return None
