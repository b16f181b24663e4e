"""Whether some rows could be a random sample of the rest.

The p-values are meant to be compared with very small levels, so each is a bound, or is accurate far
into its tail. `is_drawn` marks the sample.
"""

from __future__ import annotations

import numpy as np
from scipy.special import bdtrc, gammaincc, ndtr, rel_entr

from moda_jax.shapes import Bool, Float, Int


def higher_p(
    values: Float[np.ndarray, " rows"],
    is_drawn: Bool[np.ndarray, " rows"],
    strata: Int[np.ndarray, " rows"] | None = None,
) -> float:
    """Wilcoxon's one-sided rank-sum test that the drawn rows' values are higher, within strata.

    Many ties skew the sum, and a normal curve would then raise false alarms. A gamma curve of the
    same skewness takes its place.
    """
    _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[position]
    strata = np.zeros(len(values), int) if strata is None else strata
    sizes = np.bincount(strata)[strata]
    chances, means = (np.bincount(strata, each)[strata] / sizes for each in (is_drawn, ranks))
    deviations, spread = ranks - means, chances * (1 - chances)
    variance = (spread * sizes / np.maximum(sizes - 1, 1)) @ deviations**2
    if variance < 1e-9:
        return 1.0
    z = deviations[is_drawn].sum() / variance**0.5
    skewness = (spread * (1 - 2 * chances)) @ deviations**3 / variance**1.5
    if skewness < 1e-3 or z < 0:
        return float(ndtr(-z))
    return float(gammaincc(4 / skewness**2, 4 / skewness**2 + 2 * z / skewness))


def different_p(values: Float[np.ndarray, " rows"], is_drawn: Bool[np.ndarray, " rows"]) -> float:
    """The two-sided form of `higher_p`."""
    return min(1.0, 2 * higher_p(values, is_drawn), 2 * higher_p(-values, is_drawn))


def mean_p(
    values: Float[np.ndarray, "rows k"], is_drawn: Bool[np.ndarray, " rows"], inflation: float
) -> float:
    """A p-value for the drawn rows' mean in any column, with its variance times `inflation`.

    The variance is the larger of the two groups', which keeps the tail safe under skew.
    """
    drawn, rest = values[is_drawn].astype(float), values[~is_drawn].astype(float)
    variance = inflation * np.maximum(drawn.var(0), rest.var(0)) * (1 / len(drawn) + 1 / len(rest))
    z = abs(drawn.mean(0) - rest.mean(0)) / np.sqrt(variance + 1e-6)
    return float(min(1.0, 2 * len(z) * ndtr(-z.max())))


def mix_p(kinds: Int[np.ndarray, " rows"], is_drawn: Bool[np.ndarray, " rows"]) -> float:
    """A p-value for the drawn rows' mix of kinds, from Chernoff's bound on each kind.

    The bound holds for rare kinds, where a chi-squared test raises false alarms.
    """
    expected, drawn = np.bincount(kinds) / len(kinds), is_drawn.sum()
    observed = np.bincount(kinds, is_drawn) / drawn
    divergence = rel_entr(observed, expected) + rel_entr(1 - observed, 1 - expected)
    return float(min(1.0, 2 * len(expected) * np.exp(-drawn * np.max(divergence))))


def clumping_p(
    kinds: Int[np.ndarray, " rows"],
    is_drawn: Bool[np.ndarray, " rows"],
    chance: float | None = None,
) -> float:
    """A p-value for drawn rows sharing their kind, as when whole documents were labelled.

    Given one drawn row of a kind, each other row of that kind is drawn with no more than the usual
    `chance`, which is the share of rows drawn unless it is given.
    """
    drawn = np.bincount(kinds, is_drawn).astype(int)
    others = np.bincount(kinds)[drawn > 0] - 1
    chance = float(is_drawn.mean()) if chance is None else chance
    return float(bdtrc((drawn[drawn > 0] - 1).sum() - 1, others.sum(), chance))
