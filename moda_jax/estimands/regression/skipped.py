"""How far a regression's estimates could move, given any labels for the skipped rows."""

from __future__ import annotations

import numpy as np

from moda_jax.estimands.regression.equations import SolvedEquation
from moda_jax.estimands.regression.imputations import Imputer
from moda_jax.estimands.regression.matrices import EVERY_ROW
from moda_jax.estimands.regression.selection import Selection
from moda_jax.shapes import Float
from moda_jax.stats.glm import Cases


def range_of_bias(
    selection: Selection,
    imputer: Imputer,
    solution: SolvedEquation,
    gradients: Float[np.ndarray, "kept k"],
) -> Float[np.ndarray, "2 k"]:
    """To first order, a skipped row moves an estimate by its error times its weight."""
    rows, (table, transform, basis) = selection.skipped, solution.table
    expected, shift_x, shift_y = imputer.cases(rows, EVERY_ROW, {}), 0.0, 0.0
    if transform.mixes_rows:  # What that does to these rows hardly depends on their own labels.
        shift_x = (
            table.x[0, rows] - np.einsum("sn,snk->nk", expected.weights, expected.x) @ basis.matrix
        )
        shift_y = table.y[0, rows] - (expected.weights * expected.y).sum(0)

    def influence(cases: Cases) -> Float[np.ndarray, "skipped k"]:
        fitted = Cases(cases.x @ basis.matrix + shift_x, cases.y + shift_y, cases.weights)
        return fitted.scores(solution.family, solution.coefficients) @ solution.bread.T @ gradients

    moves = np.stack([*map(influence, imputer.possibilities(rows))]) - influence(expected)
    weights = selection.grouping.weights[rows] * selection.skipped_expansions
    return np.stack([weights @ moves.min(0), weights @ moves.max(0)])
