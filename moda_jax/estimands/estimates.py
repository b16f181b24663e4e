"""Everything that `estimates.json` holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

import moda_jax
from moda_jax.estimands.performance import Performance, performance
from moda_jax.estimands.shares import Budget, Difference, Group, ShareEstimator, differences
from moda_jax.estimands.warnings import warnings_for
from moda_jax.stats.design import members_of
from moda_jax.stats.intervals import Interval
from moda_jax.stats.metrics import CalibrationBin, calibration, confusion_matrix, refit_inflation
from moda_jax.study.labels import Agreement, Labelling

if TYPE_CHECKING:
    from jaxtyping import Int

    from moda_jax.adapting.adaptation import Adapted


@dataclass(frozen=True)
class Settings:
    """The other choices that shaped the result."""

    by: list[str]
    prior: dict[str, float] | None
    sample_plan: str | None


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
    groups: dict[str, Group] | None
    differences: list[Difference] | None
    metrics: dict[str, Performance] | None
    confusion: list[list[int]] | None
    calibration: list[CalibrationBin] | None
    budget: list[Budget] | None
    agreement: Agreement | None
    seed: int
    settings: Settings
    versions: dict[str, str]


def estimate(
    adapted: Adapted,
    labelling: Labelling,
    classes: Sequence[str],
    by: tuple[list[str], Int[np.ndarray, " rows"]] | None,
    *,
    train_labels: int,
    level: float,
    seed: int,
    settings: Settings,
) -> Estimates:
    """`by` holds the groups' names and each row's group."""
    rows, sample = len(adapted.probabilities), labelling.answered
    estimator = ShareEstimator(adapted.probabilities, labelling, classes, level)
    whole = estimator.group(np.arange(rows))
    groups = None
    if by is not None:
        groups = dict(zip(by[0], map(estimator.group, members_of(by[1])), strict=True))

    metrics = accuracy = confusion = bins = budget = None
    if whole.corrected:
        metrics = {
            name: performance(labelling, model.predicted, model.instability, classes, level)
            for name, model in adapted.held_out.items()
        }
        accuracy = metrics["after"].accuracy
        probabilities = adapted.probabilities[sample.drawn]
        predicted = probabilities.argmax(1)
        confusion = confusion_matrix(sample.labels, predicted, len(classes)).tolist()
        bins = calibration(sample.labels, probabilities, sample.design.weights, level)
        inflation = refit_inflation(
            predicted == sample.labels, adapted.held_out["after"].instability
        )
        budget = estimator.budget(accuracy.estimate, inflation)

    return Estimates(
        accuracy=accuracy,
        shares=whole.shares,
        corrected=whole.corrected,
        level=level,
        method=adapted.method,
        rows=rows,
        labelled=whole.labelled,
        skipped=int(labelling.skipped.sum()),
        train_labels=train_labels,
        warnings=list(warnings_for(adapted, labelling, classes, by[1] if by else None)),
        groups=groups,
        differences=None if groups is None else differences(groups),
        metrics=metrics,
        confusion=confusion,
        calibration=bins,
        budget=budget,
        agreement=labelling.agreement,
        seed=seed,
        settings=settings,
        versions={
            "moda": moda_jax.__version__,
            **{name: version(name) for name in ("jax", "numpy")},
        },
    )
