"""The orthogonal Procrustes problem (Schönemann 1966)."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from moda_jax.shapes import Array, Float


@jax.jit
def fit_rotation(
    source: Float[Array | np.ndarray, "rows rank"], target: Float[Array | np.ndarray, "rows width"]
) -> Float[Array, "rank width"]:
    """The matrix with orthonormal rows that brings `source @ matrix` closest to `target`.

    >>> turn = fit_rotation(jnp.array([[1.0], [2.0]]), jnp.array([[0.0, 1.0], [0.0, 2.0]]))
    >>> abs(turn).round(3).tolist()
    [[0.0, 1.0]]
    """
    left, _, right = jnp.linalg.svd(source.T @ target, full_matrices=False)
    return left @ right
