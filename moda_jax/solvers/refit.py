"""The convex fit of adapters to labelled rows, many ridges and folds at once."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from moda_jax.arrays import widened
from moda_jax.models.adapter import Adapter
from moda_jax.shapes import Array, ArrayLike, Float, Int
from moda_jax.solvers.logistic import checked_features, column_moments, matmul
from moda_jax.solvers.losses import TYPICAL_CURVATURE, cross_entropy
from moda_jax.solvers.proximal import Solution, minimise
from moda_jax.sparse import SparseMatrix


class Ridges(NamedTuple):
    """The precision of a normal prior on each part of an adapter. Infinity holds it fixed.

    Attributes:
        scale, bias, weights: One for each problem, or one for all.

    >>> Ridges(jnp.ones((1, 1)), bias=jnp.ones(1), weights=jnp.array([0.1, 1.0])).weights.shape
    (2,)
    """

    scale: Float[Array, "#heads #problems"]
    bias: Float[Array, "#problems"]
    weights: Float[Array, "#problems"]


@jax.jit
def fit_adapters(
    scores: Float[Array, "rows heads classes"],
    features: Float[Array, "rows features"] | SparseMatrix,
    labels: Int[Array, " rows"],
    row_weights: Float[Array, "rows problems"],
    start: Adapter,
    ridges: Ridges,
    tolerance: float = 1e-6,
    max_steps: int = 500,
) -> Solution[Adapter]:
    """Minimise the summed cross-entropy plus ridges on the distance from `start`.

    The loss is a sum, so one ridge suits any number of labels: few labels stay near `start`, and
    many overrule it. Every array of the result has a last axis of problems, and `outputs` holds
    each row's logits, whatever its weight. There is no reverse mode.

    Args:
        scores: The instrument's logits under each of its heads.
        features: Dense or sparse.
        labels: Each row's class, from 0. One out of range gives NaN, unless it has no weight.
        row_weights: How many labels each row counts as, in each problem.
        start: The adapter to stay near. It has no `weights`.
        ridges: How strongly each of its parts is held there.
        tolerance, max_steps: As for `minimise`.

    >>> scores, features = jnp.zeros((2, 1, 2)), jnp.array([[-1.0], [1.0]])
    >>> start, ridges = Adapter(jnp.ones(1), jnp.zeros(2)), Ridges(*jnp.ones((3, 1)))
    >>> fit = fit_adapters(scores, features, jnp.array([0, 1]), jnp.ones((2, 1)), start, ridges)
    >>> fit.outputs[..., 0].argmax(1).tolist()
    [0, 1]
    """
    if start.weights is not None:
        raise ValueError("`start` must have no `weights`. Add their logits to `scores` instead.")
    features = checked_features(features, labels)
    scores, row_weights = widened(scores), widened(row_weights)
    heads, classes = scores.shape[1:]
    width, problems = features.shape[1], row_weights.shape[1]
    counted = row_weights.max(1) > 0
    count = jnp.maximum(counted.sum(), 1)
    shares = row_weights / jnp.maximum(row_weights.sum(0), 1e-9)

    def uncentred(change: Adapter) -> Array:
        scaled = sum(scores[:, head, :, None] * change.scale[head] for head in range(heads))
        return matmul(features, jnp.asarray(change.weights)) + scaled

    def mean_of(logits: Array) -> Float[Array, "classes problems"]:
        return (shares[:, None] * logits).sum(0)

    shapes = ((heads, problems), (classes, problems), (width, classes, problems))
    ends = np.cumsum([math.prod(shape[:-1]) for shape in shapes])

    # As one array, the parameters take far fewer kernels to compile.
    def packed(*parts: ArrayLike) -> Float[Array, "parameters problems"]:
        full = map(jnp.broadcast_to, parts, shapes)
        return jnp.concatenate([part.reshape(-1, problems) for part in full])

    def unpacked(params: Array) -> Adapter:
        return Adapter(*map(jnp.reshape, jnp.split(params, ends[:-1]), shapes))

    def linear(params: Array) -> Array:
        # Centring on a problem's own rows leaves their mean logit to the bias alone.
        change = unpacked(params)
        logits = uncentred(change)
        return logits - mean_of(logits) + change.bias

    contrasts = scores - scores.mean(2, keepdims=True)
    spread = contrasts.var(0, where=counted[:, None, None]).sum(1)
    variance = column_moments(features)[1] * len(labels) / count
    solution = minimise(
        linear,
        partial(cross_entropy, labels=labels, row_weights=row_weights / count),
        packed(0.0, 0.0, 0.0),
        jnp.broadcast_to(start.logits(scores)[..., None], (len(labels), classes, problems)),
        curvature=TYPICAL_CURVATURE * packed(spread[:, None], 1.0, variance[:, None, None]) + 1e-9,
        l1=jnp.zeros(()),
        l2=packed(*ridges) / count,
        tolerance=tolerance,
        max_steps=max_steps,
    )
    change = unpacked(solution.params)
    bias = start.bias[:, None] + change.bias - mean_of(uncentred(change))
    return Solution(
        Adapter(start.scale[:, None] + change.scale, bias, change.weights), *solution[1:]
    )
