"""A linear regression on a measured predictor, where units or fixed effects mix the rows.

Its sums of squares then hold products of two rows' errors. Each is weighted by the inverse of the
chance that both rows are labelled, so that the sums are unbiased.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from moda_jax.errors import ModaError
from moda_jax.estimands.regression.equations import (
    Errors,
    LabelledCases,
    SolvedEquation,
    is_informative,
    too_few_labels,
)
from moda_jax.estimands.regression.preparing import prepared
from moda_jax.estimands.regression.selection import Grouping
from moda_jax.shapes import Float, Int
from moda_jax.stats.glm import LINEAR, Cases

# Labelled rows that must share their group with another. `experiments.estimates.regression`
# checks it.
_FEWEST_PAIRED = 40


def solve_in_pairs(
    cases: Cases, grouping: Grouping, names: Sequence[str], sample: LabelledCases
) -> SolvedEquation:
    rows, expansions = sample.draws.rows, sample.draws.expansions[:, None]
    for groups in (*grouping.factors, *([] if grouping.units is None else [grouping.units])):
        _check_pairs(groups, rows)
    weights, means = grouping.weights[:, None], _means(cases)
    expected = Cases(means[None, :, :-1], means[None, :, -1], np.ones((1, len(means))))
    table = prepared(expected, grouping, names)
    transform, basis = table.transform, table.basis
    # From here on, the outcome is the last column.
    errors = _means(sample.observed) - _means(sample.imputed)
    errors = np.column_stack([errors[:, :-1] @ basis.matrix, errors[:, -1]])
    added = np.zeros((len(means), errors.shape[1]))
    added[rows] = (expansions - 1) * errors
    mixed = np.column_stack([table.cases.x[0], table.cases.y[0]]) + transform(added)
    # What a labelled row, with any others that were drawn with it, adds to its own mixed value.
    own = transform.among(rows, sample.draws.design.units, expansions * errors)
    products = mixed.T @ (weights * mixed) - ((expansions - 1) * weights[rows] * errors).T @ own
    jacobian = products[:-1, :-1]
    information = grouping.weights.sum() * np.eye(len(jacobian))
    if not is_informative(jacobian, information):
        raise too_few_labels()
    coefficients = np.linalg.solve(jacobian, products[:-1, -1])

    to_residual = np.append(-coefficients, 1)[:, None]
    without, with_label = mixed[rows] - own, mixed[rows] - own + own / expansions
    gaps = weights[rows] * (
        errors[:, :-1] * (with_label @ to_residual) + without[:, :-1] * (errors @ to_residual)
    )
    x, _, chances = sample.imputed
    apart = (x - np.einsum("sn,snk->nk", chances, x)) @ basis.matrix
    typical = apart * (without @ to_residual) - without[:, :-1] * (apart @ coefficients)[..., None]
    typical = [*(np.sqrt(chances)[..., None] * typical), without[:, :-1] * sample.outcome_error]
    bread = np.linalg.inv(jacobian)
    pulls = (errors[:, :-1] @ bread * (with_label + without)[:, :-1] * weights[rows]).sum(1)
    found = Errors(
        gaps,
        (expansions[:, 0] - 1) * pulls,
        weights[rows] * np.stack(typical),
        None,
        weights[rows] * with_label[:, :-1],
        lambda each: expansions * each,
    )
    return SolvedEquation(LINEAR, table, coefficients, bread, information, found)


def _means(cases: Cases) -> Float[np.ndarray, "rows terms+1"]:
    """Each row's expected columns, and then its expected outcome."""
    x = np.einsum("sn,snk->nk", cases.weights, cases.x)
    return np.column_stack([x, (cases.weights * cases.y).sum(0)])


def _check_pairs(groups: Int[np.ndarray, " rows"], labelled: Int[np.ndarray, " n"]) -> None:
    sizes = np.bincount(groups)
    paired = int((np.bincount(groups[labelled])[groups[labelled]] > 1).sum())
    if sizes.max() > 1 and paired < _FEWEST_PAIRED:
        raise ModaError(
            "With a measured predictor, the labels must show how alike the rows of a unit or a "
            f"fixed effect's level are. Only {paired} labelled rows share theirs with another, and "
            f"{_FEWEST_PAIRED} are needed. Label whole ones, from `moda sample --cluster`."
        )
