"""What a study's labels were worth, beside random labels that are simply counted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from moda_jax.stats.intervals import Interval, share_interval
from moda_jax.study.labels import Labels


@dataclass(frozen=True)
class Worth:
    """The squared width of an interval from as many random labels alone, over that of Moda's.

    Attributes:
        per_label: That ratio, for all the classes together or for a rating's mean.
        labels: The number of random labels that would be as precise alone.
        by_class: The ratio for each class, if there are more than two.
    """

    per_label: float
    labels: int
    by_class: dict[str, float] | None


def worth_of_shares(sample: Labels, shares: Mapping[str, Interval], level: float) -> Worth | None:
    """`None` if there are no labels, or no row lacks one."""
    if not (unit_variance := _unit_variance(sample)):
        return None
    estimates = np.array([each.estimate for each in shares.values()])
    alone = np.ptp(share_interval(estimates, unit_variance, level), axis=0) ** 2
    own = np.array([np.ptp(each.ends) for each in shares.values()]) ** 2
    by_class = dict(zip(shares, (alone / own).tolist(), strict=True)) if len(shares) > 2 else None
    return _worth(sample, alone.sum() / own.sum(), by_class)


def worth_of_mean(sample: Labels, mean: Interval, level: float) -> Worth | None:
    if not ((unit_variance := _unit_variance(sample)) and np.ptp(sample.values)):
        return None
    weights, quantile = sample.draws.design.weights, NormalDist().inv_cdf((1 + level) / 2)
    variance = weights @ np.square(sample.values - weights @ sample.values) * unit_variance
    return _worth(sample, variance * (2 * quantile / np.ptp(mean.ends)) ** 2, None)


def _unit_variance(sample: Labels) -> float:
    return len(sample) and 1 / len(sample) - 1 / len(sample.draws.strata)


def _worth(sample: Labels, ratio: float, by_class: dict[str, float] | None) -> Worth:
    labels = 1 / (_unit_variance(sample) / ratio + 1 / len(sample.draws.strata))
    return Worth(float(ratio), round(labels), by_class)
