"""A classifier's accuracy, macro-F1, kappa, precision and recall, with intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from moda_jax.estimands.estimand import Estimand
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.design import Design
from moda_jax.stats.intervals import Interval, few_clusters_inflation, wilson
from moda_jax.study.labels import Labels
from moda_jax.study.names import BLANK

_DRAWS = 1000
# A prior count of hits, misses and false alarms for each class, which a sample may not show.
_UNSEEN_CELL = 0.25
# Folds train on each other's rows, so their errors are correlated. This is the added variance
# of a row's correctness, per unit of the fit's instability. Both were set with
# `experiments.coverage`.
_REFIT_VARIANCE = 1.0


@dataclass(frozen=True)
class Metrics:
    """Precision is `None` for a class never predicted, and recall for one never seen."""

    accuracy: Interval
    macro_f1: Interval
    kappa: Interval | None
    precision: dict[str, Interval | None]
    recall: dict[str, Interval | None]


def metrics(
    labels: Int[np.ndarray, " n"],
    predicted: Int[np.ndarray, " n"],
    classes: Sequence[str],
    design: Design,
    level: float,
    instability: float = 0.0,
) -> Metrics:
    """`instability` is that of the fit, if the same labels fitted the model."""
    right = labels == predicted
    inflation = refit_inflation(right, instability)

    def share_right(rows: Bool[np.ndarray, " n"]) -> Interval | None:
        return (
            _share_right(right[rows], design.of_subgroup(rows), level, inflation)
            if rows.any()
            else None
        )

    accuracy = share_right(np.ones_like(right))
    assert accuracy is not None
    overall = inflation * cluster_effect(right, design, level)
    return Metrics(
        accuracy,
        *_macro_f1_and_kappa(labels, predicted, len(classes), design, level, overall),
        precision={name: share_right(predicted == k) for k, name in enumerate(classes)},
        recall={name: share_right(labels == k) for k, name in enumerate(classes)},
    )


def metrics_on_table(
    labels: Labels, predicted: Int[np.ndarray, " n"], instability: float, level: float
) -> Metrics:
    """`predicted` holds a class for every drawn row, skipped or not."""
    designs = labels.answered.draws.design, labels.draws.design
    unreached = float(np.average(~labels.draws.reached, 0, labels.draws.weights))
    return metrics_with_gaps(
        labels.values, predicted, labels.variable.classes, designs, level, instability, unreached
    )


def metrics_with_gaps(
    values: Int[np.ndarray, " n"],
    predicted: Int[np.ndarray, " n"],
    classes: Sequence[str],
    designs: tuple[Design, Design],
    level: float,
    instability: float = 0.0,
    unreached: float = 0.0,
) -> Metrics:
    """`metrics`, widened to cover skipped rows, and a share of rows that no label speaks for.

    `designs` are those of the labelled rows alone, and with the skipped ones.
    """
    skipped = values == BLANK
    measured = partial(metrics, classes=classes, level=level, instability=instability)
    cases = [measured(values[~skipped], predicted[~skipped], design=designs[0])]
    if skipped.any():
        # At best all skipped rows were predicted right. At worst all wrong, and of one class.
        worst = (np.where(predicted == k, (k + 1) % len(classes), k) for k in range(len(classes)))
        for guesses in (predicted, *worst):
            cases.append(measured(np.where(skipped, guesses, values), predicted, design=designs[1]))

    def widest(first: Any, *others: Any) -> Any:
        if isinstance(first, dict):
            return {name: widest(first[name], *(each[name] for each in others)) for name in first}
        if first is None:
            return None
        ends = [end for each in (first, *others) if each for end in each.ends]
        low, high = min(ends), max(ends)
        return Interval.spanning(
            first.estimate, (min(low, low * (1 - unreached)), high + unreached * (1 - high))
        )

    return Metrics(**widest(*map(vars, cases)))


def _share_right(
    right: Bool[np.ndarray, " n"], design: Design, level: float, inflation: float = 1.0
) -> Interval:
    [estimate], [ratio] = Estimand(right[:, None].astype(float)).corrected(design)
    # Unequal weights may seem to help only because the heavy rows happen to show no error.
    if design.targeted is None or right.all() or not right.any():
        ratio = max(ratio, 1)
    variance = inflation * ratio * design.unit_variance
    variance *= few_clusters_inflation(design, level)
    return Interval.spanning(min(estimate, 1.0), wilson(estimate, variance, level))


def cluster_effect(outcomes: Bool[np.ndarray, " n"], design: Design, level: float) -> float:
    """How many times the variance of a share is larger because whole clusters were drawn."""
    if design.clusters is None:
        return 1.0
    [ratio] = Estimand(outcomes[:, None].astype(float)).corrected(design).variance_ratio
    return max(ratio, 1) * few_clusters_inflation(design, level)


def refit_inflation(right: Bool[np.ndarray, " n"], instability: float) -> float:
    """The variance of a cross-fitted accuracy, over that of a fixed model's."""
    variance = (right.sum() + 1) * ((~right).sum() + 1) / (len(right) + 2) ** 2
    return float(1 + _REFIT_VARIANCE * instability / variance)


def _macro_f1_and_kappa(
    labels: np.ndarray,
    predicted: np.ndarray,
    classes: int,
    design: Design,
    level: float,
    inflation: float,
) -> tuple[Interval, Interval | None]:
    """Intervals from a Bayesian bootstrap of the confusion matrix, at its effective size."""
    cells, cell_of_row = np.unique(labels * classes + predicted, return_inverse=True)
    truth, guess = (np.eye(classes)[each] for each in np.divmod(cells, classes))
    mass = np.bincount(cell_of_row, design.weights)
    kinds = np.stack([truth * guess, truth * (1 - guess), guess * (1 - truth)])
    seen = kinds.any((0, 1))  # As in scikit-learn, only these classes enter the mean.

    def statistics(hits: np.ndarray, misses: np.ndarray, false: np.ndarray) -> np.ndarray:
        f1 = (2 * hits[..., seen] / (2 * hits + misses + false)[..., seen]).mean(-1)
        actual, called = hits + misses, hits + false
        chance = (actual * called).sum(-1) / actual.sum(-1) / called.sum(-1)
        observed = hits.sum(-1) / actual.sum(-1)
        return np.stack([f1, (observed - chance) / np.maximum(1 - chance, 1e-12)])

    estimates = statistics(*(mass @ kinds))
    size = 1 / max(inflation * design.unit_variance, 1e-15)
    rng = np.random.default_rng(0)
    draws = rng.gamma(mass * size, size=(_DRAWS, len(mass))) @ kinds
    draws += rng.gamma(_UNSEEN_CELL, size=draws.shape)
    low, high = np.quantile(statistics(*draws), [(1 - level) / 2, (1 + level) / 2], axis=1)
    # A rare class often shows no hit by chance, which drags macro-F1 down but never up.
    draws[0] += rng.gamma(_UNSEEN_CELL, size=draws[0].shape)
    high[0] = np.quantile(statistics(*draws)[0], (1 + level) / 2)
    f1, kappa = map(Interval.spanning, estimates, zip(low, high, strict=True))
    return f1, kappa if seen.sum() > 1 else None


def confusion_matrix(
    labels: Int[np.ndarray, " n"], predicted: Int[np.ndarray, " n"], classes: int
) -> Int[np.ndarray, "true predicted"]:
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class CalibrationBin:
    rows: int
    confidence: float
    accuracy: Interval


def calibration(
    labels: Int[np.ndarray, " n"],
    probabilities: Float[np.ndarray, "n classes"],
    weights: Float[np.ndarray, " n"],
    level: float,
) -> list[CalibrationBin]:
    """Accuracy against confidence, in bins of about 50 rows or more."""
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = []
    for rows in np.array_split(
        np.argsort(confidence, kind="stable"), np.clip(len(labels) // 50, 1, 10)
    ):
        accuracy = _share_right(right[rows], Design.unlimited(1 / weights[rows]), level)
        mean_confidence = float(np.average(confidence[rows], weights=weights[rows]))
        bins.append(CalibrationBin(len(rows), mean_confidence, accuracy))
    return bins


@dataclass(frozen=True)
class Baseline:
    """Always answering the commonest class. A model has `beaten` it by a standard error or not."""

    answer: str
    accuracy: float
    beaten: bool


def baseline_of(sample: Labels, predicted: Int[np.ndarray, " n"]) -> Baseline:
    design = sample.draws.design
    commonest = int(np.bincount(sample.values, design.weights).argmax())
    is_commonest = sample.values == commonest
    lead = (predicted == sample.values).astype(float) - is_commonest
    beaten = design.weights @ lead > design.variance(lead[:, None])[0] ** 0.5 + 1e-9
    accuracy = min(float(design.weights @ is_commonest), 1.0)
    return Baseline(sample.variable.classes[commonest], accuracy, bool(beaten))
