"""Fitting any smooth loss to a model's predictions, corrected with a random sample of labels.

This is design-based supervised learning (Egami et al. 2023). The loss of a table,

    sum over all rows of E[loss(predicted)]
      + sum over labelled rows of (loss(observed) - E[loss(predicted)]) / inclusion probability,

is unbiased for the loss under the true labels, however poor the predictions are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from moda_jax.arrays import (
    exact_products,
    in_range,
    nan_unless,
    varying_like,
    whole_numbers,
    widened,
)
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int, PyTree

_STEP_SIZES = tuple(0.5**power for power in range(12))


class CorrectedFit(NamedTuple):
    """Unless it `converged` to a minimum, on sound input with enough clusters, the rest is NaN.

    `covariance` is that of the parameters in the order of `jax.flatten_util.ravel_pytree`.
    `std_errors` has their own structure.
    """

    params: PyTree
    covariance: Float[Array, "size size"]
    std_errors: PyTree
    converged: Bool[Array, ""]


@exact_products()
def fit_corrected(
    loss: Callable[[PyTree, PyTree], Float[Array, ""]],
    start: PyTree,
    predicted: PyTree,
    observed: PyTree,
    labelled: Int[ArrayLike, " n"],
    probabilities: Float[ArrayLike, "#n"],
    *,
    chances: Float[ArrayLike, "rows imputations"] | None = None,
    weights: Float[ArrayLike, " rows"] | None = None,
    clusters: Int[ArrayLike, " rows"] | None = None,
    num_clusters: int | None = None,
    max_steps: int = 50,
) -> CorrectedFit:
    """The minimum of the corrected loss, and its sandwich variance.

    The variance allows for the labelling and for the rows being a sample. It is the large-sample
    one, with none of the allowances for few labels or clusters that `moda_jax.estimate` adds.

    Args:
        loss: From the parameters and one row to a number. It must be twice differentiable.
        start: Parameters to start from.
        predicted: Every row, with predictions in place of what is measured. Those of the labelled
            rows must be out of fold. Leaves have the rows on their first axis.
        observed: The labelled rows, with their labels, in the same structure.
        labelled: Their positions among all the rows.
        probabilities: Their inclusion probabilities, or one for all.
        chances: If they are given, each leaf of `predicted` has a second axis: one imputation of
            the row for each of these chances, such as one for each class.
        weights: The rows' survey weights.
        clusters, num_clusters: Each row's cluster, from 0. Labels may be drawn in whole clusters.
        max_steps: Of Newton's method.

    >>> def loss(mean, value):
    ...     return (value - mean) ** 2
    >>> predicted, observed = jnp.array([0.2, 0.4, 0.6, 0.8]), jnp.array([0.0, 1.0])
    >>> fit = fit_corrected(loss, 0.0, predicted, observed, jnp.array([0, 2]), 0.5)
    >>> round(float(fit.params), 3)
    0.6
    """
    predicted, observed, start = jax.tree.map(_widened, (predicted, observed, start))
    flat_start, unravel = ravel_pytree(jax.tree.map(widened, start))
    labelled, rows = whole_numbers(labelled), len(jax.tree.leaves(predicted)[0])
    if any(len(leaf) != len(labelled) for leaf in jax.tree.leaves(observed)):
        raise ValueError("`observed` must hold one row for each position in `labelled`.")
    if (clusters is None) != (num_clusters is None):
        raise ValueError("Give `clusters` and `num_clusters` together.")
    if chances is None:
        predicted, chances = (
            jax.tree.map(lambda leaf: leaf[:, None], predicted),
            jnp.ones((rows, 1)),
        )
    chances, probabilities = widened(chances), widened(probabilities)
    weights = jnp.ones(rows) if weights is None else widened(weights)

    def by_row(function: Callable[[Array, PyTree], Array], flat: Array) -> Array:
        """Each row's weighted and corrected value of a function of the parameters."""
        of_rows = jax.vmap(function, (None, 0))
        expected = jnp.einsum(
            "ns,ns...->n...", chances, jax.vmap(of_rows, (None, 0))(flat, predicted)
        )
        errors = (of_rows(flat, observed) - expected[labelled]).T / probabilities
        return (expected.at[labelled].add(errors.T).T * weights).T / rows

    def flat_loss(flat: Array, row: PyTree) -> Array:
        return loss(unravel(flat), row)

    def total(flat: Array) -> Array:
        return by_row(flat_loss, flat).sum()

    flat_start = varying_like(flat_start, predicted, observed, chances, weights)
    found, converged = _newton(total, flat_start, max_steps)
    # One more step, from a point that is held fixed, has the derivatives of the minimum itself.
    found = jax.lax.stop_gradient(found)
    found -= jnp.linalg.solve(jax.hessian(total)(found), jax.grad(total)(found))

    scores, is_valid = by_row(jax.grad(flat_loss), found), in_range(labelled, rows).all()
    is_valid &= ((probabilities > 0) & (probabilities <= 1)).all() & (weights >= 0).all()
    is_valid &= (probabilities < 1).any() | (len(labelled) == rows)
    if clusters is not None and num_clusters is not None:
        scores = jax.ops.segment_sum(scores, whole_numbers(clusters), num_clusters)
        is_valid &= in_range(clusters, num_clusters).all()
        # The clusters' scores sum to 0, so no more of them than parameters would show no variance.
        is_valid &= jnp.any(scores != 0, 1).sum() > len(found)
    influence = jnp.linalg.solve(jax.hessian(total)(found), scores.T)
    found, covariance = nan_unless(converged & is_valid, (found, influence @ influence.T))
    errors = unravel(jnp.sqrt(jnp.diag(covariance)))
    return CorrectedFit(unravel(found), covariance, errors, converged & is_valid)


def _widened(leaf: Any) -> Array:
    """Whole numbers stay as they are, to index with."""
    return (
        widened(leaf) if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact) else jnp.asarray(leaf)
    )


def _newton(
    total: Callable[[Array], Array], start: Float[Array, " size"], max_steps: int
) -> tuple[Float[Array, " size"], Bool[Array, ""]]:
    """Labelled rows have negative weights too, so the loss need not be convex: steps go downhill
    along every axis of the Hessian, and are shortened until they gain."""
    tolerance, sizes = jnp.finfo(start.dtype).eps ** (1 / 3), jnp.array(_STEP_SIZES, start.dtype)

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        flat, count, _ = state
        hessian, gradient = jax.hessian(total)(flat), jax.grad(total)(flat)
        scales = jnp.where(jnp.diag(hessian) == 0, 1, abs(jnp.diag(hessian))) ** -0.5
        curvatures, axes = jnp.linalg.eigh(hessian * scales * scales[:, None])
        flattest = 10 * jnp.finfo(start.dtype).eps
        move = scales * (
            axes @ (axes.T @ (scales * gradient) / jnp.maximum(abs(curvatures), flattest))
        )
        is_done = (abs(move) <= tolerance * (1 + abs(flat))).all() & (curvatures[0] > flattest)
        losses = jax.lax.map(lambda size: total(flat - size * move), sizes)
        # Near the minimum, rounding hides what a step gains.
        gains = losses <= total(flat) + 100 * jnp.finfo(start.dtype).eps * abs(total(flat))
        return flat - sizes[jnp.where(gains.any(), gains.argmax(), -1)] * move, count + 1, is_done

    def is_running(state: tuple[Array, Array, Array]) -> Array:
        return (state[1] < max_steps) & ~state[2]

    first = start, *varying_like((jnp.zeros((), int), jnp.zeros((), int)), start)
    flat, _, converged = jax.lax.while_loop(is_running, step, (*first[:2], first[2] > 0))
    return flat, converged
