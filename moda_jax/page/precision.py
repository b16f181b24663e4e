"""How wide the intervals would be with the labels so far. The estimates are never shown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from moda_jax.adapting.aiming import Guess
from moda_jax.estimands.ratings import MeanEstimator
from moda_jax.estimands.shares import ShareEstimator
from moda_jax.shapes import Int
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating

MORE_LABELS = 100


class Width(NamedTuple):
    """The full width of a variable's widest interval: `now`, and `later` with `MORE_LABELS`.

    `span` is the length of its scale.
    """

    variable: str
    is_share: bool
    span: float
    now: float
    later: float


def widths_of(
    labels: Sequence[Labels],
    aimed: Sequence[Sequence[int]],
    pool: Int[np.ndarray, " pool"],
    guesses: Sequence[Guess],
    level: float,
) -> Iterator[Width]:
    """For the `aimed` classes of each variable. One that no model has guessed has its labels alone.

    A width depends on the labelled rows' predictions, so rows outside the `pool` need no real ones.
    """
    known = {(each.labels.variable.name, *each.labels.variable.classes): each for each in guesses}
    for own, classes in zip(labels, aimed, strict=True):
        variable, rows, count = own.variable, len(own.draws.strata), len(own.answered)
        if not (classes and count):
            continue
        probabilities = np.zeros((rows, len(variable.classes)), np.float32)
        if guess := known.get((variable.name, *variable.classes)):
            probabilities[:] = guess.probabilities.mean(0)
            probabilities[pool] = guess.probabilities
        if isinstance(variable, Rating):
            estimator = MeanEstimator(variable, probabilities, own, level).ends
            span = variable.high - variable.low
        else:
            estimator, span = ShareEstimator(probabilities, own, level), 1.0
        shares = [*estimator.group(np.arange(rows)).shares.values()]
        now = span * max(float(np.ptp(shares[k].ends)) for k in classes)
        kept = max(1 / (count + MORE_LABELS) - 1 / rows, 0) / max(1 / count - 1 / rows, 1e-12)
        yield Width(variable.name, not isinstance(variable, Rating), span, now, now * kept**0.5)
