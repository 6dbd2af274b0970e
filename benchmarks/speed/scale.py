"""Every interface on every kind of input, at a usual size and at ten times that."""

from math import inf

from benchmarks.measuring import Cost, command, isolated, peak_bytes, seconds
from benchmarks.reporting import Target, print_table
from benchmarks.serving import CONNECTIONS, load, started
from benchmarks.speed import calls, formats
from benchmarks.speed.inputs import DIGITS, Size
from benchmarks.speed.workspace import ASSESS_STEPS, FIT_STEPS

CALLS = Size(2_000, 40)  # for the interfaces that take one sample at a time
HEADER = ["Operation", "Input", "Samples", "Seconds", "At 10x", "Ratio", "MB", "At 10x", "Ratio"]


def read(space, kind, size, form):
    return Cost(*isolated(calls.read, space.file(kind, size, form), kind.options))


def inspect(space, *case):
    return command("inspect", *space.data(*case))


def fit(space, *case):
    return space.fit(*case)


def assess(space, *case):
    return command("assess", *space.data(*case), *space.training(ASSESS_STEPS))


def evaluate(space, kind, size, form):
    # By default, smaller data is shuffled more often, which would hide the growth.
    return command("evaluate", space.model(kind), space.file(kind, size, form), "--shuffles=1")


def predict(space, *case):
    return space.predict(*case)


def streams_predict(space, kind, size, _):
    drawn = kind.draw(size)
    given = space.model(kind), drawn.streams.tolist(), drawn.each()
    return Cost(*isolated(calls.predict_each, *given))


def predict_many(space, kind, size, _):
    drawn = kind.draw(size)
    given = space.model(kind), drawn.streams.tolist(), drawn.batch()
    return Cost(*isolated(calls.predict_many, *given))


def http(space, kind, size, _):
    bodies = [formats.body(sample) for sample in kind.draw(Size(64, 1)).each()]
    store = space.folder / f"{kind.name}-{size.samples}.db"
    serve = "-m", "acclimate", "serve", space.model(kind), "--port", 0, "--state", store
    with started(*serve) as server:
        traffic = server.port, bodies, size.streams, inf, CONNECTIONS
        load(*traffic, requests=CONNECTIONS)  # to warm up
        return Cost(seconds(load, *traffic, requests=size.samples), peak_bytes(server.pid))


def plan(kind):
    """For each operation: how it is measured, its usual size, and the formats that it is given."""
    return {
        "read": (read, kind.usual, kind.formats),
        "inspect": (inspect, kind.usual, kind.formats[:1]),
        "fit": (fit, kind.labelled, kind.formats[:1]),
        "assess": (assess, kind.labelled, kind.formats[:1]),
        "evaluate": (evaluate, kind.labelled, kind.formats[:1]),
        "predict": (predict, kind.usual, kind.formats),
        "Streams.predict": (streams_predict, CALLS, ["in memory"]),
        "predict_many": (predict_many, kind.usual, ["in memory"]),
        "http": (http, CALLS, ["json"]),
    }


def measure(space):
    rows, times, memories = [], [], []
    for name, kind, form, size, usual, large in _costs(space):
        given = f"{kind.name}, {form}"
        time, memory = large.seconds / usual.seconds, large.peak / usual.peak
        figures = usual.seconds, large.seconds, time, usual.peak / 1e6, large.peak / 1e6, memory
        rows.append([name, given, size.samples, *figures])
        times.append(Target(f"Time at 10x: {name} on {given}", time, 11, at_most=True))
        if name == "predict":
            memories.append(Target(f"Memory at 10x: {name} on {given}", memory, 1.5, at_most=True))
    if not rows:
        return []
    print_table(
        HEADER,
        rows,
        "Each figure is from a process of its own, and MB is its peak resident memory. "
        "10x has ten times the streams. The commands' times include their start-up; those of "
        "`read`, `Streams` and HTTP do not. The memory of `Streams` includes the samples given. "
        f"A network trains for {space.repeats(FIT_STEPS)} steps in `fit`, and in `assess` "
        f"for {space.repeats(ASSESS_STEPS)}, and `evaluate` plays one shuffle. "
        f"HTTP has {CONNECTIONS} connections and a SQLite store.",
    )
    # The table has every ratio of time, so only those that miss are repeated, or else the worst.
    worst = max(times, key=lambda target: target.measured)
    worst = worst._replace(name=f"{worst.name}, the worst of {len(times)}")
    return ([target for target in times if not target.met] or [worst]) + memories


def _costs(space):
    for name in space.operations:
        for kind in space.kinds:
            cost, full, forms = plan(kind)[name]
            size = space.size(full)
            for form in [] if kind.name == DIGITS.name else forms:
                usual, large = (cost(space, kind, size.times(k), form) for k in (1, 10))
                yield name, kind, form, size, usual, large
