"""The training loop that the baselines share.

A network maps a `Batch` to the logits of each slot, and one more output for its loss to use.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import optax
import pandas as pd
from flax import linen as nn

from experiments.baselines.batches import Batch, Tagger, Texts, untagged
from experiments.baselines.task import Predictor, Task
from moda_jax.runtime.devices import COMPILER_OPTIONS
from moda_jax.text.copies import copy_groups, text_keys
from moda_jax.training.splits import validation_split
from moda_jax.training.vectors.corpus import check_coverage

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

EPOCHS, PATIENCE = 15, 2

Params = Any
Loss = Callable[..., "Array"]


class Trainer:
    """Trains on `labelled` rows, less the tenth that chooses the epoch.

    `texts` has the labelled rows first, and then the `unlabelled`.
    """

    def __init__(
        self,
        network: Callable[[int], nn.Module],
        task: Task,
        labelled: pd.DataFrame,
        unlabelled: Iterable[str] = (),
        tagger: Tagger = untagged,
    ) -> None:
        self._task, self._read = task, partial(Texts, vectors=task.vectors, tagger=tagger)
        self.texts = self._read([*labelled["text"], *unlabelled])
        check_coverage(self.texts.known.values, task.vectors)
        # The most common class is first, so that a text with no known word falls to it.
        names = labelled["label"].astype(str)
        self.classes = names.value_counts().index
        self.labels = self.classes.get_indexer(names)
        self.network = network(len(self.classes))
        split = validation_split(
            copy_groups(text_keys(self.texts.tokens)[: len(labelled)]), task.seed
        )
        self.rows, self.held_out = np.flatnonzero(split.train), np.flatnonzero(split.held_out)
        self.rng = np.random.default_rng(task.seed)

    def fit(
        self,
        loss: Loss,
        optimiser: optax.GradientTransformation,
        steps: Callable[[int, Params], Iterable[tuple]],
        patience: int = PATIENCE,
    ) -> Predictor:
        """`steps(epoch, params)` gives the arguments of `loss(apply, ...)` for each step."""
        example = next(self.texts.once(self.rows))
        params, state = _start(self.network, optimiser, self._task.seed, example)
        best, best_epoch, best_accuracy = params, 0, -1.0
        for epoch in range(self._task.epochs or EPOCHS):
            for arguments in steps(epoch, params):
                params, state = _step(self.network, loss, optimiser, params, state, arguments)
            predicted = self.probabilities(params, self.texts, self.held_out).argmax(1)
            accuracy = np.mean(predicted == self.labels[self.held_out])
            if accuracy > best_accuracy:
                best, best_epoch, best_accuracy = params, epoch, accuracy
            elif epoch - best_epoch >= patience:
                break
        return partial(self._predict, best)

    def fit_penalised(self, optimiser: optax.GradientTransformation, size: int) -> Predictor:
        """Train a network whose second output is each text's penalty, on batches of `size`."""
        batches = self.texts.shuffled(self.rows, size, self.rng)

        def steps(epoch: int, params: Params) -> Iterator[tuple]:
            for batch in islice(batches, math.ceil(len(self.rows) / size)):
                yield batch, self.labels[batch.texts]

        return self.fit(penalised_loss, optimiser, steps)

    def probabilities(
        self, params: Params, texts: Texts, rows: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows classes"]:
        found = np.full((len(texts), len(self.classes)), 1 / len(self.classes))
        for batch in texts.once(rows):
            scored = np.asarray(_probabilities(self.network, params, batch))
            found[batch.texts[batch.filled]] = scored[batch.filled]
        return found[rows]

    def _predict(self, params: Params, texts: Sequence[str]) -> np.ndarray:
        probabilities = self.probabilities(params, self._read(texts), np.arange(len(texts)))
        return self.classes.to_numpy()[probabilities.argmax(1)]


def penalised_loss(apply: Callable, batch: Batch, labels: Int[Array, "rows slots"]) -> Array:
    logits, penalties = apply(batch)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels) + penalties
    return losses.mean(where=batch.filled)


@partial(jax.jit, static_argnums=(0, 1))
def _start(
    network: nn.Module, optimiser: optax.GradientTransformation, seed: int, example: Batch
) -> tuple[Params, optax.OptState]:
    params = network.init(jax.random.key(seed), example)
    return params, optimiser.init(params)


@partial(jax.jit, static_argnums=(0, 1, 2), donate_argnums=4, compiler_options=COMPILER_OPTIONS)
def _step(
    network: nn.Module,
    loss: Loss,
    optimiser: optax.GradientTransformation,
    params: Params,
    state: optax.OptState,
    arguments: tuple,
) -> tuple[Params, optax.OptState]:
    gradient = jax.grad(lambda params: loss(partial(network.apply, params), *arguments))(params)
    updates, state = optimiser.update(gradient, state, params)
    return optax.apply_updates(params, updates), state


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _probabilities(
    network: nn.Module, params: Params, batch: Batch
) -> Float[Array, "rows slots classes"]:
    return nn.softmax(network.apply(params, batch)[0])
