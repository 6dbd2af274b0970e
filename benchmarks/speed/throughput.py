"""Many streams, and one long one, against bare reading and ONNX steps, and the transcription."""

from benchmarks.measuring import in_turns
from benchmarks.reporting import Target, print_table
from benchmarks.speed import bare, calls
from benchmarks.speed.inputs import DIGITS, Size
from benchmarks.speed.latency import SAMPLES, transcription
from benchmarks.speed.workspace import FEW

LONG = Size(12_000, 1)
HEADER = [
    *("Input", "Samples", "Streams", "Bare reading", "Bare step", "The step's setting"),
    *("`predict`", "`predict`, less start-up", "`predict_many`", "`Streams.predict`"),
]
MOST_TIMES_BARE = 1.3


def measure(space):
    rows, targets = [], []
    for kind in space.kinds:
        many, long = space.size(kind.usual).times(10), space.size(LONG)
        for size, settings in (many, bare.MANY_STREAMS), (long, bare.ONE_STREAM):
            model, form, drawn = space.model(kind), kind.formats[0], kind.draw(size)
            duration, given = 0.05 if space.quick else 1, (model, drawn.streams.tolist())
            setting, step = bare.best(model, kind.draw(FEW).each(), settings, duration)
            reading = bare.reading(space.file(kind, size, form), space.repeats(3)) / size.samples
            whole = space.predict(kind, size, form).seconds / size.samples
            rest = whole - space.start_up(kind) / size.samples
            batched = calls.predict_many(*given, drawn.batch()) / size.samples
            each = calls.predict_each(*given, drawn.each()) / size.samples if size is long else 0
            case = f"{kind.name}, {form}"
            floor = 1e6 * reading, 1e6 * step, str(setting)
            ours = (1e6 * taken or "" for taken in (whole, rest, batched, each))
            rows.append([case, *size, *floor, *ours])
            if size is long:
                continue
            for way, taken in ("`predict`", whole), ("`predict`, less start-up,", rest):
                name = f"{case}: {way} in times bare reading and steps"
                targets.append(Target(name, taken / (reading + step), MOST_TIMES_BARE, True))
            if kind.name == DIGITS.name:
                theirs = _transcription(space)
                for way, taken in ("`predict`", whole), ("`predict_many`", batched):
                    targets.append(
                        Target(f"{way}: rate over the transcription", theirs / taken, 120)
                    )
    print_table(
        HEADER,
        rows,
        "In µs a sample. The bare step has the best of its batch sizes and ways to use the cores. "
        f"`predict` reads the input and writes CSV; its start-up is its time on {FEW.samples} "
        "samples.",
    )
    return targets


def _transcription(space):
    return in_turns({"": transcription()}, DIGITS.draw(SAMPLES).x, space.repeats(8))[""]
