"""Labelled texts as training steps of one shape, and the compiled program that takes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from moda_jax.arrow import in_batches
from moda_jax.instruments.networks.network import Network, Params, apply_flat
from moda_jax.models.head import Head, HeadOutput, Rows
from moda_jax.models.packed import Packed, slots_in
from moda_jax.runtime import devices
from moda_jax.runtime.progress import say
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int, UInt32
from moda_jax.solvers.descent import State, descend
from moda_jax.solvers.gradient import reversal_strength
from moda_jax.solvers.losses import cross_entropy
from moda_jax.text.packing import Row, joined, pack, shuffled_steps, tight_length
from moda_jax.training.corpus import Corpus

_WARM_UP = 0.06
_MOST_REVERSAL = 0.1
# In units of a scoring step: what a device differentiates at once, and what one call takes on.
_PART_SIZE, _CALL_SIZE = 4, 16


class Batch(NamedTuple):
    packed: Packed
    seeds: UInt32[Array, "*steps rows"]
    labels: Int[Array, "*steps rows slots"]
    domains: Int[Array, "*steps rows slots"]
    weights: Float[Array, "*steps rows slots"]


class Classifier(nn.Module):
    """A body's head. Beside DSBias, a Base head learns from the features without moving them."""

    head: Head

    def setup(self) -> None:
        self.base = Head(self.head.num_classes, self.head.num_domains, "intercept")

    def __call__(
        self, rows: Rows, frequencies: Float[Array, "domains classes"], reversal: ArrayLike = 1.0
    ) -> tuple[list[HeadOutput], ArrayLike]:
        """Each head's output in training, and the last one's extra loss."""
        last, extra = self.head.training_step(rows, frequencies, reversal)
        return [*self._beside(rows.features, rows.domains), last], extra

    def outputs(
        self,
        features: Float[Array, "rows width"],
        domains: Int[Array, " rows"],
        frequencies: Float[Array, "domains classes"],
    ) -> list[HeadOutput]:
        return [*self._beside(features, domains), self.head(features, domains, frequencies)]

    def _beside(self, features: Array, domains: Array) -> list[HeadOutput]:
        is_needed = self.head.kind == "dsbias"
        return [self.base(jax.lax.stop_gradient(features), domains)] if is_needed else []


class Steps:
    """A step holds a fixed number of tokens: about `batch` windows, in rows that the devices share.

    `shape` is its number of parts, which are differentiated in turn, and the rows of each. `slots`
    is the number of texts that a part has room for.
    """

    def __init__(
        self, network: Network, corpus: Corpus, row_weights: Float[np.ndarray, " rows"], batch: int
    ) -> None:
        layout, splitter = network.layout, network.splitter
        parts = [splitter.numbers(batch)[0] for batch in in_batches(corpus.texts)]
        # A few long texts get more windows, so that all the others can have short rows.
        lengths = np.concatenate([part.lengths for part in parts]) + len(splitter.ends)
        usual = min(np.quantile(lengths, 1 if layout.cut else 0.98), layout.row_lengths[-1])
        longest, self._corpus = min(n for n in layout.row_lengths if n >= usual), corpus
        self.windows = joined([network.windows(part, longest) for part in parts], map(len, parts))
        self.length = tight_length(self.windows.tokens.lengths, longest, layout.row_lengths[-1])
        self.weights = self.windows.shares * row_weights[self.windows.documents]

        count = len(self.weights)
        tokens = min(batch, count) * len(self.windows.tokens.values) / max(count, 1)
        wanted, sharers = max(1, round(tokens / self.length)), jax.device_count()
        part_tokens = _PART_SIZE * devices.step_tokens(layout.step_tokens) * sharers
        parts = math.ceil(wanted * self.length / part_tokens)
        # The step grows or shrinks a little, so that no device is given an empty row.
        self.shape = parts, max(1, round(wanted / parts / sharers)) * sharers
        self._rows, self.slots = math.prod(self.shape), self.shape[1] * slots_in(self.length)
        if self._rows > 1.5 * wanted:
            say(
                f"Each of the {sharers} devices needs a row of texts, so a step holds about "
                f"{batch * self._rows // wanted:,} and not {batch:,}. More epochs may then help."
            )
        self.per_call = math.ceil(_CALL_SIZE * layout.step_tokens / (self._rows * self.length))

    def epoch(self, rows: Bool[np.ndarray, " rows"], seed: Sequence[int]) -> list[list[Row]]:
        chosen = np.flatnonzero(rows[self.windows.documents])
        lengths, rng = self.windows.tokens.lengths[chosen], np.random.default_rng(seed)
        steps = shuffled_steps(lengths, self.length, self._rows, rng)
        return [[chosen[row].tolist() for row in step] for step in steps]

    def batch(
        self, steps: Sequence[list[Row]], first: int, seed: Sequence[int], scale: float
    ) -> Batch:
        """`per_call` steps from step number `first`, filled up with empty rows."""
        size = self._rows
        rows: list[Row] = [[] for _ in range(self.per_call * size)]
        seeds = np.zeros((self.per_call, size), np.uint32)
        for number, step in enumerate(steps):
            rows[number * size : number * size + len(step)] = step
            entropy = np.random.SeedSequence([*seed, first + number + 1])
            seeds[number, : len(step)] = entropy.generate_state(len(step))
        packed, held = pack(self.windows.tokens, rows, self.length)
        documents = self.windows.documents[held]
        batch: Any = (
            packed,
            seeds.ravel(),
            self._corpus.labels[documents].astype(np.int32),
            self._corpus.domains[documents].astype(np.int32),
            (scale * self.weights[held] * (held >= 0)).astype(np.float32),
        )
        return jax.tree.map(
            lambda values: values.reshape(self.per_call, *self.shape, *values.shape[1:]),
            Batch(*batch),
        )


def under(prefix: str, params: Params) -> Params:
    return {n.removeprefix(prefix): value for n, value in params.items() if n.startswith(prefix)}


@partial(
    jax.jit,
    static_argnames=("body", "classifier", "decay"),
    donate_argnames="state",
    compiler_options=devices.COMPILER_OPTIONS,
)
def take_steps(
    body: nn.Module,
    classifier: Classifier,
    decay: bool,
    state: State,
    fixed: Params,
    rates: dict[str, float],
    reversal: float | None,
    frequencies: Float[Array, "domains classes"],
    batches: Batch,
    progress: Float[Array, " steps"],
    count: int,
) -> State:
    """Parameters are named `body/...` and `classifier/...`."""

    def loss(params: Params, batch: Batch, progress: Array) -> Array:
        params = fixed | params
        features = apply_flat(body, under("body/", params), batch.packed, batch.seeds)
        domains, weights = batch.domains.ravel(), batch.weights.reshape(-1, 1)
        share = weights.sum()  # This part's, of the step.
        rows = Rows(
            features.reshape(len(domains), -1),
            batch.labels.ravel(),
            domains,
            weights[:, 0] / jnp.maximum(share, 1e-9),
        )
        rngs = {"dropout": jax.random.key(batch.seeds[0])}
        heads = partial(apply_flat, classifier, under("classifier/", params), rows, rngs=rngs)

        def loss_of(logits: Array, truth: Array) -> Array:
            return cross_entropy(logits[..., None], truth, weights)[0]

        strength = _MOST_REVERSAL * reversal_strength(progress) if reversal is None else reversal
        guesses = heads(frequencies)[0][-1].domain_logits if len(frequencies) > 1 else None
        if guesses is not None and reversal is None:
            # Once the adversary is at chance, nothing is left to hide. Pushing its loss further
            # has no bound, and would wreck the features.
            shares = jax.ops.segment_sum(weights[:, 0], domains, len(frequencies))
            chance = -jax.scipy.special.xlogy(shares, shares / (shares.sum() + 1e-9)).sum()
            strength *= loss_of(guesses, domains) < chance
        outputs, extra = heads(frequencies, strength)
        adversary = 0.0 if guesses is None else loss_of(outputs[-1].domain_logits, domains)
        return (
            adversary + share * extra + sum(loss_of(each.logits, rows.labels) for each in outputs)
        )

    def rates_at(progress: Array) -> Params:
        factor = jnp.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)) if decay else 1
        return {name: factor * rate for name, rate in rates.items()}

    return descend(loss, state, batches, progress, count, rates_at)
