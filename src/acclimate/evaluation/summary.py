"""A score in words and text tables, always beside what a constant answer would score."""

from collections.abc import Mapping, Sequence

from acclimate.evaluation.metrics import Score, Threshold
from acclimate.messages import counted, printable, quoted

FEW_ERRORS_AVOIDED = 0.2  # of the baseline's
MISSED_RECALL = 20.0
FEW_SAMPLES = 20  # of a stream
LISTED, PRINTED_CLASSES, NAME_LENGTH = 5, 12, 24
LISTED_THRESHOLDS = (0, 50, 70, 80, 90, 95, 99)


def cautions(score: Score) -> list[str]:
    """The ways in which the average and the worst accuracy would mislead, as sentences."""
    found, baseline = [], score.baseline
    lead = score.average - baseline.accuracy
    if lead <= FEW_ERRORS_AVOIDED * (100 - baseline.accuracy) + 1e-9:
        how = "no" if lead < 1e-9 else "little"
        found.append(
            f"An accuracy of {score.average:.1f}% is {how} better than always answering "
            f"{quoted(baseline.label)}, which scores {baseline.accuracy:.1f}%."
        )
    if score.log_loss >= baseline.log_loss > 0:
        found.append(
            f"A log loss of {score.log_loss:.3f} is no better than always giving each class its "
            f"share of the data, which scores {baseline.log_loss:.3f}."
        )
    if missed := [name for name in score.worst_classes() if score.recall[name] < MISSED_RECALL]:
        named = ", ".join(_missed(score, name) for name in missed[:LISTED])
        more = f", and most of {len(missed) - LISTED:,} more" if len(missed) > LISTED else ""
        found.append(f"It misses {named}{more}.")

    worst, *others = score.worst_streams()
    sizes = score.per_stream_samples
    larger = next((name for name in others if sizes[name] >= FEW_SAMPLES), None)
    if sizes[worst] < FEW_SAMPLES and larger is not None:
        found.append(
            f"The worst stream, {quoted(worst)}, has only {counted(sizes[worst], 'sample')}. Of "
            f"those with {FEW_SAMPLES} or more, the worst scores {score.per_stream[larger]:.1f}%."
        )
    return found


def _missed(score: Score, label: str) -> str:
    samples = score.per_class_samples[label]
    share = f"{100 - score.recall[label]:.0f}%" if score.recall[label] else "all"
    return f"{share} of {quoted(label)} ({counted(samples, 'sample')})"


def listed_thresholds(score: Score) -> list[Threshold]:
    return [each for each in score.by_confidence if each.confidence in LISTED_THRESHOLDS]


def comparison(scores: Mapping[str, Score]) -> str:
    """A row for each named score, and one for the baseline."""
    first = next(iter(scores.values()))
    figures = [(name, s.average, s.balanced_accuracy, s.log_loss) for name, s in scores.items()]
    base = first.baseline
    figures += [
        (f"always {quoted(base.label)}", base.accuracy, 100 / len(first.recall), base.log_loss)
    ]
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{loss:.3f}"] for name, a, b, loss in figures]
    if first.gain and first.log_loss_gain:
        rows.append(["gain (95% interval)", str(first.gain), "", f"{first.log_loss_gain:.3f}"])
    return table(["", "accuracy", "balanced", "log loss"], rows)


def details(score: Score) -> str:
    """The weakest classes and streams, and what abstaining would buy."""
    streams = [
        [
            _short(name),
            f"{score.per_stream_samples[name]:,}",
            f"{score.per_stream[name]:.2f}",
            f"{score.per_stream_log_loss[name]:.3f}",
        ]
        for name in score.worst_streams()[:LISTED]
    ]
    levels = listed_thresholds(score)
    abstaining = [
        ["share answered", *(f"{each.answered:.1f}" for each in levels)],
        ["accuracy", *(f"{each.accuracy:.1f}" for each in levels)],
    ]
    heading = "hardest streams" if len(score.per_stream) > LISTED else "stream"
    return "\n\n".join(
        [
            _classes(score),
            table([heading, "samples", "accuracy", "log loss"], streams),
            table(["least confidence", *(f"{each.confidence:g}" for each in levels)], abstaining),
        ]
    )


def _classes(score: Score) -> str:
    """Recall beside the confusion matrix, or the lowest recalls if the matrix would not fit."""

    def recall(name: str) -> list[str]:
        return [_short(name), f"{score.per_class_samples[name]:,}", f"{score.recall[name]:.2f}"]

    matrix = score.confusion
    if len(matrix.labels) > PRINTED_CLASSES:
        rows = [recall(name) for name in score.worst_classes()[:PRINTED_CLASSES]]
        return table(["hardest classes", "samples", "recall"], rows)
    rows = [
        [*recall(name), "", *(f"{count:,.0f}" for count in counts)]
        for name, counts in zip(matrix.labels, matrix.counts, strict=True)
        if name in score.recall
    ]
    return table(["class", "samples", "recall", " answered:", *map(_short, matrix.labels)], rows)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns as wide as their cells, the first flush left and the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in [header, *rows]
    )


def _short(name: str) -> str:
    return printable(shortened(name, NAME_LENGTH))


def shortened(name: str, length: int) -> str:
    """One short line. Ids often differ only at their end, so that is kept."""
    name, half = " ".join(name.split()), length // 2
    return name if len(name) <= length else f"{name[: half - 1]}…{name[-half:]}"
