"""A rating's mean and distribution, and a model's error and correlation, with intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from moda_jax.adapting.results import Refined
from moda_jax.estimands.shares import Group, ShareEstimator
from moda_jax.shapes import Float, Int
from moda_jax.stats.correlation import correlation, standardised
from moda_jax.stats.design import Design
from moda_jax.stats.intervals import Interval
from moda_jax.stats.probabilities import softmax
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating

# One error is taken to be this many times the deviation that carries the labels' variance, so that
# a sample allows for extreme ratings that it has not met. `experiments.concepts` checks it.
_STEP = 1.5
# Folds train on each other's rows, so their errors are correlated.
_CROSS_FIT_INFLATION = 1.2


@dataclass(frozen=True)
class RatedGroup:
    """Without labels of its own, a group's figures are the model's, with no interval."""

    rows: int
    labelled: int
    corrected: bool
    mean: Interval
    distribution: dict[str, Interval] | None


@dataclass(frozen=True)
class RatingMetrics:
    """`error` is the mean absolute one. Pearson's `correlation` is `None` if nothing varies."""

    error: Interval
    correlation: Interval | None


class MeanEstimator:
    """A rating's mean among any rows of a table: the share of its scale's high end, rescaled."""

    def __init__(
        self,
        rating: Rating,
        probabilities: Float[np.ndarray, "rows 2"],
        labels: Labels,
        level: float,
        refined: Refined | None = None,
    ) -> None:
        self._rating, values = rating, labels.answered.values
        step = error_step(rating, values)
        self.ends = ShareEstimator(probabilities, labels, level, step=step, refined=refined)
        self._points = None
        given = values[None] if labels.coding is None else labels.coding.counted(labels.values)
        if (
            rating.is_whole
            and len(values)
            and np.isin(given[~np.isnan(given)], rating.points).all()
        ):
            votes = (given[..., None] == rating.points).sum(0)
            outcomes = votes / np.maximum(votes.sum(1, keepdims=True), 1)
            near = _near_points(rating, probabilities, labels.answered)
            if refined:
                better = _near_points(rating, refined.probabilities, labels.answered)
                refined = refined._replace(probabilities=better)
            self._points = ShareEstimator(near, labels, level, rating.choices, outcomes, 1, refined)

    def group(self, rows: Int[np.ndarray, " members"]) -> tuple[RatedGroup, Group]:
        """The rows' figures, and the shares of the scale's ends behind them."""
        ends = self.ends.group(rows)
        mean = rescaled(ends.shares["high"], self._rating.low, self._rating.high)
        distribution = self._points.group(rows).shares if self._points else None
        return RatedGroup(ends.rows, ends.labelled, ends.corrected, mean, distribution), ends


def _near_points(
    rating: Rating, probabilities: Float[np.ndarray, "rows 2"], sample: Labels
) -> Float[np.ndarray, "rows points"]:
    """Each row's chance of each point of the scale: a normal curve as wide as the model's error."""
    predicted = rating.on_scale(probabilities[:, 1])
    errors = sample.values - predicted[sample.draws.rows]
    distances = np.square(predicted[:, None] - rating.points)
    return softmax(-distances / (2 * np.square(errors).mean() + 0.1))


def rescaled(share: Interval, low: float, high: float) -> Interval:
    """An interval between 0 and 1, as one between `low` and `high`."""
    ends = () if share.low is None else share.ends
    return Interval(*(low + (high - low) * each for each in (share.estimate, *ends)))


def error_step(rating: Rating, values: Float[np.ndarray, " n"]) -> float:
    """The size of one error, as a share of the scale."""
    if not len(values) or not np.ptp(values):
        return 1.0
    squares = np.square(values - values.mean())
    return min(
        1.0, _STEP * float(squares @ squares / squares.sum()) ** 0.5 / (rating.high - rating.low)
    )


def rating_metrics(
    values: Float[np.ndarray, " n"],
    predicted: Float[np.ndarray, " n"],
    design: Design,
    level: float,
    is_cross_fitted: bool = False,
) -> RatingMetrics:
    """By linearisation: the error on a log scale, and the correlation on Fisher's."""
    units = len(values) if design.clusters is None else design.effective_units
    quantile = stdtrit(max(units - 2, 1), (1 + level) / 2)
    quantile *= _CROSS_FIT_INFLATION**0.5 if is_cross_fitted else 1

    def margin(influence: Float[np.ndarray, " n"]) -> np.ndarray:
        return np.array([-1, 1]) * min(quantile * design.variance(influence[:, None])[0] ** 0.5, 10)

    errors = abs(values - predicted)
    mean = float(design.weights @ errors)
    error = Interval.spanning(mean, mean * np.exp(margin(errors / (mean or 1))))
    if (r := correlation(values, predicted, design.weights)) is None:
        return RatingMetrics(error, None)
    x, y = (standardised(each, design.weights) for each in (values, predicted))
    # A row of high leverage hides its own influence, as in the HC3 variance of a regression.
    hidden = np.maximum(1 - design.weights * (1 + np.maximum(x**2, y**2)), 0.1)
    influence = (x * y - r * (x**2 + y**2) / 2) / hidden / max(1 - r**2, 1e-9)
    ends = np.tanh(np.arctanh(np.clip(r, -1 + 1e-9, 1 - 1e-9)) + margin(influence))
    return RatingMetrics(error, Interval.spanning(r, ends))
