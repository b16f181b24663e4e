"""Ridge regression without each fold, with exact leave-one-out predictions inside each fit.

All that is slow depends on the features alone, so one `Ridge` serves any number of outcomes.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse import csr_array

from moda_jax.shapes import Float, Int

# With more rows than this, only so many features are used: those with the most variance.
_MOST_AXES = 2048
# More rows than this take half the time in single precision, and the ridges keep that accurate.
_MOST_ROWS_IN_DOUBLE = 1000
# Keeps a fit to one or two rows defined, and does nothing else.
_INTERCEPT_PENALTY = 0.01


class RidgeFits(NamedTuple):
    """Predictions of how far a row's outcomes lie from the mean of the training rows'.

    Attributes:
        out_of_fold: Each row's, by the fit without its fold.
        left_out: Each judge's, by each fold's fit once that row is left out of it too.
        coefficients: Each fold's, for `Ridge.linear_form`.
        means: The mean outcomes of each fold's training rows.
    """

    out_of_fold: Float[np.ndarray, "rows k"]
    left_out: Float[np.ndarray, "folds judges k"]
    coefficients: Float[np.ndarray, "folds axes k"]
    means: Float[np.ndarray, "folds k"]


class Axes(NamedTuple):
    """The principal axes of some rows' features: `rotated` is `(features - mean) @ directions`."""

    mean: Float[np.ndarray, " features"]
    directions: Float[np.ndarray, "features axes"]
    rotated: Float[np.ndarray, "rows axes"]

    @staticmethod
    def of(
        features: Float[np.ndarray, "rows features"] | csr_array,
        smoothing: Float[np.ndarray, "features features"] | None = None,
    ) -> Axes:
        """`smoothing` is a linear map that dense features go through first."""
        mean = features.sum(0, dtype=float) / cast(tuple[int, int], features.shape)[0]
        if smoothing is None:
            return Axes(mean, *_principal_axes(features))
        directions, rotated = _principal_axes(features @ smoothing)
        return Axes(mean, smoothing @ directions, rotated)


class Ridge:
    """Fits on features that are centred, and scaled so that a typical row has length 1.

    Args:
        features: On their principal axes.
        penalty: On the squared weights, beside the summed squared errors.
        fold_of_row: From 0.
        judges: The rows that get leave-one-out predictions.
    """

    def __init__(
        self,
        features: Axes,
        penalty: float,
        fold_of_row: Int[np.ndarray, " rows"],
        judges: Int[np.ndarray, " judges"],
    ) -> None:
        self._features, rotated, rows = features, features.rotated, len(fold_of_row)
        variances = np.einsum("nk,nk->k", rotated, rotated)
        shrink = (variances + penalty * variances.sum() / rows) ** -0.5
        self._shrink, self._intercept = shrink, (rows + _INTERCEPT_PENALTY) ** -0.5
        # In this basis, the fit to all the rows is `basis @ basis.T @ outcomes`.
        ones = np.full(rows, self._intercept, rotated.dtype)
        self._basis = np.column_stack([rotated * shrink, ones])
        self._fold_of_row, self._judges = fold_of_row, judges
        self._training = fold_of_row != np.arange(fold_of_row.max() + 1)[:, None]
        self._updates = [_downdate(self._basis[~training]) for training in self._training]
        judged = self._basis[judges]
        added = np.stack([np.square(judged @ update.T).sum(1) for update in self._updates])
        self._leverages = (np.square(judged).sum(1) + added) * self._training[:, judges]

    def fit(self, outcomes: Float[np.ndarray, "rows k"]) -> RidgeFits:
        known = self._training[..., None] * outcomes
        coefficients = _for_all_folds(self._basis.T, known)
        for fold, update in enumerate(self._updates):
            coefficients[fold] += update.T @ (update @ coefficients[fold])
        fitted, own = _for_all_folds(self._basis, coefficients), known[:, self._judges]
        counts, totals = self._training.sum(1)[:, None], known.sum(1)
        means = totals / np.maximum(counts, 1)

        leverages = self._leverages[..., None]
        left_out = (fitted[:, self._judges] - leverages * own) / (1 - leverages)
        others = np.maximum(counts - self._training[:, self._judges], 1)[..., None]
        out_of_fold = fitted[self._fold_of_row, np.arange(len(outcomes))] - means[self._fold_of_row]
        return RidgeFits(
            out_of_fold, left_out - (totals[:, None] - own) / others, coefficients, means
        )

    def linear_form(
        self, fits: RidgeFits, factors: Float[np.ndarray, "folds k"]
    ) -> tuple[Float[np.ndarray, "features k"], Float[np.ndarray, " k"]]:
        """The weights and the bias of the folds' predictions, summed under these factors."""
        summed = (fits.coefficients * factors[:, None]).sum(0)
        weights = self._features.directions @ (self._shrink[:, None] * summed[:-1])
        bias = self._intercept * summed[-1] - (fits.means * factors).sum(0)
        return weights, bias - self._features.mean @ weights


def _for_all_folds(
    matrix: Float[np.ndarray, "m n"], values: Float[np.ndarray, "folds n k"]
) -> Float[np.ndarray, "folds m k"]:
    """`matrix @ values`, in one pass over the matrix."""
    return np.tensordot(matrix, values.astype(matrix.dtype), (1, 1)).swapaxes(0, 1)


def _downdate(removed: Float[np.ndarray, "rows axes"]) -> Float[np.ndarray, "rank axes"]:
    """The `C` for which `inv(I - removed.T @ removed)` is `I + C.T @ C`, by Woodbury's identity."""
    if len(removed) > removed.shape[1]:
        removed = cast(np.ndarray, np.linalg.qr(removed, mode="r"))
    root = cholesky(np.eye(len(removed), dtype=removed.dtype) - removed @ removed.T, lower=True)
    return solve_triangular(root, removed, lower=True, check_finite=False)


def _principal_axes(
    features: np.ndarray | csr_array,
) -> tuple[
    Float[np.ndarray, "features axes"],
    Float[np.ndarray, "rows axes"],
]:
    """The axes along which the rows vary, and the rows' centred places on them."""
    features = cast(np.ndarray, features.astype(float))
    rows, width = cast(tuple[int, int], features.shape)
    mean, squares = features.sum(0) / rows, (features**2).sum(0)
    kind = np.float32 if rows > _MOST_ROWS_IN_DOUBLE else np.float64
    if rows <= min(width, _MOST_AXES):
        gram = _centred(_dense(features @ features.T))
        variances, vectors = _eigenvectors(gram.astype(kind), squares.sum())
        dual = vectors / np.sqrt(variances, dtype=float)
        return features.T @ dual - np.outer(mean, dual.sum(0)), vectors * np.sqrt(variances)
    kept = np.argsort(rows * mean**2 - squares, kind="stable")[:_MOST_AXES]
    used = features[:, kept]
    scatter = _dense(used.T @ used) - rows * np.outer(mean[kept], mean[kept])
    vectors = _eigenvectors(scatter.astype(kind), squares.sum())[1]
    axes = np.zeros((width, vectors.shape[1]))
    axes[kept] = vectors
    rotated = used.astype(kind) @ np.ascontiguousarray(vectors)
    rotated -= (mean[kept] @ vectors).astype(kind)
    return axes, rotated


def _eigenvectors(matrix: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Without those that only rounding gives, in this matrix or in features of this `scale`."""
    values, vectors = eigh(matrix, driver="evd", check_finite=False)
    is_real = values > max(1e-10 * scale, 10 * np.finfo(matrix.dtype).eps * values.max(initial=0))
    return values[is_real], vectors[:, is_real]


def _centred(gram: Float[np.ndarray, "rows rows"]) -> Float[np.ndarray, "rows rows"]:
    return gram - gram.mean(0) - gram.mean(1, keepdims=True) + gram.mean()


def _dense(matrix: np.ndarray | csr_array) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
