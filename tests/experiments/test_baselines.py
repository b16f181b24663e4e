from functools import partial

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import softmax
from scipy.stats import entropy

from experiments.baselines import BASELINES, Task, das, lr_bilstm, self_attention
from experiments.baselines.batches import Batch, Texts
from experiments.baselines.training import PATIENCE, Trainer, penalised_loss
from moda_jax.errors import ModaError
from moda_jax.instruments.linear.lexicon_entries import Entries
from moda_jax.io.vectors import WordVectors, write_vectors
from tests import corpora

MODIFIERS = len(lr_bilstm.MODIFIERS)
NETWORKS = {
    "self-attention": self_attention.SelfAttention(3, hidden=4, attention_width=5, heads=2),
    "lr-bilstm": lr_bilstm.LRBiLSTM(3, kinds=4, hidden=4),
    "das": das.DAS(3, filters=5),
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The words that hint at a class in every domain lie apart on the first axis."""
    folder = tmp_path_factory.mktemp("baselines")
    values = np.random.default_rng(0).normal(0, 0.3, (len(corpora.WORDS), 8)).astype(np.float32)
    weights = np.repeat([-2, 2], 20)
    values[200:240, 0] += weights
    write_vectors(folder / "vectors.bin", WordVectors(pa.array(corpora.WORDS), values))
    lexicon = pd.DataFrame({"word": corpora.WORDS[200:240], "weight": weights})
    lexicon.to_csv(folder / "lexicon.csv", index=False)
    return Task(
        train=corpora.domain_rows("films", 500),
        unlabelled=corpora.domain_rows("films", 50, seed=1)["text"],
        source=corpora.domain_rows("tools", 1000),
        vectors=str(folder / "vectors.bin"),
        lexicon=str(folder / "lexicon.csv"),
        epochs=3,
        seed=0,
    )


def both_ways(p, q):
    return entropy(p, q) + entropy(q, p)


def cross_entropy(logits, labels):
    return -np.log(softmax(logits, -1)[np.arange(len(labels)), labels]).mean()


def batch_of(segments, rng):
    """Padding holds noise like any word's, which no network may read."""
    segments = np.array(segments)
    tags = rng.choice([-1, 0, MODIFIERS - 1, MODIFIERS, MODIFIERS + 3], segments.shape)
    texts = np.where(np.arange(segments.shape[1] // 8) <= segments.max(1)[:, None], 0, -1)
    return Batch(rng.normal(size=(*segments.shape, 6)), tags, segments, texts, None)


def random_params(network, batch, rng):
    shapes = jax.eval_shape(network.init, jax.random.key(0), batch)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.7, leaf.shape).astype(np.float32), shapes)


def lstm_states(weights, direction, vectors):
    state = cell = np.zeros(len(weights[f"{direction}_recurrent"]))
    for vector in vectors:
        gates = weights[direction]["kernel"] @ vector + weights[direction]["bias"]
        gates = gates + state @ weights[f"{direction}_recurrent"]
        write, forget, _, read = np.split(1 / (1 + np.exp(-gates)), 4)
        cell = forget * cell + write * np.tanh(np.split(gates, 4)[2])
        state = read * np.tanh(cell)
        yield state


def self_attention_reference(weights, vectors, tags):
    forward = list(lstm_states(weights["BiLSTMStates_0"], "forward", vectors))
    backward = list(lstm_states(weights["BiLSTMStates_0"], "backward", vectors[::-1]))
    states = np.hstack([forward, backward[::-1]])
    scores = np.tanh(states @ weights["keys"]["kernel"]) @ weights["scores"]["kernel"]
    attention = softmax(scores.T, 1)
    hidden = weights["hidden"]["kernel"] @ (attention @ states).ravel() + weights["hidden"]["bias"]
    logits = weights["output"]["kernel"] @ np.maximum(hidden, 0) + weights["output"]["bias"]
    penalty = np.linalg.norm(attention @ attention.T - np.eye(len(attention)), "fro") ** 2
    return logits, self_attention.PENALTY * penalty


def lr_bilstm_reference(weights, vectors, tags):
    last, penalties = [], []
    for direction, step in (("forward", 1), ("backward", -1)):
        head, before, found = weights[f"{direction}_head"], np.full(3, 1 / 3), []
        states = lstm_states(weights["BiLSTMStates_0"], direction, vectors[::step])
        for state, tag in zip(states, tags[::step], strict=True):
            logits = head["kernel"] @ state + head["bias"]
            if tag >= MODIFIERS:
                before = np.maximum(before + weights["drifts"][tag - MODIFIERS], 1e-7)
            elif tag >= 0:
                before = softmax(weights["matrices"][tag] @ before)
            found.append(max(0, both_ways(softmax(logits), before) / 2 - lr_bilstm.MARGIN))
            before = softmax(logits)
        last.append(logits)
        penalties.append(found[::step])
    return np.mean(last, 0), lr_bilstm.PENALTY * np.minimum(*penalties).sum()


def das_reference(weights, vectors, tags):
    wide, filters = np.pad(vectors, ((1, 1), (0, 0))), weights["CNN_0"]
    kernel = np.hstack(np.split(filters["kernel"], 3))
    responses = [kernel @ wide[at : at + 3].ravel() for at in range(len(vectors))]
    features = np.maximum(np.max(responses, 0) + filters["bias"], 0)
    return weights["Dense_0"]["kernel"] @ features + weights["Dense_0"]["bias"], features


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("self-attention", self_attention_reference),
        ("lr-bilstm", lr_bilstm_reference),
        ("das", das_reference),
    ],
)
def test_a_packed_and_padded_text_gets_what_numpy_gives_it_alone(name, reference):
    rng, network = np.random.default_rng(0), NETWORKS[name]
    batch = batch_of([[0] * 7 + [1] * 9, [0] * 11 + [1] + [-1] * 4, [0] * 5 + [-1] * 11], rng)
    params = random_params(network, batch, rng)
    outputs = jax.device_get(jax.jit(network.apply)(params, batch))
    assert all(np.isfinite(output).all() for output in outputs)
    for row, slot in np.argwhere(batch.filled):
        words = batch.segments[row] == slot
        expected = reference(params["params"], batch.vectors[row, words], batch.tags[row, words])
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output[row, slot], wanted, rtol=1e-3, atol=1e-4)


def test_the_penalised_loss_is_a_mean_over_filled_slots():
    rng = np.random.default_rng(1)
    batch = batch_of([[0] * 8 + [1] * 8, [0] * 16], rng)
    logits, penalties = rng.normal(size=(2, 2, 3)), rng.random((2, 2))
    labels, filled = rng.integers(3, size=(2, 2)), batch.filled
    found = jax.jit(partial(penalised_loss, lambda _: (logits, penalties)))(batch, labels)
    expected = cross_entropy(logits[filled], labels[filled]) + penalties[filled].mean()
    assert found == pytest.approx(expected, rel=1e-5)


def test_the_das_loss_adds_its_four_terms():
    rng = np.random.default_rng(2)
    batches = (batch_of([[0] * 8 + [1] * 8, [0] * 16], rng), batch_of([[0] * 16] * 2, rng))
    logits, features = rng.normal(size=(2, 2, 2, 3)), 3 + rng.random((2, 2, 2, 5))
    labels, *guesses = rng.integers(3, size=(3, 2, 2))
    outputs = map(jax.device_put, zip(logits, features, strict=True))
    loss = jax.jit(partial(das.loss, lambda _: next(outputs)))
    source, target = (batch.filled for batch in batches)
    expected = (
        cross_entropy(logits[0][source], labels[source])
        + 200 * both_ways(features[0][source].mean(0), features[1][target].mean(0))
        + entropy(softmax(logits[1][target], 1), axis=1).mean()
        + 0.3 * cross_entropy(logits[0][source], guesses[0][source])
        + 0.7 * cross_entropy(logits[1][target], guesses[1][target])
    )
    assert loss(batches, labels, guesses, np.array([0.3, 0.7])) == pytest.approx(expected, rel=1e-4)


def test_das_guesses_from_a_running_average_with_a_rising_weight(task):
    trainer = Trainer(das.DAS, task, task.source, task.unlabelled)
    trainer.probabilities = lambda shares, texts, rows: np.tile(shares, (len(rows), 1))
    steps = das.Steps(trainer)
    assert not next(steps(0, None))[-1].any()
    # The second prediction is outweighed by the first, and the third is not.
    for epoch, shares, guess in ((1, [0, 1], 1), (2, [0.6, 0.4], 1), (3, [0.8, 0.2], 0)):
        (source, target), _, guesses, weights = next(steps(epoch, shares))
        assert set(guesses[0][source.filled]) == set(guesses[1][target.filled]) == {guess}
        assert weights.sum() == pytest.approx(3 * np.exp(-5 * (1 - epoch / 30) ** 2))
        assert np.isin(source.texts[source.filled], trainer.rows).all()
        assert target.texts[target.filled].min() >= len(task.source)
    drawn = [labels[source.filled] for (source, _), labels, *_ in steps(0, None)]
    assert np.concatenate(drawn).mean() == pytest.approx(0.5, abs=0.05)


def test_words_are_tagged_by_their_role():
    scores = {"bad": -1, "awful": -3, "Good": 1, "superb": 3, "okay": 0, "no": -1}
    weights = np.outer(list(scores.values()), [-0.5, 0.5])
    lexicon = Entries(list(scores), ["negative", "positive"], weights)
    words = pa.array(["bad", "awful", "good", "superb", "okay", "film", "no", "very"])
    tags = lr_bilstm.tags_of(lexicon, words).tolist()
    assert tags[:6] == [*range(MODIFIERS, MODIFIERS + 4), -1, -1]
    assert [lr_bilstm.MODIFIERS[tag] for tag in tags[6:]] == ["no", "very"]


def test_batches_hold_each_readable_text_once_and_cut_long_ones(task):
    sizes = [3, 0, 200, 40, 1]
    texts = Texts([" ".join([*corpora.WORDS[:size], "unknown"]) for size in sizes], task.vectors)
    found = [
        (batch.texts[row, slot], (batch.segments[row] == slot).sum())
        for batch in texts.once(np.arange(5))
        for row, slot in np.argwhere(batch.filled)
    ]
    assert sorted(found) == [(0, 3), (2, 128), (3, 40), (4, 1)]


def test_training_keeps_the_best_epoch_and_stops_when_patience_ends(task, monkeypatch):
    monkeypatch.setattr("experiments.baselines.training._start", lambda *_: (-1, None))
    monkeypatch.setattr("experiments.baselines.training._step", lambda *given: (*given[-1], None))
    trainer = Trainer(das.DAS, task._replace(epochs=9), task.train)
    mistakes, scored = [9, 7, 8, 3, 5, 3, 0, 0, 0], []

    def probabilities(epoch, texts, rows):
        scored.append(epoch)
        return np.eye(2)[trainer.labels[rows] ^ (np.arange(len(rows)) < mistakes[epoch])]

    trainer.probabilities = probabilities
    trainer.fit(None, None, lambda epoch, _: [(epoch,)])(["text"])
    assert scored == [*range(3 + PATIENCE + 1), 3]


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns(name, task):
    if name == "das":
        task = task._replace(train=task.train[["text"]])
    predict, test = BASELINES[name](task), corpora.domain_rows("films", 300, seed=2)
    assert np.mean(predict(test["text"].tolist()) == test["label"]) > 0.75
    most_common = (task.source if name == "das" else task.train)["label"].mode()[0]
    assert predict(["", "unknown"]).tolist() == [most_common] * 2


@pytest.mark.parametrize(("name", "missing"), [("lr-bilstm", "lexicon"), ("das", "source")])
def test_a_missing_input_is_named(name, missing, task):
    with pytest.raises(ModaError, match=missing):
        BASELINES[name](task._replace(**{missing: None}))
