"""Any sequence of calls leaves a store as it leaves a plain dictionary."""

import copy
from contextlib import closing
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from acclimate import SampleError, Streams
from acclimate.runtime.records import holdings
from acclimate.runtime.stores import backup, memory, open_store, sqlite
from tests.runtime.toys import reference, vector_toy, vectors

MODEL, X = vector_toy(learns=True), vectors(2)
KEEP_KEYS = 10_500
IDS, SAMPLES = st.sampled_from(["a", "b"]), st.integers(0, 1)
KEYS, LABELS = st.sampled_from([None, "k", "m"]), st.sampled_from(MODEL.labels[:2])
EXPIRES = st.sampled_from([None, None, 2_500, "never"])


@dataclass
class Held:
    steps: list = field(default_factory=list)  # (sample, label, whether it adapted)
    receipts: dict = field(default_factory=dict)  # by verb and key: what was sent, answer, end
    lifetime: float = inf
    ends: float = inf


class StoreMachine(RuleBasedStateMachine):
    now = 2e9

    def __init__(self, place):
        super().__init__()
        self.folder = TemporaryDirectory()
        self.place = str(Path(self.folder.name, "s.db")) if place == "sqlite" else place
        self.streams = Streams(MODEL, self.place, keep_keys=KEEP_KEYS)
        for stream in "ab":
            self.streams.forget(stream)
        self.kind, self.expected, self.saved, self.calls = place, {}, None, []

    def teardown(self):
        self.streams.close()
        self.folder.cleanup()

    def send(self, stream, sample, label, adapt, key, expire):
        streams = Streams(MODEL, expire=expire, keep_keys=KEEP_KEYS)
        streams.engine.store = self.streams.store
        self.calls.append((stream, sample, label, adapt, key, expire))

        def call():
            if adapt:
                return streams.predict(stream, X[sample], key=key)
            return streams.learn(stream, X[sample], label, key)

        held = self.expected.setdefault(stream, Held())
        sent, first, ends = held.receipts.get((adapt, key), (None, None, 0))
        if ends > self.now and sent != (sample, label):
            with pytest.raises(SampleError, match="already used"):
                call()
        elif ends > self.now:
            assert call() == first
        else:
            answer = call()
            held.steps.append((sample, label, adapt))
            self.compare(answer, held.steps)
            held.lifetime = inf if expire == "never" else expire or held.lifetime
            held.ends = self.now + held.lifetime
            if key:
                held.receipts[adapt, key] = (sample, label), answer, self.now + KEEP_KEYS

    def compare(self, answer, steps):
        samples, labels, adapt = zip(*steps, strict=True)
        chances, counts = reference(MODEL, "s" * len(steps), X[list(samples)], labels, adapt)
        assert answer.seen == counts[-1]
        np.testing.assert_allclose(list(answer.probabilities.values()), chances[-1], atol=1e-5)

    @rule(stream=IDS, sample=SAMPLES, key=KEYS, expire=EXPIRES)
    def predict(self, stream, sample, key, expire):
        self.send(stream, sample, None, True, key, expire)

    @rule(stream=IDS, sample=SAMPLES, label=LABELS, key=KEYS, expire=EXPIRES)
    def learn(self, stream, sample, label, key, expire):
        self.send(stream, sample, label, False, key, expire)

    @precondition(lambda self: self.calls)
    @rule(choice=st.data())
    def retry(self, choice):
        self.send(*choice.draw(st.sampled_from(self.calls[-5:])))

    @rule(stream=IDS)
    def delete(self, stream):
        assert self.streams.forget(stream) == bool(self.expected.pop(stream, None))

    @precondition(lambda self: self.kind in (None, "sqlite"))  # Redis has a clock of its own
    @rule(seconds=st.sampled_from([1_000, 2_000, 8_000]))
    def wait(self, seconds):
        StoreMachine.now += seconds

    @precondition(lambda self: self.kind == "sqlite")
    @rule()
    def back_up(self):
        backup.backup(self.place, Path(self.folder.name, "copy.db"))
        self.saved = copy.deepcopy(self.expected)

    @precondition(lambda self: self.saved is not None)
    @rule()
    def restore(self):
        backup.restore(self.place, Path(self.folder.name, "copy.db"))
        self.expected = copy.deepcopy(self.saved)

    @precondition(lambda self: self.kind is not None)
    @rule()
    def open_beside(self):
        with closing(open_store(self.place)) as store:
            assert sorted(store.streams()) == sorted(self.expected)

    @invariant()
    def holds_what_the_dictionary_does(self):
        self.expected = {s: held for s, held in self.expected.items() if held.ends > self.now}
        assert sorted(self.streams.store.streams()) == sorted(self.expected)
        for stream, held in self.expected.items():
            keys = sum(ends > self.now for *_, ends in held.receipts.values())
            assert holdings(self.streams.store, stream).idempotency_keys == keys
            answer = self.streams.peek(stream, X[0])
            self.compare(answer, [*held.steps, (0, None, False)])


def test_a_store_matches_a_dictionary(place, monkeypatch):
    for module in memory, sqlite:
        monkeypatch.setattr(module, "time", lambda: StoreMachine.now)
    kind = "sqlite" if place and place.endswith(".db") else place
    run_state_machine_as_test(
        lambda: StoreMachine(kind),
        settings=settings(derandomize=True, deadline=None, max_examples=25, stateful_step_count=30),
    )
