"""Regularised kernel canonical correlation analysis (Hardoon et al. 2004).

Each view becomes explicit features whose inner products are its kernel, and CCA with a ridge runs
on those. A linear kernel's features are the view itself. A Gaussian kernel's are Nyström's: exact
while every row is a landmark, and linear in the rows, in time and memory, beyond that.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from moda_jax.arrays import exact_products, nan_unless, widened
from moda_jax.shapes import Array, Bool, Float
from moda_jax.solvers.svd import singular_vectors

if TYPE_CHECKING:
    import numpy as np

    Rows = Float[Array | np.ndarray, "rows width"]

Kernel = Literal["gaussian", "linear"]

LANDMARKS = 1000
RIDGE = 10.0
# Sorting is slow, and the distances among this many rows fix their median well.
_ROWS_FOR_MEDIAN = 256


class Projection(NamedTuple):
    """Call it to take one view's rows, seen or new, to their canonical components.

    The Gaussian kernel is `exp(-gamma * distance**2)`. A linear one has no `landmarks`.
    """

    centre: Float[Array, " width"]
    landmarks: Float[Array, "landmarks width"] | None
    gamma: Float[Array, ""] | None
    weights: Float[Array, "inputs components"]
    offset: Float[Array, " components"]

    @jax.jit
    def __call__(self, rows: Rows) -> Float[Array, "rows components"]:
        with exact_products():
            inputs = jnp.asarray(rows) - self.centre
            if self.landmarks is not None and self.gamma is not None:
                inputs = jnp.exp(-self.gamma * _squared_distances(inputs, self.landmarks))
            return inputs @ self.weights - self.offset


class Kcca(NamedTuple):
    """`correlations` are those of the paired components, on the rows that were fitted."""

    first: Projection
    second: Projection
    correlations: Float[Array, " components"]


@partial(jax.jit, static_argnames=("components", "kernel", "landmarks"))
def fit_kcca(
    key: Array,
    first: Rows,
    second: Rows,
    components: int,
    *,
    kernel: Kernel = "gaussian",
    ridge: float = RIDGE,
    landmarks: int = LANDMARKS,
    mask: Bool[Array | np.ndarray, " rows"] | None = None,
) -> Kcca:
    """Find the functions of two views of the same rows that are most correlated.

    Each pair maximises `u @ C12 @ v` under `u @ (C11 + r1 * I) @ u = v @ (C22 + r2 * I) @ v = 1`,
    where the `C` are the features' covariances. Components beyond the features are zero.

    Args:
        key: Draws the landmarks.
        first, second: The two views, with the same rows.
        components: The number of pairs of functions.
        kernel: `gaussian`, whose bandwidth is the median distance between landmarks, or `linear`.
        ridge: `r` as a multiple of the mean eigenvalue of that view's `C`. Far below 1, a Gaussian
            kernel finds correlations near 1 in noise.
        landmarks: The most rows that a Gaussian kernel is evaluated against.
        mask: The rows to fit. The others, which should repeat some of these, only pad the shape.

    >>> rows = jax.random.normal(jax.random.key(0), (50, 1))
    >>> fit = fit_kcca(jax.random.key(0), rows, rows**2, 1, ridge=0.1)
    >>> bool(fit.correlations[0] > 0.99)
    True
    """
    if kernel not in get_args(Kernel):
        raise ValueError(f"`kernel` cannot be {kernel!r}. Choose {get_args(Kernel)}.")
    count, (first, second) = len(first), map(widened, (first, second))
    shares = jnp.ones(count, first.dtype) if mask is None else jnp.asarray(mask, first.dtype)
    shares /= shares.sum()
    chosen = jnp.argsort(jax.random.uniform(key, (count,)) + (shares == 0))[:landmarks]

    with exact_products():
        one, other = (_view(rows, shares, chosen, kernel, ridge) for rows in (first, second))
        cross = one.features.T @ other.features
        half_whitened = solve_triangular(one.factor, cross, lower=True)
        whitened = solve_triangular(other.factor, half_whitened.T, lower=True).T
        left, right = singular_vectors(whitened)
        u, v = one.directions(left, components), other.directions(right, components)

        correlations = (one.standardised(u) * other.standardised(v)).sum(0)
        return Kcca(one.projection(u), other.projection(v), correlations)


class _View(NamedTuple):
    """`features` are centred and weighted. `factor` is Cholesky's, of the ridged covariance."""

    to_features: Projection
    features: Float[Array, "rows features"]
    factor: Float[Array, "features features"]

    def directions(self, whitened: Array, components: int) -> Float[Array, "features components"]:
        found = solve_triangular(self.factor, whitened[:, :components], lower=True, trans="T")
        return jnp.pad(found, ((0, 0), (0, components - found.shape[1])))

    def standardised(self, directions: Array) -> Float[Array, "rows components"]:
        """The components, at unit variance. One whose variance is only rounding is zero."""
        components = self.features @ directions
        variances = (components**2).sum(0)
        is_zero = variances <= 10 * jnp.finfo(variances.dtype).eps * variances[0]
        return jnp.where(is_zero, 0, components * jax.lax.rsqrt(jnp.where(is_zero, 1, variances)))

    def projection(self, directions: Float[Array, "features components"]) -> Projection:
        start = self.to_features
        return start._replace(weights=start.weights @ directions, offset=start.offset @ directions)


def _view(rows: Rows, shares: Array, chosen: Array, kernel: Kernel, ridge: float) -> _View:
    centre = shares @ rows
    if kernel == "linear":
        identity = jnp.eye(len(centre), dtype=centre.dtype)
        to_features = Projection(centre, None, None, identity, 0 * identity[0])
    else:
        to_features = _nystrom(centre, jnp.asarray(rows)[chosen] - centre)
    features = to_features(rows)
    mean = shares @ features
    features = (features - mean) * jnp.sqrt(shares)[:, None]
    covariance = features.T @ features
    size, total = len(covariance), jnp.trace(covariance)
    # The floor is above the covariance's rounding, so the factor exists at any rank and ridge.
    added = total * jnp.maximum(
        nan_unless(ridge >= 0, ridge) / size, 10 * jnp.finfo(total.dtype).eps
    )
    factor = jnp.linalg.cholesky(
        covariance + jnp.where(added == 0, 1, added) * jnp.eye(size, dtype=total.dtype)
    )
    return _View(to_features._replace(offset=mean), features, factor)


def _nystrom(centre: Array, landmarks: Float[Array, "landmarks width"]) -> Projection:
    distances = _squared_distances(landmarks, landmarks)
    precision = jnp.finfo(distances.dtype).eps
    some = distances[:_ROWS_FOR_MEDIAN, :_ROWS_FOR_MEDIAN]
    # Equal rows are left out, or a view with many would have no bandwidth.
    median = jnp.nanmedian(jnp.where(some > 100 * precision * some.max(), some, jnp.nan))
    gamma = 1 / (2 * jnp.nan_to_num(median, nan=1))
    gram, identity = jnp.exp(-gamma * distances), jnp.eye(len(landmarks), dtype=distances.dtype)
    # Eigenvectors would serve too, but the many tiny eigenvalues leave them no finite gradient.
    factor = jnp.linalg.cholesky(gram + 10 * precision * gram.sum(1).max() * identity)
    weights = solve_triangular(factor, identity, lower=True, trans="T")
    return Projection(centre, landmarks, gamma, weights, 0 * identity[0])


def _squared_distances(rows: Rows, others: Rows) -> Float[Array, "rows others"]:
    squares = (rows**2).sum(1)[:, None] + (others**2).sum(1)
    return jnp.maximum(squares - 2 * rows @ others.T, 0)
