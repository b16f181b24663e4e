"""How far several coders agree, and the label that they give a row together."""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.intervals import Interval

_DRAWS = 1000
# The prior count of rows that a sample may not show: a large disagreement for the lower end, and an
# agreement on a rare label for the upper. `experiments.agreement` checks it.
_UNSEEN_ROWS = 0.5


def krippendorff_alpha(
    outcomes: Float[np.ndarray, "coders rows k"], level: float
) -> Interval | None:
    """Krippendorff's alpha, with an interval from a Bayesian bootstrap of the rows.

    Two labels differ by the squared distance between their `outcomes`. So one-hot classes give
    the nominal alpha, and ratings the interval one. NaN is a row that a coder left out. The result
    is `None` if the rows that were coded twice show no variation.
    """
    coders = (~np.isnan(outcomes[..., 0])).sum(0)
    shared, coders = np.nan_to_num(outcomes[:, coders > 1]), coders[coders > 1]
    sums, squares = shared.sum(0), (shared**2).sum((0, 2))
    within = (coders * squares - (sums**2).sum(1)) / (coders - 1)

    def disagreements(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those observed within rows, and those expected by chance."""
        labels = weights @ coders
        overall = labels * (weights @ squares) - ((weights @ sums) ** 2).sum(-1)
        return weights @ within, overall / (labels - 1)

    if not len(coders):
        return None
    observed, expected = disagreements(np.ones(len(coders)))
    if expected < 1e-9:
        return None
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(len(coders)), _DRAWS) * len(coders)
    drawn, by_chance = disagreements(weights)
    unseen = rng.gamma(_UNSEEN_ROWS, size=_DRAWS) * _one_disagreement(within, shared)
    low = np.quantile(1 - (drawn + unseen) / (by_chance + unseen), (1 - level) / 2)
    high = np.quantile(1 - drawn / (by_chance + 2 * unseen), (1 + level) / 2)
    return Interval.spanning(float(1 - observed / expected), (low, high))


def _one_disagreement(within: np.ndarray, shared: np.ndarray) -> float:
    """The size of the disagreements that carry the total. With none, the largest possible."""
    if within.sum() < 1e-9:
        return float(np.square(np.ptp(shared, (0, 1))).sum())
    return float(within @ within / within.sum())


def majority(
    votes: Int[np.ndarray, "rows classes"], seed: int
) -> tuple[Int[np.ndarray, " rows"], Bool[np.ndarray, " rows"]]:
    """The commonest label, or -1 with no votes, and which rows were tied.

    Ties are broken at random. Dropping them would keep only the easy rows.
    """
    winners = (votes + np.random.default_rng(seed).random(votes.shape) / 2).argmax(1)
    is_tied = votes.any(1) & ((votes == votes.max(1, keepdims=True)).sum(1) > 1)
    return np.where(votes.any(1), winners, -1), is_tied
