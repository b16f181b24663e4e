"""Training a finished network further, on a consumer's few labels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.instrument import Neural
from moda_jax.instruments.words import Words
from moda_jax.models.head import Head
from moda_jax.runtime.progress import track
from moda_jax.shapes import Bool, Float, Int
from moda_jax.study.variable import Categorical
from moda_jax.training.corpus import Corpus
from moda_jax.training.networks.run import Run, Schedule
from moda_jax.training.networks.steps import under

_WEIGHTS, _INTERCEPT = "classifier/head/weights", "classifier/head/intercept"


def finetuned(
    instrument: Neural,
    texts: pa.Array,
    labels: Int[np.ndarray, " rows"],
    weights: Float[np.ndarray, " rows"],
    training: Bool[np.ndarray, "runs rows"],
    biases: Float[np.ndarray, "runs classes"],
    seed: int,
) -> Iterator[Neural]:
    """A model for each run, trained on its rows, starting from the last head plus its bias."""
    width, _, classes = instrument.shape
    corpus = Corpus(texts, labels, Categorical(("",) * classes), np.zeros_like(labels), ("",))
    epochs, rate = (5, 5e-4) if isinstance(instrument, Words) else (4, 2e-5 * 768 / width)
    schedule = Schedule(epochs, batch=16, rate=rate, new_rate=rate, decay=True)
    head = Head(classes, 1, "intercept")
    run = Run.of(instrument.network, corpus, head, schedule, row_weights=weights)
    for rows, bias in track(zip(training, biases, strict=True), "Fine-tuning", len(training)):
        last = {
            _WEIGHTS: instrument.heads.weights[:, -1],
            _INTERCEPT: instrument.heads.intercepts[-1] + bias,
        }
        state, fixed = replace(run, params=run.params | last).start()
        for epoch in range(epochs):
            for call in run.epoch(state, fixed, rows, seed, epoch):
                state = call[0]
        learned = {name: np.asarray(value) for name, value in state.params.items()}
        heads = Heads(learned[_WEIGHTS][:, None], learned[_INTERCEPT][None], None)
        yield instrument.changed(under("body/", run.params | learned), heads)


def blended(first: Neural, second: Neural, share: float) -> Neural:
    """Move every weight of the first this share of the way to the second's."""

    def blend(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return ours if ours is theirs else np.asarray(ours + share * (theirs - ours))

    others = second.network.params
    params = {name: blend(value, others[name]) for name, value in first.network.params.items()}
    weights, intercepts = map(blend, first.heads[:2], second.heads[:2])
    return first.changed(params, Heads(weights, intercepts, None))
