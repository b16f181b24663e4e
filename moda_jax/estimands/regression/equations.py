"""Solving a regression's estimating equation, corrected with the labels.

    score of the table, with imputations in place of missing labels
      + ratio @ sum over labelled rows of (1 / probability - 1) * (true score - imputed score) = 0

The `ratio` is the information of the unlabelled rows, over what the labelled ones estimate it to
be. It tends to the identity, and has each group's labels speak for exactly that group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from moda_jax.errors import ModaError, listed
from moda_jax.estimands.regression.selection import Layout
from moda_jax.shapes import Float, Int
from moda_jax.stats.glm import LINEAR, Basis, Cases, Family, Root, basis_of, find_root, fit_glm
from moda_jax.stats.projections import Projection
from moda_jax.study.draws import Draws

# The labels may change the information by this factor in any direction, and no further.
LEAST_INFORMATION = 0.1


class UnsettledError(ModaError):
    """The data do not settle a regression's coefficients."""


class Sample(NamedTuple):
    """The labelled rows with their labels, and as the model would have imputed them.

    `others` are the imputations of the table's rows `other_rows`: all of them, or a random part.
    """

    draws: Draws
    observed: Cases
    imputed: Cases
    other_rows: Int[np.ndarray, " others"]
    others: Cases

    @property
    def outcome_error(self) -> float:
        """The root mean square error of the imputed outcome."""
        errors = self.observed.y[0] - (self.imputed.weights * self.imputed.y).sum(0)
        return float(np.square(errors).mean() ** 0.5)


class Errors(NamedTuple):
    """What the labelled rows add to an estimating equation.

    Attributes:
        own: Each one's true score, less its imputed one.
        leverages: The share of `own` that it hides, by pulling the fit towards itself.
        typical: Errors whose squares sum to what the imputations expect of `own`.
        typical_of_others: The same for random rows of the table, if it tells more.
        of_unit_error: What `own` would be if the outcome were wrong by 1.
        to_total: From a row's error to that of all the rows that it stands for.
    """

    own: Float[np.ndarray, "n kept"]
    leverages: Float[np.ndarray, " n"]
    typical: Float[np.ndarray, "parts n kept"]
    typical_of_others: Float[np.ndarray, "parts others kept"] | None
    of_unit_error: Float[np.ndarray, "n kept"]
    to_total: Callable[[np.ndarray], np.ndarray]


class Transform:
    """Averages rows within their units, and takes the fixed effects out."""

    def __init__(self, layout: Layout) -> None:
        units, weights = layout.units, layout.weights
        self._means = None if units is None else Projection([units], weights)
        self._effects = Projection(layout.factors, weights) if layout.factors else None
        self.mixes_rows = bool(self._means or self._effects)

    def __call__(self, values: Float[np.ndarray, "rows k"]) -> Float[np.ndarray, "rows k"]:
        averaged = self._means(values) if self._means else values
        return averaged - self._effects(values) if self._effects else averaged

    def among(self, rows: np.ndarray, blocks: np.ndarray, values: np.ndarray) -> np.ndarray:
        """As in `Projection.among`."""
        averaged = self._means.among(rows, blocks, values) if self._means else values
        return averaged - self._effects.among(rows, blocks, values) if self._effects else averaged


class Prepared(NamedTuple):
    """A table as it is fitted: weighted, through the `transform`, and in the `basis`."""

    cases: Cases
    transform: Transform
    basis: Basis

    def with_outcome(self, y: Float[np.ndarray, " rows"]) -> Prepared:
        return self._replace(cases=self.cases._replace(y=self.transform(y[:, None]).T))


class Solution(NamedTuple):
    """A fit, in the coordinates of its table's basis.

    Attributes:
        bread: The inverse of the equation's Jacobian.
        information: That of the `table` alone.
    """

    family: Family
    table: Prepared
    coefficients: Float[np.ndarray, " kept"]
    bread: Float[np.ndarray, "kept kept"]
    information: Float[np.ndarray, "kept kept"]
    errors: Errors | None = None


def prepared(cases: Cases, layout: Layout, names: Sequence[str]) -> Prepared:
    """Units and fixed effects take rows with one imputation."""
    cases, transform, variances = cases.times(layout.weights), Transform(layout), None
    if transform.mixes_rows:
        [x], [y] = cases.x, cases.y
        if layout.factors:
            some = x[:: -(-len(x) // 10_000)]
            variances = np.maximum(some.var(0), np.square(np.ptp(x, axis=0)) / len(x))
            variances += 1e-12 * np.square(some).mean(0)
        cases = Cases(transform(x)[None], transform(y[:, None]).T, cases.weights)
    basis = basis_of(cases, names[0] == "Intercept" and not layout.factors, variances)
    if not basis.is_kept.any():
        raise UnsettledError("No term of the formula varies, once fixed effects are taken out.")
    if layout.observations <= layout.parameters(basis.is_kept.sum()):
        raise UnsettledError("The formula has as many coefficients as there are rows to fit.")
    return Prepared(cases._replace(x=cases.x @ basis.matrix), transform, basis)


def solve_plainly(family: Family, table: Prepared, names: Sequence[str]) -> Solution:
    """The usual fit, which takes every value to be right."""
    root = _fitted(family, table, names, is_rough=False)
    bread = np.linalg.inv(root.information)
    return Solution(family, table, root.coefficients, bread, root.information)


def solve(
    family: Family, table: Prepared, layout: Layout, names: Sequence[str], sample: Sample
) -> Solution:
    """Where units or fixed effects mix the rows, only the outcome may be measured."""
    rows, others = sample.draws.rows, np.maximum(sample.draws.expansions - 1, 0)

    def fitted(cases: Cases, rows: np.ndarray) -> Cases:
        is_mixed = table.transform.mixes_rows
        return cases._replace(
            x=table.cases.x[:, rows] if is_mixed else cases.x @ table.basis.matrix
        )

    @lru_cache(maxsize=1)
    def of_table(*coefficients: float) -> tuple[np.ndarray, np.ndarray]:
        return table.cases.derivatives(family, np.array(coefficients))

    observed, imputed = (
        fitted(each, rows).times(layout.weights[rows]) for each in (sample.observed, sample.imputed)
    )
    start = _fitted(family, table, names, is_rough=True).coefficients
    information = of_table(*start)[1]
    estimated = imputed.times(others).derivatives(family, start)[1]
    ratio = information - observed.derivatives(family, start)[1]
    ratio @= np.linalg.pinv(estimated, 1e-10, hermitian=True)

    def derivatives(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        true, guessed = (
            each.times(others).derivatives(family, coefficients) for each in (observed, imputed)
        )
        score, jacobian = (
            whole + ratio @ (t - g)
            for whole, t, g in zip(of_table(*coefficients), true, guessed, strict=True)
        )
        return score, jacobian

    coefficients, jacobian, is_root = _corrected(family, derivatives, start, information)
    bread = np.linalg.inv(jacobian)

    def leverage(cases: Cases) -> np.ndarray:
        weights = cases.weights * family.variance(family.mean(cases.x @ coefficients))
        return others * np.einsum("sn,snk,snk->n", weights, cases.x @ bread, cases.x)

    def typical(cases: Cases, rows: np.ndarray) -> np.ndarray:
        (x, y, chances), weights = fitted(cases, rows), layout.weights[rows, None]
        scores = x * (y - family.mean(x @ coefficients))[..., None]
        parts = [x * sample.outcome_error] * (sample.outcome_error > 1e-12)
        parts += [scores - np.einsum("sn,snk->nk", chances, scores)] * (len(x) > 1 or not parts)
        return np.concatenate([weights * np.sqrt(chances)[..., None] * each for each in parts])

    errors = Errors(
        observed.scores(family, coefficients) - imputed.scores(family, coefficients),
        leverage(observed) - leverage(imputed),
        typical(sample.imputed, rows),
        typical(sample.others, sample.other_rows) if len(imputed.x) > 1 else None,
        observed.weights[0, :, None] * observed.x[0],
        lambda each: each + others[:, None] * each @ ratio.T,
    )
    is_same = is_root and np.array_equal(observed.x, imputed.x)  # Which saves a pass.
    information = jacobian if is_same else of_table(*coefficients)[1]
    return Solution(family, table, coefficients, bread, information, errors)


def _fitted(family: Family, table: Prepared, names: Sequence[str], is_rough: bool) -> Root:
    if (root := fit_glm(family, table.cases, is_rough)).converged:
        return root
    matrix = table.basis.matrix
    growth = abs(matrix @ root.step) / np.maximum(np.linalg.norm(matrix, axis=1), 1e-300)
    raise UnsettledError(
        "The outcome is predicted perfectly in some rows (separation), so "
        f"{listed(np.array(names)[growth >= growth.max() / 2], 5)} would be infinite. Merge those "
        "levels, drop the term, or use --family=linear."
    )


def _corrected(
    family: Family,
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: Float[np.ndarray, " kept"],
    information: Float[np.ndarray, "kept kept"],
) -> tuple[Float[np.ndarray, " kept"], Float[np.ndarray, "kept kept"], bool]:
    """The coefficients, the Jacobian, and whether they are the equation's root.

    With few labels a group's corrected share may be 0 or less, and its logit far off or infinite.
    One Newton step from the imputed fit is then taken, which has the same limit.
    """
    root = find_root(family, derivatives, start)
    if root.converged and is_informative(root.information, information):
        return root.coefficients, root.information, True
    score, jacobian = derivatives(start)
    if family is LINEAR or not is_informative(jacobian, information):
        raise too_few_labels()
    return start + np.linalg.solve(jacobian, score), jacobian, False


def is_informative(corrected: np.ndarray, imputed: np.ndarray) -> bool:
    return np.linalg.eigvals(np.linalg.solve(imputed, corrected)).real.min() > LEAST_INFORMATION


def too_few_labels() -> UnsettledError:
    return UnsettledError(
        "The labels are too few to settle this formula: they leave a measured predictor, or an "
        "interaction with it, next to no variance. Merge rare classes, drop terms, or label more."
    )
