"""The orthogonal Procrustes problem (Schönemann 1966)."""

from __future__ import annotations

import jax
import numpy as np

from moda_jax.arrays import exact_products, widened
from moda_jax.shapes import Array, Float
from moda_jax.solvers.svd import singular_vectors


@jax.jit
def fit_rotation(
    source: Float[Array | np.ndarray, "rows rank"], target: Float[Array | np.ndarray, "rows width"]
) -> Float[Array, "rank width"]:
    """The matrix with orthonormal rows that brings `source @ matrix` closest to `target`.

    Args:
        source: The rows to turn.
        target: The same rows in a space that is at least as wide.

    >>> import jax.numpy as jnp
    >>> turn = fit_rotation(jnp.array([[1.0], [2.0]]), jnp.array([[0.0, 1.0], [0.0, 2.0]]))
    >>> abs(turn).round(3).tolist()
    [[0.0, 1.0]]
    """
    with exact_products():
        left, right = singular_vectors(widened(source).T @ widened(target))
        return left @ right.T
