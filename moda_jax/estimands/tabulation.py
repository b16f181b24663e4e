"""One variable's shares or mean in each cell of a table's partition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from moda_jax.estimands.question import Question
from moda_jax.estimands.ratings import error_step
from moda_jax.estimands.shares import ShareEstimator
from moda_jax.estimands.trends import FEWEST_LABELS, FEWEST_PERIODS, trend
from moda_jax.shapes import Float, Int
from moda_jax.stats.design import members_of, totals_by
from moda_jax.stats.projections import crossed
from moda_jax.study.covariates import Levels
from moda_jax.study.labels import Labels
from moda_jax.study.periods import Periods
from moda_jax.study.rating import Rating
from moda_jax.study.variable import Categorical


class Partition(NamedTuple):
    """Some `rows` of a table, each in one of the `cells`. A cell's key holds its levels."""

    rows: Int[np.ndarray, " rows"]
    cells: Int[np.ndarray, " rows"]
    keys: list[tuple[str, ...]]

    @property
    def members(self) -> list[Int[np.ndarray, " members"]]:
        return [self.rows[each] for each in members_of(self.cells)]


def partition(
    factors: Sequence[Levels | None], rows: Int[np.ndarray, " rows"], total: str
) -> Partition:
    """By the combinations of levels, in their order. A factor that is `None` is the `total`."""
    used = [each.codes[rows] for each in factors if each]
    cells = reduce(crossed, used, np.zeros(len(rows), int))
    one_row = np.zeros(cells.max() + 1, int)
    one_row[cells] = rows
    keys = [tuple(f.names[f.codes[row]] if f else total for f in factors) for row in one_row]
    return Partition(rows, cells, keys)


class Cell(NamedTuple):
    """A figure for each term. With no labelled row, only `uncorrected` is not NaN.

    `of_table` is the variance from the clusters being a sample. It is infinite for one cluster.
    """

    estimate: Float[np.ndarray, " terms"]
    low: Float[np.ndarray, " terms"]
    high: Float[np.ndarray, " terms"]
    labels_only: Float[np.ndarray, " terms"]
    uncorrected: Float[np.ndarray, " terms"]
    of_table: Float[np.ndarray, " terms"]
    rows: int
    labelled: int


class Tabulator:
    """Its `terms` have the names that they would have in a formula.

    Args:
        ids: Each row's `unit` and `cluster`, as far as those are asked for.
        is_alone: Whether no other variable's classes stand beside these.
    """

    def __init__(
        self,
        labels: Labels,
        probabilities: Float[np.ndarray, "rows classes"],
        question: Question,
        ids: dict[str, Int[np.ndarray, " rows"]],
        is_alone: bool,
    ) -> None:
        self._labels, self._probabilities, self._question, self._ids = (
            labels,
            probabilities,
            question,
            ids,
        )
        self.variable = variable = labels.variable
        self._start, self._span, self._step, self._guesses = 0.0, 1.0, 1.0, probabilities
        self.terms, self._classes = [variable.name], [1]
        if isinstance(variable, Rating):
            self._start, self._span = variable.low, variable.high - variable.low
            self._step = error_step(variable, labels.answered.values)
        elif isinstance(variable, Categorical):
            self._guesses = variable.outcomes(variable.predicted(probabilities))
            self._classes = (
                [*range(len(variable.classes))] if variable.yes is None else [variable.yes]
            )
            if variable.yes is None:
                self.terms = [f"{variable.name}_" * (not is_alone) + c for c in variable.classes]

    def cells(self, cells: Partition) -> Iterator[Cell]:
        labels, question, own = self._weighted(cells), self._question, self._classes
        estimator = ShareEstimator(self._probabilities, labels, question.level, step=self._step)
        sample = labels.answered
        outcomes = self.variable.outcomes(sample.values)[:, own]
        for rows in cells.members:
            guessed = np.average(self._guesses[rows], 0, labels.draws.weights_of(rows))[own]
            figures, of_table = np.full((4, len(own)), np.nan), np.zeros(len(own))
            inside = np.isin(sample.draws.rows, rows)
            if inside.any():
                shares = [*estimator.group(rows).shares.values()]
                figures[:3] = np.array([(shares[k].estimate, *shares[k].ends) for k in own]).T
                figures[3] = np.average(outcomes[inside], 0, sample.draws.design.weights[inside])
                if "cluster" in self._ids:
                    of_table, figures[1:3] = self._among_clusters(sample, rows, figures[:3])
            scaled = (self._start + self._span * each for each in (*figures, guessed))
            yield Cell(*scaled, of_table * self._span**2, len(rows), int(inside.sum()))  # pyright: ignore[reportCallIssue]

    def curves(
        self, cells: Partition, periods: Periods
    ) -> Iterator[Float[np.ndarray, "3 terms"] | None]:
        """Each cell's place on its group's curve, and the band's ends. Keys end in the period."""
        labels, members = self._weighted(cells), cells.members
        for _, numbers in groupby(range(len(members)), lambda number: cells.keys[number][:-1]):
            parts = [members[number] for number in numbers]
            rows = np.sort(np.concatenate(parts))
            present, period_of_row = np.unique(periods.levels.codes[rows], return_inverse=True)
            inside, draws = labels.answered.draws.within(rows)
            if (
                len(draws) < FEWEST_LABELS
                or len(np.unique(period_of_row[draws.rows])) < FEWEST_PERIODS
            ):
                yield from [None] * len(parts)
                continue
            outcomes = self.variable.outcomes(labels.answered.values[inside])
            curves = [
                trend(
                    periods.places[present],
                    period_of_row,
                    self._probabilities[rows, k].astype(float),
                    draws,
                    outcomes[:, k],
                    self._step,
                )
                for k in self._classes
            ]
            middle, error = np.stack(curves, -1)
            low, high = np.clip(
                middle + np.multiply.outer([-1, 1], self._question.quantile * error), 0, 1
            )
            # Skipped rows, and those that no label speaks for, may be anything.
            skipped = 1 - len(draws) / np.isin(labels.draws.rows, rows).sum()
            known = (1 - skipped) * np.average(draws.reached, 0, draws.weights)
            curve = np.stack([np.clip(middle, 0, 1), low * known, 1 - (1 - high) * known], 1)
            yield from self._start + self._span * curve

    def _weighted(self, cells: Partition) -> Labels:
        """A unit's rows in a cell share the weight of one row."""
        weights = self._question.weights
        if "unit" in self._ids:
            weights = np.ones(len(self._probabilities)) if weights is None else weights.copy()
            parts = crossed(cells.cells, self._ids["unit"][cells.rows])
            weights[cells.rows] /= np.bincount(parts)[parts]
        return self._labels.weighted(weights)

    def _among_clusters(
        self,
        sample: Labels,
        rows: Int[np.ndarray, " members"],
        figures: Float[np.ndarray, "3 terms"],
    ) -> tuple[Float[np.ndarray, " terms"], Float[np.ndarray, "2 terms"]]:
        """What it adds to the variance that the clusters are a sample, and the ends with that."""
        clusters = np.unique(self._ids["cluster"][rows], return_inverse=True)[1]
        if not clusters.any():
            return np.full(figures.shape[1], np.inf), figures[1:]
        inside, draws = sample.draws.within(rows)
        weights = sample.draws.weights_of(rows)
        weights, predicted = weights / weights.sum(), self._probabilities[rows][:, self._classes]
        errors = (
            self.variable.outcomes(sample.values[inside])[:, self._classes] - predicted[draws.rows]
        )
        errors = draws.design.weights[:, None] * (errors - draws.design.weights @ errors)
        deviations = weights[:, None] * (predicted - weights @ predicted)
        deviations[draws.rows] += errors
        shares = np.bincount(clusters, weights)
        sandwich = 1 / np.maximum(1 - shares, 1e-6) @ np.square(totals_by(clusters, deviations))
        together = crossed(clusters[draws.rows], draws.design.units)
        noise = np.square(totals_by(together, errors, draws.design.variance_factors**0.5)).sum(0)
        of_table, question = np.maximum(sandwich - noise, 0), self._question
        student = stdtrit(max(1 / (shares @ shares) - 1, 0.5), (1 + question.level) / 2)
        margins = np.hypot((figures[1:] - figures[0]) / question.quantile, of_table**0.5)
        return of_table, np.clip(figures[0] + [[-student], [student]] * margins, 0, 1)
