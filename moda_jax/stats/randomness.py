"""Whether some rows could be a random sample of the rest."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np
from scipy.special import rel_entr

from moda_jax.shapes import Float, Int


def rank_sum_p(values: Float[np.ndarray, " rows"], drawn: Int[np.ndarray, " n"]) -> float:
    """The two-sided p-value of Wilcoxon's rank-sum test, by its normal approximation."""
    _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[position]
    rows, n = len(values), len(drawn)
    variance = ranks.var() / n * (rows - n) / max(rows - 1, 1)
    if variance <= 0:
        return 1.0
    return 2 * NormalDist().cdf(-abs(ranks[drawn].mean() - ranks.mean()) / variance**0.5)


def mix_p(kinds: Int[np.ndarray, " rows"], drawn: Int[np.ndarray, " n"]) -> float:
    """A p-value for the drawn rows' mix of kinds, from Chernoff's bound on each kind.

    The bound holds for rare kinds, where a chi-squared test raises false alarms.
    """
    expected = np.bincount(kinds) / len(kinds)
    observed = np.bincount(kinds[drawn], minlength=len(expected)) / len(drawn)
    divergence = rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
    return float(min(1.0, 2 * len(expected) * np.exp(-len(drawn) * np.max(divergence))))
