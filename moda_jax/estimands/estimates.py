"""Everything that `estimates.json` holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

import moda_jax
from moda_jax.adapting.adaptation import Adapted
from moda_jax.estimands.metrics import (
    Baseline,
    CalibrationBin,
    Metrics,
    baseline_of,
    calibration,
    confusion_matrix,
    metrics_on_table,
    refit_inflation,
)
from moda_jax.estimands.shares import Budget, Difference, Group, ShareEstimator, differences
from moda_jax.estimands.warnings import notes_for, warnings_for
from moda_jax.shapes import Int
from moda_jax.stats.design import members_of
from moda_jax.stats.intervals import Interval
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Agreement


@dataclass(frozen=True)
class Settings:
    """The other choices that shaped the result."""

    by: list[str]
    prior: dict[str, float] | None
    sample_plan: str | None
    probability_column: str | None
    assume_random: bool


@dataclass(frozen=True)
class Estimates:
    """See `docs/estimates.md`. What cannot be estimated is `None`."""

    accuracy: Interval | None
    shares: dict[str, Interval]
    corrected: bool
    level: float
    method: str
    rows: int
    labelled: int
    skipped: int
    train_labels: int
    warnings: list[str]
    notes: list[str]
    groups: dict[str, Group] | None
    differences: list[Difference] | None
    metrics: dict[str, Metrics] | None
    baseline: Baseline | None
    confusion: list[list[int]] | None
    calibration: list[CalibrationBin] | None
    budget: list[Budget] | None
    agreement: Agreement | None
    seed: int
    settings: Settings
    versions: dict[str, str]


def estimate(
    adapted: Adapted,
    labels: Labels,
    by: tuple[list[str], Int[np.ndarray, " rows"]] | None,
    *,
    doubts: Sequence[str],
    train_labels: int,
    level: float,
    seed: int,
    settings: Settings,
) -> Estimates:
    """`by` holds the groups' names and each row's group.

    With `doubts` on their randomness, the labels count as train labels, and correct nothing.
    """
    if doubts:
        train_labels += len(labels.answered)
        labels = labels.only(np.zeros(len(labels), bool))
    rows, sample = len(adapted.probabilities), labels.answered
    estimator = ShareEstimator(adapted.probabilities, labels, level)
    whole = estimator.group(np.arange(rows))
    groups = None
    if by is not None:
        groups = dict(zip(by[0], map(estimator.group, members_of(by[1])), strict=True))

    metrics = accuracy = baseline = confusion = bins = budget = None
    if whole.corrected:
        metrics = {
            name: metrics_on_table(labels, *model, level)
            for name, model in adapted.out_of_fold.items()
        }
        accuracy, after = metrics["after"].accuracy, adapted.out_of_fold["after"]
        probabilities, predicted = (
            adapted.probabilities[sample.draws.rows],
            after.predicted[~labels.skipped],
        )
        baseline = baseline_of(sample, predicted)
        confusion = confusion_matrix(sample.values, predicted, len(whole.shares)).tolist()
        bins = calibration(sample.values, probabilities, sample.draws.design.weights, level)
        inflation = refit_inflation(predicted == sample.values, after.instability)
        if sample.draws.has_equal_chances:
            budget = estimator.budget(accuracy.estimate, inflation)

    return Estimates(
        accuracy=accuracy,
        shares=whole.shares,
        corrected=whole.corrected,
        level=level,
        method=adapted.method,
        rows=rows,
        labelled=whole.labelled,
        skipped=int(labels.skipped.sum()),
        train_labels=train_labels,
        warnings=list(warnings_for(adapted, labels, doubts, baseline)),
        notes=list(notes_for(adapted)),
        groups=groups,
        differences=None if groups is None else differences(groups),
        metrics=metrics,
        baseline=baseline,
        confusion=confusion,
        calibration=bins,
        budget=budget,
        agreement=labels.agreement,
        seed=seed,
        settings=settings,
        versions={
            "moda": moda_jax.__version__,
            **{name: version(name) for name in ("jax", "numpy")},
        },
    )
