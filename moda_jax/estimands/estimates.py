"""Everything that `estimates.json` holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
import numpy as np

import moda_jax
from moda_jax.adapting.results import Adapted, Measured
from moda_jax.estimands.agreement import agreement_of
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
from moda_jax.estimands.ratings import (
    MeanEstimator,
    RatedGroup,
    RatingMetrics,
    rating_metrics,
    rescaled,
)
from moda_jax.estimands.shares import Budget, Difference, Group, ShareEstimator, differences
from moda_jax.estimands.warnings import notes_for, variable_warnings, warnings_for
from moda_jax.estimands.worth import worth_of_mean, worth_of_shares
from moda_jax.shapes import Int
from moda_jax.stats.correlation import correlation
from moda_jax.stats.design import members_of
from moda_jax.stats.intervals import Interval, wilson
from moda_jax.study.labels import Labels
from moda_jax.study.rating import Rating

_MODELS = ("before", "bias", "after")


@dataclass(frozen=True)
class Settings:
    """The other choices that shaped the result."""

    by: list[str]
    prior: dict[str, float] | None
    sample_plan: str | None
    probability_column: str | None
    assume_random: bool
    weight_column: str | None
    cluster: str | None
    encoder_rows: int | None


@dataclass(frozen=True)
class OfClasses:
    """See `docs/estimates.md`. What cannot be estimated is `None`."""

    accuracy: Interval | None
    shares: dict[str, Interval]
    groups: dict[str, Group] | None
    differences: list[Difference] | None
    metrics: dict[str, Metrics | None] | None = None
    baseline: Baseline | None = None
    confusion: list[list[int]] | None = None
    calibration: list[CalibrationBin] | None = None
    budget: list[Budget] | None = None


@dataclass(frozen=True)
class OfRating:
    """A rating's counterpart of `OfClasses`."""

    mean: Interval
    distribution: dict[str, Interval] | None
    error: Interval | None
    correlation: Interval | None
    scale: tuple[float, float]
    groups: dict[str, RatedGroup] | None
    differences: list[dict[str, Any]] | None
    metrics: dict[str, RatingMetrics | None] | None
    budget: list[dict[str, float]] | None


@dataclass(frozen=True)
class MemberRecord:
    """Accuracy, or a rating's correlation, of a member `alone` and of the stack `without` it."""

    alone: float | None
    without: float | None
    adds: float | None


class Request(NamedTuple):
    """What is asked of every variable.

    Attributes:
        by: The groups' names, and each row's group.
        doubts: On the labels' randomness. With any, they count as train labels and correct nothing.
        warnings, notes: From before the estimates, on the study as a whole.
    """

    by: tuple[list[str], Int[np.ndarray, " rows"]] | None
    doubts: Sequence[str]
    warnings: Sequence[str]
    notes: Sequence[str]
    level: float
    seed: int
    settings: Settings


def estimate(adapted: Adapted, labels: Sequence[Labels], request: Request) -> dict[str, Any]:
    """One variable's record, or those of several under `variables`."""
    versions = {"moda": moda_jax.__version__} | {name: _version(name) for name in ("jax", "numpy")}
    shared = {
        "level": request.level,
        "method": adapted.method,
        "rows": len(adapted.reviewed.lengths),
        "read_by_encoder": None if adapted.read is None else len(adapted.read),
    }
    shared |= {"seed": request.seed, "settings": request.settings, "versions": versions}
    warnings = [*warnings_for(adapted, labels, request.doubts)]
    notes = [*notes_for(adapted), *request.notes]
    members = request.by and dict(zip(request.by[0], members_of(request.by[1]), strict=True))
    records = {
        each.variable.name: _record(adapted, measured, each, members, request)
        for measured, each in zip(adapted.measured, labels, strict=True)
    }
    if len(records) == 1:
        [record] = records.values()
        whole = (
            record
            | shared
            | {"warnings": [*warnings, *record["warnings"], *request.warnings], "notes": notes}
        )
    else:
        own = {name: record | shared | {"notes": []} for name, record in records.items()}
        whole = {
            "variables": own,
            "warnings": [*warnings, *request.warnings],
            "notes": notes,
        } | shared
    return msgspec.to_builtins(whole)


_version = cache(version)


def _record(
    adapted: Adapted,
    measured: Measured,
    labels: Labels,
    groups: dict[str, np.ndarray] | None,
    request: Request,
) -> dict[str, Any]:
    agreement, variable = agreement_of(labels, request.level), labels.variable
    train_labels = measured.train_labels
    if request.doubts:
        train_labels += len(labels.answered)
        labels = labels.only(np.zeros(len(labels), bool))
    if isinstance(variable, Rating):
        figures = _of_rating(variable, measured, labels, groups, request.level)
        skill = figures.correlation
        worth = worth_of_mean(labels.answered, figures.mean, request.level)
    else:
        figures = _of_classes(measured, labels, groups, request.level)
        skill = figures.baseline
        worth = worth_of_shares(labels.answered, figures.shares, request.level)
    return vars(figures) | {
        "name": variable.name,
        "definition": variable.definition,
        "definitions": variable.definitions,
        "corrected": bool(len(labels.answered)),
        "labelled": len(labels.answered),
        "skipped": int(labels.skipped.sum()),
        "train_labels": train_labels,
        "targeted": labels.draws.is_targeted,
        "worth": worth,
        "members": _members(measured, labels),
        "agreement": agreement,
        "warnings": list(variable_warnings(adapted, measured, labels, skill, agreement)),
    }


def _of_classes(
    measured: Measured, labels: Labels, members: dict[str, np.ndarray] | None, level: float
) -> OfClasses:
    sample = labels.answered
    estimator = ShareEstimator(measured.probabilities, labels, level, refined=measured.refined)
    shares = estimator.group(np.arange(len(measured.probabilities))).shares
    groups = {name: estimator.group(rows) for name, rows in (members or {}).items()}
    gaps = differences(groups, estimator.errors_by_cluster(groups, members or {}))
    by_group = (groups, gaps) if groups else (None, None)
    if not len(sample):
        return OfClasses(None, shares, *by_group)

    found = {
        name: metrics_on_table(labels, *each, level) for name, each in measured.out_of_fold.items()
    }
    accuracy, after = found["after"].accuracy, measured.out_of_fold["after"]
    predicted = after.predicted[~labels.skipped]
    inflation = refit_inflation(predicted == sample.values, after.instability)
    budget = []
    for design, widths in estimator.planned_widths():
        ends = wilson(accuracy.estimate, inflation * design.unit_variance, level)
        budget.append(Budget(len(design.weights), float(np.ptp(ends)), widths))
    probabilities = measured.typical(sample.draws.rows)
    return OfClasses(
        accuracy,
        shares,
        *by_group,
        dict.fromkeys(_MODELS) | found,
        baseline_of(sample, predicted),
        confusion_matrix(sample.values, predicted, len(shares)).tolist(),
        calibration(sample.values, probabilities, sample.draws.design.weights, level),
        budget if sample.draws.is_plain else None,
    )


def _of_rating(
    rating: Rating,
    measured: Measured,
    labels: Labels,
    members: dict[str, np.ndarray] | None,
    level: float,
) -> OfRating:
    sample, span = labels.answered, rating.high - rating.low
    estimator = MeanEstimator(rating, measured.probabilities, labels, level, measured.refined)
    whole, _ = estimator.group(np.arange(len(measured.probabilities)))
    groups = {name: estimator.group(rows) for name, rows in (members or {}).items()}
    of_ends = {name: ends for name, (_, ends) in groups.items()}
    gaps = [
        {"first": pair.first, "second": pair.second, "mean": rescaled(pair.shares["high"], 0, span)}
        for pair in differences(of_ends, estimator.ends.errors_by_cluster(of_ends, members or {}))
    ]
    found = {
        name: rating_metrics(
            sample.values,
            each.predicted[~labels.skipped],
            sample.draws.design,
            level,
            name in ("after", "encoder"),
        )
        for name, each in measured.out_of_fold.items()
        if len(sample)
    }
    budget = [
        {"labels": len(design.weights), "mean": span * widths["high"]}
        for design, widths in estimator.ends.planned_widths()
    ]
    after = found.get("after")
    return OfRating(
        whole.mean,
        whole.distribution,
        after and after.error,
        after and after.correlation,
        (rating.low, rating.high),
        {name: group for name, (group, _) in groups.items()} if members else None,
        gaps if members else None,
        dict.fromkeys(_MODELS) | found if found else None,
        budget if found else None,
    )


def _members(measured: Measured, labels: Labels) -> dict[str, MemberRecord] | None:
    variable, sample = labels.variable, labels.answered
    if not (measured.contributions and len(sample)):
        return None
    weights = sample.draws.design.weights

    def skill(predicted: np.ndarray) -> float | None:
        if isinstance(variable, Rating):
            return correlation(sample.values, predicted, weights)
        return float(weights @ (predicted == sample.values))

    of_stack = measured.out_of_fold["encoder" if measured.refined else "after"]
    whole, records = skill(of_stack.predicted[~labels.skipped]), {}
    for name, contribution in measured.contributions.items():
        alone, without = (
            None if logits is None else skill(variable.predicted(logits[: len(sample)]))
            for logits in contribution
        )
        adds = None if whole is None or without is None else whole - without
        records[name] = MemberRecord(alone, without, adds)
    return records
