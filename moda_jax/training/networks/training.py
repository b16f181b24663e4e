"""Training a network with its head: epochs, their choice on source rows, and resuming."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from moda_jax.arrays import exact_products, nan_unless
from moda_jax.instruments.heads import Heads
from moda_jax.instruments.networks.network import Network, Params, apply_flat
from moda_jax.models.head import is_reducible
from moda_jax.runtime import devices
from moda_jax.runtime.checkpoints import Checkpoints, SaveTimer, fingerprint
from moda_jax.runtime.progress import duration, say, track
from moda_jax.shapes import Array, Float
from moda_jax.solvers import descent
from moda_jax.stats.probabilities import log_losses
from moda_jax.text.copies import copy_groups
from moda_jax.training.corpus import Corpus
from moda_jax.training.facts import TrainingFacts, domain_facts
from moda_jax.training.heads.anchoring import anchored, check_trained
from moda_jax.training.networks.run import Run, Schedule, example_inputs
from moda_jax.training.networks.steps import Classifier, under
from moda_jax.training.options import Options
from moda_jax.training.splits import validation_split


class Trained(NamedTuple):
    params: Params
    heads: Heads
    facts: TrainingFacts


class _Position(NamedTuple):
    """Where training stands, with the best epoch so far and the rows that it got right."""

    epoch: int
    step: int
    best_epoch: int
    best_loss: float
    best_params: Params
    best_correct: Float[np.ndarray, " rows"]


def train_network(
    network: Network,
    corpus: Corpus,
    options: Options,
    schedule: Schedule,
    *,
    new: Callable[[str], bool] = lambda _: False,
    only_fusion: bool = False,
) -> Trained:
    """Keep the epoch with the least loss on held-out source rows.

    `new` tells the body's parameters that are not pretrained. With `only_fusion`, nothing else
    learns but alpha, beta and the head.
    """
    schedule = schedule.with_options(options)
    head = options.technique.module(len(corpus.classes), len(corpus.domain_names))
    run = Run.of(
        network, corpus, head, schedule, seed=options.seed, new=new, only_fusion=only_fusion
    )
    best = _best_epoch(run, corpus, options)
    check_trained(bool(np.isfinite(best.best_loss)))

    params = run.params | best.best_params
    example, frequencies = example_inputs(network, head, 1)
    inputs = example.features, example.domains, frequencies
    outputs = _outputs(run.classifier, under("classifier/", params), *inputs)
    weights = np.stack([output.weights for output in outputs], 1)
    intercepts = np.stack([output.intercept for output in outputs])
    heads = anchored(weights, intercepts, head.kind, corpus.label_counts().sum(0))
    unknown = np.full(len(corpus.labels), np.nan)
    facts = options.facts(
        f"epoch {best.best_epoch + 1} of at most {schedule.epochs}",
        "holding out source rows",
        True,
        domain_facts(corpus, [best.best_correct, unknown, unknown]),
    )
    return Trained(under("body/", params), heads, facts)


def _best_epoch(run: Run, corpus: Corpus, options: Options) -> _Position:
    split, schedule = validation_split(copy_groups(corpus.keys), options.seed), run.schedule
    state, fixed = run.start()
    learning = {name: run.params[name] for name in run.rates}
    at = _Position(0, 0, 0, np.inf, learning, np.full(len(corpus.labels), np.nan))

    checkpoints, name = None, ""
    if options.checkpoints is not None:
        windows = run.steps.windows
        data = (windows.tokens.values, windows.tokens.offsets, corpus.labels, corpus.domains)
        how = (run.network.body, run.classifier, schedule, run.rates, devices.precision())
        how += (run.steps.shape, options.technique.own and run.program_of_head())
        name = fingerprint(data, split.train, run.params, how, options.seed)
        checkpoints = Checkpoints(options.checkpoints)
        if saved := checkpoints.load_tree(name, (state, at)):
            state, at = devices.spread(saved[0], jax.devices(), None), saved[1]
            say(f"Resuming at step {at.step:,} of epoch {at.epoch + 1}.")

    announce, timer = _time_announcer(schedule.epochs), SaveTimer()
    while at.epoch < min(schedule.epochs, at.best_epoch + 1 + schedule.patience):
        calls = run.epoch(state, fixed, split.train, options.seed, at.epoch, at.step)
        description = f"Epoch {at.epoch + 1} of at most {schedule.epochs}"
        for state, done, total in track(calls, description, position=lambda call: call[1:]):
            at = at._replace(step=done)
            announce(state, at.epoch + done / total)
            if checkpoints and timer.is_due():
                with timer.saving():
                    checkpoints.save_tree(name, (state, at))
        at = _validated(run, corpus, split.held_out, state, at)
    return at


def _validated(
    run: Run, corpus: Corpus, rows: np.ndarray, state: descent.State, at: _Position
) -> _Position:
    # Copied, because the next step writes over the state.
    learned = {name: np.array(value) for name, value in jax.device_get(state.params).items()}
    # These weights last one epoch, so their features are not worth keeping.
    network = replace(run.network, params=under("body/", run.params | learned), is_costly=False)
    features = network.features(corpus.texts.filter(rows)).values
    inputs = (features, corpus.domains[rows], run.frequencies)
    logits = np.asarray(_logits(run.classifier, under("classifier/", learned), *inputs))
    loss = float(log_losses(logits, corpus.labels[rows]).mean())
    correct = np.full(len(rows), np.nan)
    correct[rows] = logits.argmax(1) == corpus.labels[rows]
    say(f"Held-out source rows: loss {loss:.3f}, accuracy {correct[rows].mean():.1%}.")
    if loss < at.best_loss:
        at = _Position(at.epoch, at.step, at.epoch, loss, learned, correct)
    return at._replace(epoch=at.epoch + 1, step=0)


_outputs = jax.jit(partial(apply_flat, method="outputs"), static_argnums=0)


@partial(jax.jit, static_argnums=0)
@exact_products()
def _logits(classifier: Classifier, params: Params, *inputs: Any) -> Array:
    output = _outputs(classifier, params, *inputs)[-1]
    return nan_unless(is_reducible(classifier.head.kind, output, *inputs), output.logits)


def _time_announcer(epochs: int) -> Callable[[Any, float], None]:
    """Says how long is left, once it has timed a call that compiled nothing."""
    marks: list[tuple[float, float]] = []

    def announce(state: Any, epochs_done: float) -> None:
        if len(marks) < 2:
            jax.block_until_ready(state)
            marks.append((time.monotonic(), epochs_done))
            if len(marks) == 2:
                seconds, share = np.diff(marks, axis=0)[0]
                left = duration(seconds / share * (epochs - epochs_done))
                say(f"Training will take up to about {left} more.")

    return announce
