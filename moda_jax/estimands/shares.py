"""Class shares of a table and of its groups, and what more labels would buy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from moda_jax.adapting.results import Refined
from moda_jax.estimands.clustering import ByCluster, by_cluster
from moda_jax.estimands.estimand import Corrected, Estimand, prediction_weight
from moda_jax.estimands.two_phases import predicted_among
from moda_jax.shapes import Float, Int
from moda_jax.stats.design import Design, planned_design
from moda_jax.stats.intervals import Interval, corrected_share_interval, difference
from moda_jax.study.labels import Labels
from moda_jax.study.variable import Categorical

_BUDGETS = (500, 1000, 2000)
_MOST_GROUPS_FOR_ALL_PAIRS = 30


@dataclass(frozen=True)
class Group:
    """Without labels of its own, a group's shares are counted predictions, with no interval."""

    rows: int
    labelled: int
    corrected: bool
    shares: dict[str, Interval]


@dataclass(frozen=True)
class Difference:
    """The first group's shares less the second's."""

    first: str
    second: str
    shares: dict[str, Interval]


@dataclass(frozen=True)
class Budget:
    """The full widths of intervals at this many labels."""

    labels: int
    accuracy: float
    shares: dict[str, float]


class ShareEstimator:
    """Class shares among any rows of a table, from every row's probabilities and some labels.

    Args:
        outcomes: Each drawn row's shares of the `classes`, if not those of the variable's own.
        step: As in `Estimand`.
        refined: Better probabilities for a random part of the rows.
    """

    def __init__(
        self,
        probabilities: Float[np.ndarray, "rows classes"],
        labels: Labels,
        level: float,
        classes: Sequence[str] | None = None,
        outcomes: Float[np.ndarray, "n classes"] | None = None,
        step: float = 1.0,
        refined: Refined | None = None,
    ) -> None:
        self._refined = refined
        self._probabilities, self._labels, self._level = probabilities, labels, level
        self._classes, self._step = classes or labels.variable.classes, step
        self._outcomes = labels.variable.outcomes(labels.values) if outcomes is None else outcomes
        self._weight, sample = 0.0, labels.answered
        if len(sample):
            rows = np.flatnonzero(sample.draws.reached)
            predicted = predicted_among(rows, probabilities, refined, sample.draws).labelled
            answered = self._outcomes[~labels.skipped]
            self._weight = prediction_weight(answered, predicted, sample.draws.design)

    def group(self, rows: Int[np.ndarray, " members"]) -> Group:
        """Shares among some rows, corrected with those rows' labels alone."""
        labels, classes = self._labels, self._classes
        weights = labels.draws.weights_of(rows)
        labelled = int(np.isin(labels.answered.draws.rows, rows).sum())
        if not labelled:
            counted = (self._refined.probabilities if self._refined else self._probabilities)[rows]
            if isinstance(labels.variable, Categorical):
                counted = labels.variable.outcomes(labels.variable.predicted(counted))
            shares = map(Interval, np.average(counted, 0, weights).tolist())
            return Group(len(rows), 0, False, dict(zip(classes, shares, strict=True)))

        (estimate, _), ends = self._estimate(rows)
        if labels.skipped.any():  # None of the skipped rows may be of a class, or all.
            _, (low, _) = self._estimate(rows, skipped_outcome=0)
            _, (_, high) = self._estimate(rows, skipped_outcome=1)
            ends = np.stack([np.minimum(ends[0], low), np.maximum(ends[1], high)])
        unreached = float(np.average(~labels.draws.reached[rows], 0, weights))
        ends = ends * (1 - unreached) + np.array([[0], [unreached]])
        estimate = np.maximum(estimate, 0) / np.maximum(estimate, 0).sum()
        shares = map(Interval.spanning, estimate, ends.T)
        return Group(len(rows), labelled, True, dict(zip(classes, shares, strict=True)))

    def errors_by_cluster(
        self, groups: dict[str, Group], members: dict[str, np.ndarray]
    ) -> dict[str, ByCluster | None]:
        """For `differences`."""
        sample = self._labels.answered
        corrected = (name for name, group in groups.items() if group.corrected)
        return {name: by_cluster(sample, self._probabilities, members[name]) for name in corrected}

    def planned_widths(self) -> Iterator[tuple[Design, dict[str, float]]]:
        """Larger samples, and the shares' widths from each if the model got no better."""
        sample = self._labels.answered
        if not (len(sample) and sample.draws.is_plain):
            return
        strata = sample.draws.strata
        corrected, _ = self._estimate(np.arange(len(strata)))
        for labels in sorted({min(each, len(strata)) for each in _BUDGETS}):
            if labels > len(sample):
                design = planned_design(np.bincount(strata), labels)
                ends = corrected_share_interval(*corrected, design, self._level, self._step)
                yield design, dict(zip(self._classes, np.ptp(ends, axis=0).tolist(), strict=True))

    def _estimate(
        self, rows: np.ndarray, skipped_outcome: int | None = None
    ) -> tuple[Corrected, Float[np.ndarray, "2 classes"]]:
        """With no `skipped_outcome`, the skipped rows are left out."""
        labels = self._labels
        sample, outcomes = labels.answered, self._outcomes[~labels.skipped]
        if skipped_outcome is not None:
            sample = labels
            outcomes = np.where(labels.skipped[:, None], skipped_outcome, self._outcomes)
        rows = rows[sample.draws.reached[rows]]
        inside, design = sample.draws.design_within(rows)
        predicted = predicted_among(rows, self._probabilities, self._refined, sample.draws)
        corrected = Estimand(
            outcomes[inside],
            self._weight * predicted.labelled,
            self._weight * np.average(predicted.rows, 0, sample.draws.weights_of(rows)),
            self._step,
            self._weight**2 * predicted.variance,
        ).corrected(design)
        return corrected, corrected_share_interval(*corrected, design, self._level, self._step)


def differences(groups: dict[str, Group], errors: dict[str, ByCluster | None]) -> list[Difference]:
    """Every pair of corrected groups or, if there are many, each against the best labelled.

    `errors` are those of the corrected groups, if whole clusters were drawn.
    """
    names = [name for name, group in groups.items() if group.corrected]
    pairs = list(combinations(names, 2))
    if len(names) > _MOST_GROUPS_FOR_ALL_PAIRS:
        reference = max(names, key=lambda name: groups[name].labelled)
        pairs = [(name, reference) for name in names if name != reference]

    def of_pair(first: str, second: str) -> Difference:
        own, other, shares = errors[first], errors[second], groups[first].shares
        correlations = own.opposition(other) if own and other else np.zeros(len(shares))
        gaps = map(difference, shares.values(), groups[second].shares.values(), correlations)
        return Difference(first, second, dict(zip(shares, gaps, strict=True)))

    return [of_pair(*pair) for pair in pairs]


def corrected_outcomes(
    probabilities: Float[np.ndarray, "rows classes"], refined: Refined | None, sample: Labels
) -> Float[np.ndarray, "rows classes"]:
    """`p + labelled * (y - p) / inclusion probability`: an unbiased outcome for a regression."""
    draws = sample.draws
    predicted = predicted_among(np.arange(len(probabilities)), probabilities, refined, draws)
    corrected = predicted.rows.astype(probabilities.dtype)
    errors = sample.variable.outcomes(sample.values) - predicted.labelled
    corrected[draws.rows] += errors * draws.expansions[:, None]
    return corrected
