"""Intervals for shares, which hold up for rare classes and small groups."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv, stdtrit

from moda_jax.shapes import Float
from moda_jax.stats.design import Design


@dataclass(frozen=True)
class Interval:
    """An estimate. Its ends are `None` when there are no labels to give any."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @staticmethod
    def spanning(estimate: float, ends: Iterable[float]) -> Interval:
        """The smallest interval that holds the estimate and all the ends."""
        values = [float(estimate), *map(float, ends)]
        return Interval(values[0], min(values), max(values))

    @property
    def ends(self) -> tuple[float, float]:
        assert self.low is not None
        assert self.high is not None
        return self.low, self.high


def wilson(
    share: Float[np.ndarray, "*k"] | float,
    unit_variance: Float[np.ndarray, "*k"] | float,
    level: float,
) -> Float[np.ndarray, "2 *k"]:
    """Wilson's (1927) interval for an estimate of variance `unit_variance * p * (1 - p)`.

    For a simple random sample of an endless supply, `unit_variance` is `1 / n`.

    >>> wilson(0.0, 1 / 20, 0.95).round(3).tolist()
    [0.0, 0.161]
    """
    share = np.clip(share, 0, 1)
    spread = NormalDist().inv_cdf((1 + level) / 2) ** 2 * np.asarray(unit_variance)
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    centre = share + spread / 2
    return np.clip(np.stack([centre - half, centre + half]) / (1 + spread), 0, 1)


def share_interval(
    share: Float[np.ndarray, "*k"] | float,
    unit_variance: Float[np.ndarray, "*k"] | float,
    level: float,
) -> Float[np.ndarray, "2 *k"]:
    """Wilson's interval, mended for small counts as Brown, Cai and DasGupta (2001) advise.

    After one or two cases, Wilson's lower end is too high. The exact one-sided bound is the
    lower there, and nowhere else.

    >>> share_interval(1 / 20, 1 / 20, 0.95).round(3).tolist()
    [0.003, 0.236]
    """
    share = np.clip(share, 1e-12, 1 - 1e-12)
    size = 1 / np.where(unit_variance, unit_variance, np.nan)  # No variance, no exact bound.
    low, high = wilson(share, unit_variance, level)
    least, least_other = (
        betaincinv(p * size, (1 - p) * size + 1, 1 - level) for p in (share, 1 - share)
    )
    return np.stack([np.fmin(low, least), np.fmax(high, 1 - least_other)])


def few_clusters_inflation(design: Design, level: float) -> float:
    """What a variance from few clusters is multiplied by, for a normal interval to be Student's."""
    if design.clusters is None:
        return 1.0
    quantile = stdtrit(max(design.effective_units - 1, 0.5), (1 + level) / 2)
    return float(quantile / NormalDist().inv_cdf((1 + level) / 2)) ** 2


def difference(first: Interval, second: Interval, correlation: float = 0.0) -> Interval:
    """`first - second` by Newcombe's (1998) method 10."""
    (low_1, high_1), (low_2, high_2) = first.ends, second.ends
    estimate = first.estimate - second.estimate
    below, above = (
        np.sqrt(a**2 + b**2 - 2 * correlation * a * b)
        for a, b in (
            (first.estimate - low_1, high_2 - second.estimate),
            (high_1 - first.estimate, second.estimate - low_2),
        )
    )
    return Interval.spanning(estimate, (estimate - below, estimate + above))


def corrected_share_interval(
    estimate: Float[np.ndarray, " classes"],
    variance_ratio: Float[np.ndarray, " classes"],
    design: Design,
    level: float,
    step: float = 1.0,
) -> Float[np.ndarray, "2 classes"]:
    """The intervals of shares, for a sample that was drawn or one that is only planned.

    `step` is the size of one error: 1 for classes, and less for a rating between 0 and 1.
    """
    if design.clusters is not None and design.unit_variance and not design.units.any():
        return np.stack([np.zeros_like(estimate), np.ones_like(estimate)])  # One shows no spread.
    variance_ratio = variance_ratio * few_clusters_inflation(design, level)
    low, high = share_interval(estimate, variance_ratio * design.unit_variance, level)

    # A near-perfect model, or a heavy stratum, may show no error and so no variance. Each end
    # allows at least for the errors that a sample can miss among the rows on that side. A targeted
    # sample's variance already allows for the rows that targeting made heavy.
    inside = np.clip(estimate, 0, 1)
    heaviest = step * (design.weights * design.untargeted * design.variance_factors).max()
    below, above = (
        side * wilson(0.0, heaviest / (side + 1e-12), level)[1] for side in (inside, 1 - inside)
    )
    return np.stack([np.minimum(low, inside - below), np.maximum(high, inside + above)])
