"""How far a sandwich variance falls short when a few rows or clusters carry a coefficient.

This approximates the jackknife, and the degrees of freedom of Bell and McCaffrey (2002), without a
matrix for each cluster. A cluster's fit hides a part of its error: its leverage, of the error of
its mean, and its share of a coefficient's information, of the error within it.
"""

from __future__ import annotations

import numpy as np

from moda_jax.shapes import Float, Int
from moda_jax.stats.design import totals_by
from moda_jax.stats.glm import blocks_of

# A cluster that is fitted exactly shows no error. This share of a variance may be hidden so.
_MOST_HIDDEN = 0.05
_CELLS_AT_ONCE = 4_000_000
_TINY = 1e-300


class Leverage:
    """For cases with the columns `x`, each in one of the `groups`.

    Args:
        weights: Each case's weight in the `information`, which is `x.T @ (weights * x)`.
    """

    def __init__(
        self,
        x: Float[np.ndarray, "cases terms"],
        weights: Float[np.ndarray, " cases"],
        groups: Int[np.ndarray, " cases"],
        information: Float[np.ndarray, "terms terms"],
    ) -> None:
        self._x, self._weights, self._groups = x, weights, groups
        totals, inverse = (
            np.maximum(np.bincount(groups, weights), _TINY),
            np.linalg.inv(information),
        )
        self._centres = totals_by(groups, x, weights / np.sqrt(totals)[groups])
        blocks = (self._centres[rows] for rows in blocks_of(len(totals)))
        self._of_means = np.concatenate([np.einsum("gk,gk->g", b @ inverse, b) for b in blocks])

    def shortfall(
        self, directions: Float[np.ndarray, "terms k"], scales: Float[np.ndarray, " groups"]
    ) -> tuple[Float[np.ndarray, " k"], Float[np.ndarray, " k"]]:
        """The factor that each sandwich lacks, and its degrees of freedom, or NaN for neither.

        `directions` are the columns of the bread. `scales` are the groups' survey weights.
        """
        step = max(_CELLS_AT_ONCE // len(scales), 1)
        starts = range(0, directions.shape[1], step)
        factors, freedom = np.hstack(
            [self._of(directions[:, s : s + step], scales) for s in starts]
        )
        return factors, freedom

    def _of(self, directions: np.ndarray, scales: np.ndarray) -> Float[np.ndarray, "2 k"]:
        between = np.square(self._centres @ directions)
        parts = between if len(between) == len(self._x) else self._information(directions)
        totals, sums = np.maximum(parts.sum(0), _TINY), np.zeros((4, directions.shape[1]))
        for rows in blocks_of(len(parts)):
            own, mean, scale = parts[rows], between[rows], scales[rows]
            shown = np.maximum(
                own - mean * self._of_means[rows, None] - (own - mean) * own / totals, 0
            )
            sums += (
                scale @ own,
                scale @ shown,
                scale**2 @ (own * shown),
                scale @ (own * (shown < 1e-3 * own)),
            )
        whole, seen, squares, hidden = sums
        with np.errstate(divide="ignore", invalid="ignore"):
            figures = np.stack([(whole / seen) ** 2 * (1 - 1 / len(parts)), seen**2 / squares])
        return np.where(hidden >= _MOST_HIDDEN * whole, np.nan, figures)

    def _information(self, directions: np.ndarray) -> Float[np.ndarray, "groups k"]:
        parts = np.zeros((len(self._centres), directions.shape[1]))
        # Each block costs a pass over the groups, so it must be at least as long.
        for rows in blocks_of(len(self._x), at_least=len(parts)):
            squares = self._x[rows] @ directions
            totals = totals_by(
                self._groups[rows], np.square(squares, out=squares), self._weights[rows]
            )
            parts[: len(totals)] += totals
        return parts
