"""Many streams, and one long one, against the bare ONNX step and the transcription."""

import speed_bare
import speed_calls
from measuring import in_turns
from reporting import Target, print_table
from speed_inputs import DIGITS, Size
from speed_latency import SAMPLES, transcription
from speed_workspace import FEW

LONG = Size(12_000, 1)
HEADER = ["Input", "Streams", "Samples", "Through", "Seconds", "µs a sample", "Share of bare rate"]


def measure(space):
    rows, targets = [], []
    for kind in space.kinds:
        many, long = space.size(kind.usual).times(10), space.size(LONG)
        for size, settings in (many, speed_bare.MANY_STREAMS), (long, speed_bare.ONE_STREAM):
            case = kind.name, size.streams, size.samples
            label = f"{'One long stream' if size is long else 'Many streams'}, {kind.name}"
            duration = 0.05 if space.quick else 1
            setting, bare = speed_bare.best(
                space.model(kind), kind.draw(FEW).each(), settings, duration
            )
            rows.append([*case, f"Bare step: {setting}", "", 1e6 * bare, ""])
            judged, besides = _ways(space, kind, size)
            for way, each in (judged | besides).items():
                rows.append([*case, way, each * size.samples, 1e6 * each, bare / each])
            targets += _against(label, "the bare step", bare, judged, 0.7)
            if size is many and kind.name == DIGITS.name:
                theirs = _transcription(space)
                rows.append([kind.name, 1, "", "Transcription", "", 1e6 * theirs, bare / theirs])
                targets += _against(label, "the transcription", theirs, judged, 120)
    print_table(
        HEADER,
        rows,
        "The bare step has the best of its batch sizes and ways to use the cores. `predict` reads "
        f"the input and writes CSV; its start-up is its time on {FEW.samples} samples.",
    )
    return targets


def _ways(space, kind, size):
    """Seconds a sample by interface: those that have a target, and those shown besides."""
    drawn, form = kind.draw(size), kind.formats[0]
    given = space.model(kind), drawn.streams.tolist()
    whole = space.predict(kind, size, form).seconds
    judged = {
        "`predict_many`": speed_calls.predict_many(*given, drawn.batch()) / size.samples,
        f"`predict` on {form}": whole / size.samples,
    }
    besides = {}
    if size.samples > FEW.samples and (rest := whole - space.start_up(kind)) > 0:
        besides[f"`predict` on {form}, less start-up"] = rest / (size.samples - FEW.samples)
    if size.streams == 1:
        besides["`Streams.predict`"] = speed_calls.predict_each(*given, drawn.each()) / size.samples
    return judged, besides


def _transcription(space):
    return in_turns({"": transcription()}, DIGITS.draw(SAMPLES).x, space.repeats(8))[""]


def _against(label, rival, theirs, ways, goal):
    return [Target(f"{label}: {way} over {rival}", theirs / ways[way], goal) for way in ways]
