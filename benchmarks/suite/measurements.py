"""What is measured on one fold. Each function gives scores by name."""

import time
from unittest.mock import patch

import numpy as np

import acclimate
from acclimate.adapters import memory
from acclimate.adapters.predictors import CANDIDATES
from acclimate.modalities import prepare_all
from acclimate.training.config import TrainConfig
from acclimate.training.ensemble import EnsembleTrainer
from acclimate.training.prepared import PreparedData
from acclimate.training.selection import Selection
from acclimate.training.shapes import steps_for
from benchmarks.suite.protocol import FLOOR, rows_by_stream
from benchmarks.suite.rival import RECIPES, Rival, table_of

SHARES, DELAY, CORRECTIONS = (0.1, 1), 30, 3


def default(fold, seed):
    """The default `fit`, without labels, with them, and in hard orders."""
    start = time.perf_counter()
    model = acclimate.fit(fold.data.take(~fold.held_out), seed=seed)
    facts = {"seconds": time.perf_counter() - start, "state": 4 * model.state_size}
    x, streams = _held_out(fold, model)
    truth = np.array([model.labels.index(label) for label in fold.labels[fold.held_out]])
    rng, count = np.random.default_rng([seed, 2]), len(model.labels)

    answers = {"default": play(model, x, streams)}
    for share in SHARES:
        shown = fold.shown(share, seed)[fold.held_out]
        answers[f"labels {share}"] = play(model, x, streams, np.where(shown, truth, -1))
    answers["late"] = play(model, x, streams, truth, DELAY)
    others = (truth + rng.integers(1, count, len(x))) % count
    answers["wrong"] = play(model, x, streams, np.where(rng.random(len(x)) < 0.1, others, truth))
    if not fold.timed:
        shuffled = [rng.permutation(rows) for rows in streams]
        by_class = [rows[truth[rows].argsort(stable=True)] for rows in shuffled]
        answers["sorted"] = play(model, x, by_class)
        # Each sample's past is of all held-out streams, or of others where the fold has only one.
        everyone = prepare_all(model.preprocessor, fold.data)
        pool = np.flatnonzero(fold.held_out | (len(streams) == 1))
        rows = np.array_split(rng.permutation(pool), len(streams))
        answers["mixed"] = play(model, everyone, rows)[fold.held_out]
    facts["corrected"] = corrected(model, x, streams, truth).tolist()
    return {name: fold.score(each, model.labels) for name, each in answers.items()} | {
        "facts": facts
    }


def rivals(fold, seed):
    """The four hand-written recipes."""
    table, start = table_of(fold.columns), time.perf_counter()
    fitted = [_rival(recipe, fold, table, seed) for recipe in RECIPES]
    scores = {"rival facts": {"seconds": time.perf_counter() - start}}
    for each in fitted:
        answers = each.predict(table[fold.held_out], fold.streams[fold.held_out])
        name = f"rival {'adaptive' if each.adapts else 'static'} {each.kind}"
        scores[name] = fold.score(answers, each.classes)
    return scores


def labels(fold, seed):
    """Rivals that get the same labels."""
    from benchmarks.suite.label_rivals import label_rivals

    def tuning_loss(rival):
        truth = fold.labels[~fold.held_out][rival.tuning, None] == rival.classes
        return -np.log(rival.tuning_answers[truth].clip(FLOOR)).mean()

    table = table_of(fold.columns)
    static = min((_rival(each, fold, table, seed) for each in RECIPES[:2]), key=tuning_loss)
    answers = static.predict(table[fold.held_out], None)
    return {
        f"{name} {share}": fold.score(each, static.classes)
        for share in SHARES
        for name, each in label_rivals(
            fold, table, static, answers, fold.shown(share, seed)
        ).items()
    }


def ablation(fold, seed):
    """The blend less each part. All share one cross-validation of the predictors."""
    data = PreparedData(fold.data.take(~fold.held_out))
    config, samples = TrainConfig.of(timed=fold.timed, seed=seed), data.samples()
    trainer = EnsembleTrainer(data, config)
    steps, names = steps_for(config, len(samples.rows), samples.x.shape[1:]), trainer.candidates()
    selection = Selection(trainer, data.streams, names, steps)
    selection.cross_validate(lambda *_: None)
    ensemble = selection.refit(names, lambda *_: None)

    def score(allowed, with_memory=True):
        blend = selection.assemble(ensemble, selection.choose(allowed, with_memory))
        model = data.to_model(blend, method="blend", training={})
        return fold.score(play(model, *_held_out(fold, model)), model.labels)

    scores = {"whole": score(names), "no class memory": score(names, False)}
    for family in "linear", "trees", "perceptron", "network":
        rest = [name for name in names if family not in name]
        scores[f"no {family}"] = score(rest) if rest != names else scores["whole"]
    with patch.object(memory, "BETA", 0):
        scores["u = 1"] = score(names)
    return scores | {"static": score([name for name in names if CANDIDATES[name].static], False)}


def play(model, x, streams, labels=None, delay=0, states=None):
    """The answers to whole streams. Each label is learned `delay` samples after its own answer."""
    answers = np.empty((len(x), len(model.labels)), np.float32)
    state = np.zeros((len(streams), model.state_size), np.float32)
    for k in range(max(map(len, streams))):
        going = [j for j, rows in enumerate(streams) if k < len(rows)]
        now = [streams[j][k] for j in going]
        given = None if labels is None or delay else labels[now]
        answers[now], _, state[going] = model.step(state[going], x[now], given)
        if delay and k >= delay:
            then = [streams[j][k - delay] for j in going]
            state[going] = _learned(model, state[going], x[then], labels[then])
        if states is not None:
            states[now] = state[going]
    return answers


def corrected(model, x, streams, truth):
    """For each wrong answer of streams without labels: is it right after three corrections?"""
    states = np.empty((len(x), model.state_size), np.float32)
    wrong = play(model, x, streams, states=states).argmax(1) != truth
    state, x, truth = states[wrong], x[wrong], truth[wrong]
    if not wrong.any():
        return np.zeros(0, bool)
    for _ in range(CORRECTIONS):
        state = _learned(model, state, x, truth)
    return model.step(state, x)[0].argmax(1) == truth


def _learned(model, state, x, labels):
    return model.step(state, x, labels, np.zeros(len(x), np.float32))[2]


def _held_out(fold, model):
    x = prepare_all(model.preprocessor, fold.data.take(fold.held_out))
    return x, rows_by_stream(fold.streams[fold.held_out])


def _rival(recipe, fold, table, seed):
    training = ~fold.held_out
    return Rival(recipe, table[training], fold.labels[training], fold.streams[training], seed)


PARTS = {each.__name__: each for each in (default, rivals, labels, ablation)}
