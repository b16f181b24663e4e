"""One variable's shares or mean in each cell of a table's partition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from moda_jax.estimands.clustering import ByCluster, by_cluster
from moda_jax.estimands.measurement import Measurement
from moda_jax.estimands.question import Question
from moda_jax.estimands.ratings import error_step
from moda_jax.estimands.shares import ShareEstimator
from moda_jax.estimands.trends import FEWEST_LABELS, FEWEST_PERIODS, trend
from moda_jax.estimands.two_phases import Predicted, predicted_among
from moda_jax.shapes import Float, Int
from moda_jax.stats.design import effective_count, members_of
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
        number: The position of the variable that it tabulates.
        ids: Each row's `unit` and `cluster`, as far as those are asked for.
    """

    def __init__(
        self,
        measurement: Measurement,
        number: int,
        question: Question,
        ids: dict[str, Int[np.ndarray, " rows"]],
    ) -> None:
        self._labels = labels = measurement.labels[number]
        self._probabilities = measurement.probabilities[number]
        self._refined = measurement.refined.get(number)
        probabilities, is_alone = measurement.best(number), len(measurement.labels) == 1
        self._question, self._ids = question, ids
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

    def cells(self, cells: Partition) -> Iterator[tuple[Cell, ByCluster | None]]:
        labels, question, own = self._weighted(cells), self._question, self._classes
        estimator = ShareEstimator(
            self._probabilities, labels, question.level, step=self._step, refined=self._refined
        )
        sample = labels.answered
        outcomes = self.variable.outcomes(sample.values)[:, own]
        for rows in cells.members:
            guessed = np.average(self._guesses[rows], 0, labels.draws.weights_of(rows))[own]
            figures, of_table, errors = np.full((4, len(own)), np.nan), np.zeros(len(own)), None
            inside = np.isin(sample.draws.rows, rows)
            if inside.any():
                shares = [*estimator.group(rows).shares.values()]
                figures[:3] = np.array([(shares[k].estimate, *shares[k].ends) for k in own]).T
                figures[3] = np.average(outcomes[inside], 0, sample.draws.design.weights[inside])
                errors = self._by_cluster(sample, rows)
            if errors and "cluster" in self._ids:
                of_table = errors.of_table if len(errors.ids) > 1 else np.full(len(own), np.inf)
                if len(errors.ids) > 1:
                    spread = np.hypot(
                        (figures[1:3] - figures[0]) / question.quantile, of_table**0.5
                    )
                    margins = self._student(errors) * np.array([[-1], [1]]) * spread
                    figures[1:3] = np.clip(figures[0] + margins, 0, 1)
            scaled = (self._start + self._span * each for each in (*figures, guessed))
            yield Cell(*scaled, of_table * self._span**2, len(rows), int(inside.sum())), errors  # pyright: ignore[reportCallIssue]

    def curves(
        self, cells: Partition, periods: Periods
    ) -> Iterator[Float[np.ndarray, "3 terms"] | None]:
        """Each cell's place on its group's curve, and the band's ends. Keys end in the period."""
        labels, members = self._weighted(cells), cells.members
        for _, numbers in groupby(range(len(members)), lambda number: cells.keys[number][:-1]):
            parts = [members[number] for number in numbers]
            curve = self._curve(labels, np.sort(np.concatenate(parts)), periods)
            yield from [None] * len(parts) if curve is None else self._start + self._span * curve

    def _curve(
        self, labels: Labels, rows: Int[np.ndarray, " members"], periods: Periods
    ) -> Float[np.ndarray, "periods 3 terms"] | None:
        present, period = np.unique(periods.levels.codes[rows], return_inverse=True)
        inside, draws = labels.answered.draws.within(rows)
        labelled = np.bincount(period[draws.rows], minlength=len(present))
        if len(draws) < FEWEST_LABELS or np.count_nonzero(labelled) < FEWEST_PERIODS:
            return None
        outcomes = self.variable.outcomes(labels.answered.values[inside])[:, self._classes]
        predicted = predicted_among(rows, self._probabilities, self._refined, labels.answered.draws)
        by_class = (
            Predicted(*(each[..., k].astype(float) for each in predicted)) for k in self._classes
        )
        curves = [
            trend(periods.places[present], period, own, draws, observed, self._step)
            for own, observed in zip(by_class, outcomes.T, strict=True)
        ]
        (middle, error), quantile = np.stack(curves, -1), self._question.quantile
        if (
            "cluster" in self._ids
            and (errors := self._by_cluster(labels.answered, rows))
            and len(errors.ids) > 1
        ):
            # A period has its own few clusters, and the curve may follow their luck.
            weights = labels.draws.weights_of(rows)
            of_rows = outcomes.var(0) / effective_count(weights)
            between = np.maximum(errors.of_table - of_rows, 0) * effective_count(errors.weights)
            cells = crossed(period, self._ids["cluster"][rows])
            shares = np.bincount(cells, weights)[cells] / np.bincount(period, weights)[period] ** 2
            error = np.sqrt(error**2 + np.outer(np.bincount(period, weights * shares), between))
            quantile = self._student(errors)
        low, high = np.clip(middle + np.multiply.outer([-quantile, quantile], error), 0, 1)

        # Skipped rows, and those that no label speaks for, may be anything.
        drawn = np.bincount(period[labels.draws.within(rows)[1].rows], minlength=len(present))
        skipped = np.maximum(
            (drawn - labelled) / np.maximum(drawn, 1), 1 - len(draws) / drawn.sum()
        )
        known = (1 - skipped[:, None]) * np.average(draws.reached, 0, draws.weights)
        return np.stack([np.clip(middle, 0, 1), low * known, 1 - (1 - high) * known], 1)

    def _by_cluster(self, sample: Labels, rows: Int[np.ndarray, " members"]) -> ByCluster | None:
        found = by_cluster(sample, self._probabilities, rows, self._ids.get("cluster"))
        own = self._classes
        return found and found._replace(errors=found.errors[:, own], of_table=found.of_table[own])

    def _student(self, errors: ByCluster) -> float:
        freedom = max(effective_count(errors.weights) - 1, 0.5)
        return float(stdtrit(freedom, (1 + self._question.level) / 2))

    def _weighted(self, cells: Partition) -> Labels:
        """A unit's rows in a cell share the weight of one row."""
        weights = self._question.weights
        if "unit" in self._ids:
            weights = np.ones(len(self._probabilities)) if weights is None else weights.copy()
            parts = crossed(cells.cells, self._ids["unit"][cells.rows])
            weights[cells.rows] /= np.bincount(parts)[parts]
        return self._labels.weighted(weights)
