"""A formula fitted three ways: corrected, from the labels alone, and uncorrected."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.estimands.measurement import Measurement
from moda_jax.estimands.question import Question
from moda_jax.estimands.regression.effects import MOST_ROWS, MarginalEffects
from moda_jax.estimands.regression.equations import (
    LabelledCases,
    SolvedEquation,
    solve,
    solve_plainly,
)
from moda_jax.estimands.regression.formula import parsed, uses_of
from moda_jax.estimands.regression.imputations import (
    Imputer,
    distributions_of,
    known_cases,
    support_of,
)
from moda_jax.estimands.regression.matrices import EVERY_ROW, Matrices
from moda_jax.estimands.regression.pairs import solve_in_pairs
from moda_jax.estimands.regression.preparing import Prepared, Transform, UnsettledError, prepared
from moda_jax.estimands.regression.refining import Refiner
from moda_jax.estimands.regression.results import Fit, Fits, no_wider_than
from moda_jax.estimands.regression.selection import Grouping, Selection, selected
from moda_jax.estimands.regression.skipped import range_of_bias
from moda_jax.estimands.regression.variance import margin_for_unseen_errors, spread_of
from moda_jax.shapes import Bool, Float, Int
from moda_jax.stats.glm import LINEAR, LOGIT, Cases, Family
from moda_jax.stats.projections import singletons
from moda_jax.study.rating import MOST_POINTS, Rating

# Labelled rows that must differ from a measured variable's commonest value.
_FEWEST_CASES = 5
# Labelled rows to spare, for a fit to them alone to show its error.
_SPARE_LABELS = 10
_OTHER_ROWS = 10_000


class Regression:
    """One formula on one measurement.

    Once it is fitted, `is_by_words` says whether it had to do without an encoder's predictions.
    """

    def __init__(
        self, measurement: Measurement, formula: str, family: Family, question: Question
    ) -> None:
        self.family, self._question = family, question
        self.selection = chosen = selected(
            parsed(formula), measurement.table, measurement.labels, question, family is LINEAR
        )
        _check_labels(chosen)
        supports = {number: support_of(chosen, number) for number in chosen.values}
        probabilities = {n: measurement.probabilities[n][chosen.rows] for n in chosen.values}
        best, guesses = probabilities, {}
        if measurement.refined:
            best = {n: measurement.best(n)[chosen.rows] for n in chosen.values}
        for number, each in best.items():
            variable, support = measurement.variables[number], supports[number]
            is_rating = isinstance(variable, Rating)
            guesses[number] = (
                np.clip(variable.on_scale(each[:, 1].astype(float)), support[0], support[-1])
                if is_rating
                else each.argmax(1)
            )
        self.matrices = matrices = Matrices(chosen, guesses, supports)
        self._observed = known_cases(matrices, chosen.answered.rows, chosen.values)
        _check_outcome(
            family, self._observed.y if matrices.variables_in(matrices.on_left) else matrices.y
        )
        self._has_measured_terms = not matrices.is_known.all()
        self._imputer = self._refiner = None
        self.is_by_words = False
        if len(chosen.answered) < len(chosen.rows):
            if self._has_measured_terms and question.unit and family is not LINEAR:
                raise ModaError("With --unit, a measured predictor needs --family=linear.")
            found = distributions_of(chosen, matrices, probabilities, supports, question.seed)
            self._imputer = Imputer(matrices, found, question.seed)
            self.is_by_words = bool(measurement.refined)
            if measurement.refined and not self._has_measured_terms:
                found = distributions_of(chosen, matrices, best, supports, question.seed)
                _, random = measurement.refined[0].random.within(chosen.rows)
                self._refiner = Refiner(Imputer(matrices, found, question.seed), random)
        self.effects = self._marginal_effects() if family is LOGIT and matrices.on_right else None

    def fits(self) -> Fits:
        chosen, solution = self.selection, self._solution()
        _refuse_exact_fit(solution)
        (fit, gradients), basis = self._fit(solution, chosen.grouping), solution.table.basis
        nowhere = np.zeros(len(fit.estimates), bool)
        fits = Fits(fit, fit, None, basis.is_kept, nowhere, nowhere)
        if self._imputer:
            fits = self._with_few_labels(fits, self._imputer, solution, gradients)
        x, y, names = self.matrices.x, self.matrices.y, self.matrices.names
        same = None if self._has_measured_terms else solution.table.with_outcome(y)
        del solution  # A large table's imputations would otherwise stay beside the guesses.
        guessed = Cases(x[None], y[None], np.ones((1, len(y))))
        uncorrected = self._beside(
            lambda: same or prepared(guessed, chosen.grouping, names),
            chosen.grouping,
            basis.is_kept,
            False,
        )
        return fits._replace(uncorrected=uncorrected)

    def _with_few_labels(
        self,
        fits: Fits,
        imputer: Imputer,
        solution: SolvedEquation,
        gradients: Float[np.ndarray, "kept k"],
    ) -> Fits:
        """Add the fit to the labels alone, and allow for what the labels cannot show."""
        chosen, level, matrix = self.selection, self._question.level, solution.table.basis.matrix
        fit, columns, is_from_labels = fits.corrected, self._labelled_columns(), fits.is_from_labels
        alone, outcomes = self._labels_only(columns, fits.is_kept), np.unique(self._observed.y)
        is_measured = self.matrices.variables_in(self.matrices.on_left)
        if self.family is LINEAR and is_measured and len(outcomes) == 2:
            least = margin_for_unseen_errors(solution, chosen.answered, gradients, level)
            least *= np.ptp(outcomes)
            fit, alone = fit.at_least(least, level), alone and alone.at_least(least, level)
        if len(chosen.skipped):
            fit = fit._replace(bias=range_of_bias(chosen, imputer, solution, gradients))
        # Among the labels alone, fixed effects leave other rows, and so another estimand.
        elif alone and not chosen.grouping.factors:
            fit, is_from_labels = no_wider_than(
                alone, fit, matrix @ solution.bread @ matrix.T, level
            )
        seen = columns @ matrix
        is_unseen = _is_unseen(seen - seen.mean(0) * bool(chosen.grouping.factors), gradients)
        return Fits(fit.only(~is_unseen), alone, None, fits.is_kept, is_unseen, is_from_labels)

    def _solution(self) -> SolvedEquation:
        chosen, names, imputer = self.selection, self.matrices.names, self._imputer
        grouping, draws = chosen.grouping, chosen.answered
        if imputer is None:
            return solve_plainly(self.family, prepared(self._observed, grouping, names), names)
        in_pairs = self._has_measured_terms and (grouping.factors or grouping.units is not None)
        others = self._random_rows(_OTHER_ROWS)
        imputed, of_others = (imputer.cases(rows, EVERY_ROW, {}) for rows in (draws.rows, others))
        sample = LabelledCases(draws, self._observed, imputed, others, of_others)
        cases = imputer.cases(np.arange(len(chosen.rows)), draws.rows, chosen.values)
        if in_pairs:
            return solve_in_pairs(cases, grouping, names, sample)
        if self._refiner:
            refined, imputed = self._refiner.refined(imputer, cases, imputed, draws)
            with suppress(UnsettledError):  # A small level's refined share may lie outside 0 to 1.
                table = prepared(refined, grouping, names)
                found = solve(self.family, table, grouping, names, sample._replace(imputed=imputed))
                self.is_by_words = False
                return found
        return solve(self.family, prepared(cases, grouping, names), grouping, names, sample)

    def _labels_only(
        self, columns: Float[np.ndarray, "n terms"], is_kept: Bool[np.ndarray, " terms"]
    ) -> Fit | None:
        """The usual fit to the labelled rows, weighted by the inverse of their chances."""
        chosen, cases = self.selection, self._observed._replace(x=columns[None])
        draws, units = chosen.answered, chosen.grouping.units
        is_whole = units is None or np.isin(units, units[draws.rows]).sum() == len(draws)
        if self._has_measured_terms and not is_whole:
            return None  # A few rows of a unit give too noisy a mean to regress on.
        grouping = chosen.grouping.at(draws.rows)
        grouping = replace(grouping, weights=grouping.weights * draws.expansions)
        if grouping.factors:
            if (is_alone := singletons(grouping.factors, grouping.units)).all():
                return None
            grouping, cases = grouping.at(~is_alone), cases.at(~is_alone)
        if grouping.observations < grouping.parameters(is_kept.sum()) + _SPARE_LABELS:
            return None
        return self._beside(
            lambda: prepared(cases, grouping, self.matrices.names), grouping, is_kept, True
        )

    def _beside(
        self,
        table: Callable[[], Prepared],
        grouping: Grouping,
        is_kept: np.ndarray,
        allows_for_leverage: bool,
    ) -> Fit | None:
        try:
            if not np.ptp((found := table()).cases.y) or (found.basis.is_kept != is_kept).any():
                return None
            solution = solve_plainly(self.family, found, self.matrices.names)
        except UnsettledError:
            return None
        return self._fit(solution, grouping, allows_for_leverage)[0]

    def _fit(
        self, solution: SolvedEquation, grouping: Grouping, allows_for_leverage: bool = True
    ) -> tuple[Fit, Float[np.ndarray, "kept k"]]:
        """With the gradients of its estimates."""
        matrix, is_kept = solution.table.basis
        estimates, gradients = matrix @ solution.coefficients, matrix.T
        if self.effects:
            effects, slopes = self.effects.at(estimates)
            estimates = np.append(estimates, effects)
            gradients = np.hstack([gradients, matrix.T @ slopes])
            is_kept = np.append(is_kept, ~self.effects.depends_on(~is_kept))
        draws = self.selection.answered
        spread = spread_of(solution, grouping, draws, gradients, allows_for_leverage)
        return Fit(estimates, spread).only(is_kept), gradients

    def _labelled_columns(self) -> Float[np.ndarray, "n terms"]:
        """With the means of their whole units, as far as those are known."""
        chosen, columns = self.selection, self._observed.x[0]
        if chosen.grouping.units is None or self._has_measured_terms:
            return columns
        return Transform(replace(chosen.grouping, factors=[]))(self.matrices.x)[
            chosen.answered.rows
        ]

    def _random_rows(self, most: int) -> Int[np.ndarray, " some"]:
        count, rng = len(self.selection.rows), np.random.default_rng(self._question.seed)
        return np.sort(rng.choice(count, min(most, count), replace=False))

    def _marginal_effects(self) -> MarginalEffects:
        chosen, count = self.selection, len(self.selection.rows)
        grouping = None if chosen.grouping.units is None else chosen.grouping
        rows, draws = self._random_rows(count if grouping else MOST_ROWS), chosen.answered
        inside = np.isin(draws.rows, rows)
        values, chances = (
            {n: each[inside] for n, each in chosen.values.items()},
            np.ones((1, len(rows))),
        )
        if self._imputer:
            values, chances = self._imputer.predictors(
                rows, np.searchsorted(rows, draws.rows[inside]), values
            )
        classes = {
            name: each.number
            for name, each in chosen.measured.items()
            if each.one_class is not None and name in self.matrices.on_right
        }
        siblings = {
            name: [n for n in classes if classes[n] == own] for name, own in classes.items()
        }
        weights = (chances * chosen.grouping.weights[rows]).ravel()
        return MarginalEffects(
            self.matrices, np.tile(rows, len(chances)), values, weights, grouping, siblings
        )


def _refuse_exact_fit(solution: SolvedEquation) -> None:
    """Its intervals would be those of rounding errors."""
    x, y, _ = solution.table.cases.at(np.s_[:: -(-solution.table.cases.y.shape[1] // _OTHER_ROWS)])
    if abs(y - solution.family.mean(x @ solution.coefficients)).max() <= 1e-9 * np.ptp(y):
        raise ModaError("The terms give the outcome exactly. Is it on both sides of the formula?")


def _is_unseen(
    columns: Float[np.ndarray, "n kept"], gradients: Float[np.ndarray, "kept k"]
) -> Bool[np.ndarray, " k"]:
    """Which estimates depend on a direction in which the labelled rows do not vary."""
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    unseen = axes[:, variances < 1e-10].T @ gradients
    return np.linalg.norm(unseen, axis=0) > 1e-6 * np.linalg.norm(gradients, axis=0)


def _check_labels(selection: Selection) -> None:
    for name, measured in selection.measured.items():
        values = np.asarray(measured.column(selection.values[measured.number]))
        others = len(values) - np.unique(values, return_counts=True)[1].max(initial=0)
        is_levels = name in uses_of(selection.formula.terms).factors and not measured.is_factor
        if is_levels and len(np.unique(values)) > MOST_POINTS:
            raise ModaError(f"{name!r} has too many values for a factor. Drop its C().")
        is_census = len(values) == len(selection.rows)
        if others < (1 if is_census else _FEWEST_CASES):
            raise ModaError(
                f"Of the {len(values):,} labelled rows that the regression can use, all but "
                f"{others} agree in {name!r}. An interval needs {_FEWEST_CASES} that differ. Label "
                "more rows."
            )


def _check_outcome(family: Family, outcomes: np.ndarray) -> None:
    low, high = outcomes.min(), outcomes.max()
    if low == high:
        raise ModaError(f"The outcome is {low:g} in every row that shows it. Check the formula.")
    if (family is LOGIT and high > 1) or (family is not LINEAR and low < 0):
        allowed = "from 0 to 1" if family is LOGIT else "of 0 or more"
        raise ModaError(
            f"--family={family.name} needs an outcome {allowed}, and this one runs from {low:g} to "
            f"{high:g}. Use --family=linear, or a condition such as I(stars > 3)."
        )
