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

from moda_jax.errors import listed
from moda_jax.estimands.regression.preparing import Prepared, UnsettledError
from moda_jax.estimands.regression.selection import Grouping
from moda_jax.shapes import Float, Int
from moda_jax.stats.glm import LINEAR, Cases, Family, Root, find_root, fit_glm
from moda_jax.study.draws import Draws

# If the labels leave less than this share of the imputed information in some direction, a
# coefficient is a ratio of two noisy numbers, and has no normal interval.
_LEAST_INFORMATION = 0.1


class LabelledCases(NamedTuple):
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


class SolvedEquation(NamedTuple):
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


def solve_plainly(family: Family, table: Prepared, names: Sequence[str]) -> SolvedEquation:
    """The usual fit, which takes every value to be right."""
    root = _fitted(family, table, names, is_rough=False)
    bread = np.linalg.inv(root.information)
    return SolvedEquation(family, table, root.coefficients, bread, root.information)


def solve(
    family: Family, table: Prepared, grouping: Grouping, names: Sequence[str], sample: LabelledCases
) -> SolvedEquation:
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
        fitted(each, rows).times(grouping.weights[rows])
        for each in (sample.observed, sample.imputed)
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
        (x, y, chances), weights = fitted(cases, rows), grouping.weights[rows, None]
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
    return SolvedEquation(family, table, coefficients, bread, information, errors)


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
    return np.linalg.eigvals(np.linalg.solve(imputed, corrected)).real.min() > _LEAST_INFORMATION


def too_few_labels() -> UnsettledError:
    return UnsettledError(
        "The labels are too few to settle this formula: they leave a measured predictor, or an "
        "interaction with it, next to no variance. Merge rare classes, drop terms, or label more."
    )
