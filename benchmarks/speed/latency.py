"""One 28 x 28 image at a time, against the transcription and the peer; and a stream's state."""

from functools import partial

import torch

import acclimate
from benchmarks.measuring import in_turns
from benchmarks.reporting import Target, print_table
from benchmarks.speed import reference, tent
from benchmarks.speed.inputs import DIGITS, Size

SAMPLES = Size(25, 1)
THEIRS, OURS, PAPER = "Transcription", "`Streams.predict`", "`Streams.predict`, paper preset"


def transcription():
    """A function that answers the next image of one stream by the authors' procedure."""
    network = reference.Reference().eval()
    context = network.start()

    def answer(image):
        nonlocal context
        *_, context = network.infer(torch.from_numpy(image)[None, None] / 255, context)

    return answer


def measure(space):
    kind = next((kind for kind in space.kinds if kind.name == DIGITS.name), None)
    if kind is None:
        return []
    model = acclimate.load(space.model(kind))
    x, labels, streams = DIGITS.draw(Size(100, 2))
    few = {"x": x, "label": labels, "stream": streams}
    paper = acclimate.fit(few, method="uncertainty", preset="paper", steps=1, device="cpu")
    rivals = {THEIRS: transcription()}
    rivals |= {name: _streamed(each) for name, each in [(OURS, model), (PAPER, paper)]}
    images, rounds = DIGITS.draw(SAMPLES).x, space.repeats(8)
    times, peers = in_turns(rivals, images, rounds), {}
    if tent.INSTALLED:
        peers = tent.times(tent.erm(x[:, None], DIGITS.classes), images, rounds)

    rows = [[name, 1000 * each, each / times[OURS]] for name, each in (times | peers).items()]
    their_state, state = reference.Reference().start().nbytes, 4 * model.state_size
    print_table(
        ["One sample through", "Median ms", f"Times {OURS}"],
        rows,
        f"A stream's state is {state:,} bytes, and the transcription's {their_state:,}: "
        f"{their_state / state:.0f} times that. "
        + (tent.TIMING if peers else f"The peer was left out: {tent.INSTALL}."),
    )
    targets = [
        Target("One sample: rate over the transcription", times[THEIRS] / times[OURS], 40),
        Target("One sample: the same for the paper preset", times[THEIRS] / times[PAPER], 2),
        Target("Bytes of a stream's state", state, 4096, at_most=True),
    ]
    return [*targets, tent.target(peers, times[OURS])] if peers else targets


def _streamed(model):
    return partial(acclimate.Streams(model).predict, "one")
