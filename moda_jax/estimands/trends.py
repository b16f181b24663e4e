"""A group's share or mean over time, as a curve that draws on the labels of nearby periods.

This is small-area estimation (Fay and Herriot 1979). The model's mean prediction in each period
gives the curve's shape, and the labels correct its level, its amplitude and its slow drift.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from moda_jax.estimands.estimand import Estimand
from moda_jax.estimands.two_phases import Predicted
from moda_jax.shapes import Float, Int
from moda_jax.stats.design import effective_count
from moda_jax.stats.smoothing import smoothed
from moda_jax.study.draws import Draws

FEWEST_LABELS, FEWEST_PERIODS = 10, 3
# A model that explains less of the variance than this is taken to explain this much.
_LEAST_EXPLAINED = 0.2
# Periods of one row show no spread, so that of all the predictions counts as this many rows.
_PRIOR_ROWS = 5
# `experiments.estimates.trends` checks these.
_LEAST_DOUBT_OF_AMPLITUDE, _CHANCE_OF_JUMP = 0.2, 0.05


def trend(
    places: Int[np.ndarray, " periods"],
    period_of_row: Int[np.ndarray, " rows"],
    predictions: Predicted,
    draws: Draws,
    observed: Float[np.ndarray, " n"],
    step: float,
) -> tuple[Float[np.ndarray, " periods"], Float[np.ndarray, " periods"]]:
    """The underlying share in each period, from 0 to 1, and its standard error.

    The `predictions` are those of one class, and `step` is as in `Estimand`.
    """
    predicted = predictions.rows
    count, design, own = len(places), draws.design, period_of_row[draws.rows]
    weights = draws.weights_of(np.arange(len(predicted)))
    totals = np.bincount(period_of_row, weights)
    of_table = np.bincount(period_of_row, weights**2) / totals**2
    means = np.bincount(period_of_row, weights * predicted) / totals

    # A small prior sum of squares keeps a lucky sample of a rare class from showing no variance.
    errors, prior = observed - predictions.labelled, step**2 / len(observed)
    whole, unexplained = (
        float(design.weights @ np.square(each - design.weights @ each)) + prior
        for each in (observed, errors)
    )
    within = np.square(predicted - means[period_of_row]).sum() + _PRIOR_ROWS * predicted.var()
    spread = max(float(within) / (len(predicted) - count + _PRIOR_ROWS), 1e-3 * whole)
    shape, doubt = smoothed(places, means, spread * of_table, whole**0.5)

    labelled = np.bincount(own, design.weights, count)
    is_seen, labelled = labelled > 0, np.maximum(labelled, 1e-100)
    direct = means + np.bincount(own, design.weights * errors, count) / labelled
    of_labels = np.bincount(own, design.variance_factors * design.weights**2, count) / labelled**2
    if design.clusters is not None and design.unit_variance:
        [variance] = Estimand(errors[:, None]).variance(design)
        of_labels *= max(variance / design.unit_variance / unexplained, 1)
    bounded = np.clip(shape, 0.03, 0.97)
    relative = bounded * (1 - bounded) / (design.weights @ (bounded * (1 - bounded))[own])
    of_row = whole + predictions.variance * effective_count(weights)
    variances = np.where(is_seen, relative * (unexplained * of_labels + of_row * of_table), np.inf)

    # If texts change and not their labels' meaning, predictions move as far as the truth. If only
    # the classes' balance changes, they move less, by the share of the variance that they explain.
    most = 1 / max(1 - unexplained / whole, _LEAST_EXPLAINED)
    amplitude, unsure = (1 + most) / 2, (most - 1) / 2 + _LEAST_DOUBT_OF_AMPLITUDE
    changes = shape - shape.mean()
    rest, variance = smoothed(
        places, direct - amplitude * changes, variances, whole**0.5, unsure * changes[:, None]
    )
    curve = rest + amplitude * changes
    gaps = np.where(is_seen, direct - curve, 0)
    jumps, if_jumped = _jumps(gaps, variance, variances, step * of_labels, whole)
    added = jumps * (np.where(is_seen, if_jumped - variance, 0) + (1 - jumps) * gaps**2)
    return curve + jumps * gaps, np.sqrt(variance + added + amplitude**2 * doubt)


def _jumps(
    gaps: Float[np.ndarray, " periods"],
    of_curve: Float[np.ndarray, " periods"],
    of_periods: Float[np.ndarray, " periods"],
    per_unit_of_gap: Float[np.ndarray, " periods"],
    size: float,
) -> tuple[Float[np.ndarray, " periods"], Float[np.ndarray, " periods"]]:
    """How far each period's own estimate should replace the curve, and its variance if it does.

    A smooth curve cannot follow one period's jump that the model does not see. Each period has a
    small chance of one, of variance `size`, which counts as far as its own labels raise it.

    Args:
        gaps: From the curve to those estimates.
        of_curve, of_periods: The variances of the curve, and of the periods' own estimates.
        per_unit_of_gap: What a gap adds to the latter. One label of a rare class is no jump.
    """
    unexplained = np.maximum(1 - of_curve / of_periods, 0.05)
    from_others = abs(gaps) / unexplained  # The gap from a curve without this period.
    noise = of_periods / unexplained + from_others * per_unit_of_gap / 4
    kept = size / (size + noise)
    log_odds = logit(_CHANCE_OF_JUMP) + (np.log1p(-kept) + kept * from_others**2 / noise) / 2
    chances = np.maximum(expit(log_odds) - _CHANCE_OF_JUMP, 0) / (1 - _CHANCE_OF_JUMP)
    return chances, of_periods + from_others * per_unit_of_gap / 2
