"""Timed calls of the Python interface. It imports little, as its process's memory is measured."""

import acclimate
from benchmarks.measuring import seconds


def read(path, options):
    return seconds(acclimate.read, path, **options)


def predict_many(model, ids, samples):
    streams = _warm(model, samples)
    return seconds(lambda: _require_answers(streams.predict_many(ids, samples)))


def predict_each(model, ids, samples):
    streams = _warm(model, samples)

    def answer_all():
        for stream, sample in zip(ids, samples, strict=True):
            streams.predict(stream, sample)

    return seconds(answer_all)


def _warm(model, samples):
    streams = acclimate.Streams(model)
    streams.predict_many("warm-up", samples[:2])
    return streams


def _require_answers(answers):
    """A refused sample skips the networks, and would pass for speed."""
    if answers.errors:
        raise acclimate.SampleError(next(iter(answers.errors.values())))
