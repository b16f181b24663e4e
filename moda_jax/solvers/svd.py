"""Singular vectors whose derivatives stay finite."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from moda_jax.arrays import exact_products
from moda_jax.shapes import Array, Float


@jax.custom_jvp
def singular_vectors(
    matrix: Float[Array, "rows columns"],
) -> tuple[Float[Array, "rows rank"], Float[Array, "columns rank"]]:
    """The left and right vectors of the thin SVD, strongest first.

    Vectors with equal singular values have no derivative, and JAX's own rule lets that NaN spread
    to all the others. Here they are held still among themselves.
    """
    left, _, right = jnp.linalg.svd(matrix, full_matrices=False)
    return left, right.T


@singular_vectors.defjvp
@exact_products()
def _derivative(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (matrix,), (change,) = primals, tangents
    left, right = singular_vectors(matrix)
    values = (left * (matrix @ right)).sum(0)

    def inverse(divisors: Array) -> Array:
        is_zero = abs(divisors) <= 10 * jnp.finfo(values.dtype).eps * values[0]
        return jnp.where(is_zero, 0, 1 / jnp.where(is_zero, 1, divisors))

    # First-order perturbation, split into its symmetric and skew parts.
    inner = left.T @ change @ right
    together = (inner + inner.T) / 2 * inverse(values - values[:, None])
    opposed = (inner - inner.T) / 2 * inverse(values + values[:, None])
    to_left = left @ (together + opposed) + (change @ right - left @ inner) * inverse(values)
    to_right = right @ (together - opposed) + (change.T @ left - right @ inner.T) * inverse(values)
    return (left, right), (to_left, to_right)
