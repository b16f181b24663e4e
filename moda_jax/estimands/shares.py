"""Class shares of a table and of its groups, and what more labels would buy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from moda_jax.stats.design import Design, planned_design
from moda_jax.stats.intervals import Interval, difference, wilson
from moda_jax.stats.shares import Shares, estimate_shares, prediction_weight, share_ends

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from moda_jax.study.labels import Labelling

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
    def __init__(
        self,
        probabilities: Float[np.ndarray, "rows classes"],
        labelling: Labelling,
        classes: Sequence[str],
        level: float,
    ) -> None:
        self._probabilities, self._labelling = probabilities, labelling
        self._classes, self._level = classes, level
        sample = labelling.answered
        self._weight = 0.0
        if len(sample.drawn):
            predicted = probabilities[sample.drawn].astype(float)
            self._weight = prediction_weight(self._one_hot(sample), predicted, sample.design)

    def group(self, rows: Int[np.ndarray, " members"]) -> Group:
        """Shares among some rows, corrected with those rows' labels alone."""
        labelling = self._labelling
        labelled = int(np.isin(labelling.answered.drawn, rows).sum())
        if not labelled:
            counts = np.bincount(self._probabilities[rows].argmax(1), minlength=len(self._classes))
            shares = [Interval(float(count / len(rows))) for count in counts]
            return Group(len(rows), 0, False, dict(zip(self._classes, shares, strict=True)))

        estimate, ends, _ = self._estimate(labelling.answered, rows)
        if labelling.skipped.any():  # None of the skipped rows may be of a class, or all.
            low, _ = self._estimate(labelling, rows, skipped_outcome=0).ends
            _, high = self._estimate(labelling, rows, skipped_outcome=1).ends
            ends = np.stack([np.minimum(ends[0], low), np.maximum(ends[1], high)])
        unreached = labelling.unreached[labelling.strata[rows]].mean()
        ends = ends * (1 - unreached) + [[0], [unreached]]
        estimate = np.maximum(estimate, 0) / np.maximum(estimate, 0).sum()
        shares = map(Interval.spanning, estimate, ends.T)
        return Group(len(rows), labelled, True, dict(zip(self._classes, shares, strict=True)))

    def budget(self, accuracy: float, accuracy_ratio: float) -> list[Budget]:
        """Widths if the sample were extended and the model got no better."""
        strata, sample = self._labelling.strata, self._labelling.answered
        estimate, _, ratio = self._estimate(sample, np.arange(len(strata)))
        budgets = []
        for labels in sorted({min(each, len(strata)) for each in _BUDGETS}):
            if labels > len(sample.drawn):
                design = planned_design(np.bincount(strata), labels)
                widths = np.ptp(share_ends(estimate, ratio, design, self._level), axis=0).tolist()
                variance = accuracy_ratio * design.unit_variance
                width = float(np.ptp(wilson(accuracy, variance, self._level)))
                budgets.append(Budget(labels, width, dict(zip(self._classes, widths, strict=True))))
        return budgets

    def _estimate(self, sample: Labelling, rows: np.ndarray, skipped_outcome: int = 0) -> Shares:
        inside = np.isin(sample.drawn, rows)
        drawn, outcomes = sample.drawn[inside], self._one_hot(sample, skipped_outcome)[inside]
        rows = rows[~sample.unreached[sample.strata[rows]]]
        design = Design.of(
            sample.strata[drawn], np.bincount(sample.strata[rows]), sample.probabilities[inside]
        )
        predicted = self._probabilities[drawn].astype(float)
        mean_predicted = self._probabilities[rows].mean(0, dtype=float)
        return estimate_shares(
            outcomes, predicted, mean_predicted, self._weight, design, self._level
        )

    def _one_hot(
        self, sample: Labelling, skipped_outcome: int = 0
    ) -> Float[np.ndarray, "n classes"]:
        one_hot = np.eye(len(self._classes))[sample.labels]
        return np.where(sample.skipped[:, None], skipped_outcome, one_hot)


def differences(groups: dict[str, Group]) -> list[Difference]:
    """Every pair of corrected groups or, if there are many, each against the best labelled."""
    names = [name for name, group in groups.items() if group.corrected]
    pairs = list(combinations(names, 2))
    if len(names) > _MOST_GROUPS_FOR_ALL_PAIRS:
        reference = max(names, key=lambda name: groups[name].labelled)
        pairs = [(name, reference) for name in names if name != reference]
    return [
        Difference(
            first,
            second,
            {
                k: difference(share, groups[second].shares[k])
                for k, share in groups[first].shares.items()
            },
        )
        for first, second in pairs
    ]


def corrected_outcomes(
    probabilities: Float[np.ndarray, "rows classes"], sample: Labelling
) -> Float[np.ndarray, "rows classes"]:
    """`p + labelled * (y - p) / inclusion probability`, whose regressions are unbiased."""
    corrected = probabilities.copy()
    errors = np.eye(probabilities.shape[1])[sample.labels] - probabilities[sample.drawn]
    corrected[sample.drawn] += errors / sample.probabilities[:, None]
    return corrected
