"""Penalised logistic regression, with DSNorm and DSBias, for many problems in one pass."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from moda_jax.arrays import widened
from moda_jax.models.linear import LinearFit
from moda_jax.shapes import Array, ArrayLike, Bool, Float, Int
from moda_jax.solvers.losses import STEEPEST_CURVATURE, TYPICAL_CURVATURE, cross_entropy
from moda_jax.solvers.proximal import minimise
from moda_jax.sparse import SparseMatrix
from moda_jax.transforms import (
    domain_ids,
    domain_means,
    dsbias,
    dsnorm,
    label_frequencies,
)


@partial(jax.jit, static_argnames=("num_classes", "num_domains"))
def fit_logistic(
    features: Float[Array, "rows features"] | SparseMatrix,
    labels: Int[Array, " rows"] | Float[Array, "rows classes"],
    num_classes: int,
    *,
    l1: Float[ArrayLike, "*#features #problems"] | None = None,
    l2: Float[ArrayLike, "*#features #problems"] = 0.0,
    row_weights: Float[ArrayLike, "rows #problems"] | None = None,
    domains: Int[Array, " rows"] | None = None,
    num_domains: int | None = None,
    use_dsnorm: Bool[ArrayLike, "#problems"] = False,
    use_dsbias: Bool[ArrayLike, "#problems"] = False,
    frequencies: Float[ArrayLike, "domains classes *problems"] | None = None,
    tolerance: float = 1e-8,
    max_steps: int = 2000,
) -> LinearFit:
    """Minimise `mean cross-entropy + l1 * |W| + l2 * W**2 / 2`, for each problem.

    Penalties, row weights and the two switches broadcast along a last axis of problems, so
    a grid of penalties by folds is one call and one compilation. The intercept is not penalised,
    and DSBias replaces it. With two classes, the penalty falls on the one vector of log-odds, as
    in scikit-learn. A label or a domain that is out of range gives NaN. There is no reverse mode.

    Args:
        features: Dense or sparse.
        labels: Each row's class, from 0. Or its shares of the classes, which makes it a fractional
            logit; DSBias then needs `frequencies`.
        num_classes: The number of classes.
        l1, l2: The penalties. One of shape `(features, problems)` differs by feature, and an
            infinite `l2` leaves a feature out.
        row_weights: Only their ratios matter. A row of weight zero is unlabelled: it counts towards
            its domain's mean and gets logits, but its label is never read.
        domains: Each row's domain.
        num_domains: The number of domains, which `domains` needs.
        use_dsnorm, use_dsbias: Whether to apply each technique.
        frequencies: DSBias's label frequencies. They default to those of the weighted rows, and so
            are equal in a domain that has none. The paper's oracle gives that domain's true ones.
        tolerance, max_steps: As for `minimise`.

    >>> features, labels = jnp.array([[0.0], [1.0], [2.0], [3.0]]), jnp.array([0, 0, 1, 1])
    >>> fit = fit_logistic(features, labels, 2, l2=jnp.array([0.1, 1.0]))
    >>> fit.logits.argmax(1).T.tolist(), fit.converged.tolist()
    ([[0, 0, 1, 1], [0, 0, 1, 1]], [True, True])
    """
    is_soft = labels.shape[1:] == (num_classes,)
    features = checked_features(features, labels[:, 0] if is_soft else labels)
    rows, width = features.shape
    if jnp.shape(row_weights if row_weights is not None else labels)[:1] != (rows,):
        raise ValueError(f"`row_weights` must start with an axis of the {rows} rows.")
    has_l1 = l1 is not None
    l1, l2 = (jnp.atleast_2d(widened(each))[:, None] for each in (l1 if has_l1 else 0.0, l2))
    row_weights = (
        jnp.ones((rows, 1))
        if row_weights is None
        else jnp.asarray(row_weights, float).reshape(rows, -1)
    )
    (problems,) = jnp.broadcast_shapes(
        *(jnp.shape(each)[-1:] for each in (l1, l2, row_weights, use_dsnorm, use_dsbias))
    )
    row_weights = jnp.broadcast_to(row_weights, (rows, problems))
    domains, num_domains = domain_ids(domains, num_domains, rows)
    has_intercept = jnp.logical_not(use_dsbias)
    outputs = 1 if num_classes == 2 else num_classes

    # An intercept absorbs the pooled mean, and centred features converge much faster.
    absorbs_mean = has_intercept & jnp.logical_not(use_dsnorm)
    shares = jnp.bincount(domains, length=num_domains) / rows

    def centred(values: Array, intercept: ArrayLike = 0.0) -> Array:
        means = domain_means(values, domains, num_domains)
        pooled = (shares[:, None, None] * means).sum(0)
        return dsnorm(values, use_dsnorm * means + absorbs_mean * pooled - intercept, domains)

    def linear(params: tuple[Array, Array]) -> Array:
        weights, intercept = params
        return centred(matmul(features, weights), intercept)

    # Long documents raise many features at once. That one direction can be ten times as stiff
    # as any other, and would set the length of every step. A ridge evens this out by itself.
    stiff = None
    if has_l1:
        lengths = centred(jnp.broadcast_to(row_sums(features)[:, None, None], (rows, 1, problems)))
        lengths /= jnp.sqrt(rows * (lengths**2).sum(0)) + 1e-30
        stiff = STEEPEST_CURVATURE**0.5 * matmul(features.T, lengths)

    if frequencies is None and is_soft:  # NaN, if DSBias asks for them.
        frequencies = jnp.full((num_domains, num_classes), jnp.nan)
    elif frequencies is None:
        counted = partial(weighted_frequencies, labels, num_classes, domains, num_domains)
        frequencies = jax.vmap(counted, in_axes=1, out_axes=2)(row_weights)
    if jnp.shape(frequencies)[:2] != (num_domains, num_classes):
        raise ValueError(f"`frequencies` must be {num_domains} domains by {num_classes} classes.")
    frequencies = jnp.where(use_dsbias, jnp.reshape(frequencies, (num_domains, num_classes, -1)), 1)
    frequencies = jnp.broadcast_to(frequencies, (num_domains, num_classes, problems))
    offset = dsbias(jnp.zeros((rows, num_classes, problems)), frequencies, domains)
    mean, variance = column_moments(features)
    solution = minimise(
        linear,
        partial(cross_entropy, labels=labels, row_weights=row_weights / row_weights.sum(0)),
        (jnp.zeros((width, outputs, problems)), jnp.zeros((outputs, problems))),
        offset[:, 1:] - offset[:, :1] if outputs == 1 else offset,
        curvature=(TYPICAL_CURVATURE * variance[:, None, None], jnp.asarray(TYPICAL_CURVATURE)),
        stiff=(stiff, None),
        l1=(l1, jnp.zeros(())),
        l2=(l2, jnp.where(has_intercept, 0, jnp.inf)),
        tolerance=tolerance,
        max_steps=max_steps,
    )

    def per_class(values: Array) -> Array:
        return jnp.concatenate([-values / 2, values / 2], -2) if outputs == 1 else values

    weights, intercept = solution.params
    intercept -= absorbs_mean * jnp.tensordot(mean, weights, 1, precision="highest")
    return LinearFit(
        per_class(weights), per_class(intercept), per_class(solution.outputs), *solution[2:]
    )


def weighted_frequencies(
    labels: Int[Array, " rows"],
    num_classes: int,
    domains: Int[Array, " rows"],
    num_domains: int,
    row_weights: Float[Array, " rows"],
) -> Float[Array, "domains classes"]:
    """Label frequencies under weights of any scale: the smoothing is half of an average row."""
    weights = row_weights * ((row_weights > 0).sum() / row_weights.sum())
    return label_frequencies(labels, num_classes, domains, num_domains, weights=weights)


def checked_features(features: Any, labels: Int[Array, " rows"]) -> Any:
    """A matrix with a row for each label, in floats that are wide enough to sum."""
    if len(features.shape) != 2 or labels.shape != features.shape[:1]:
        raise ValueError(f"Features of shape {features.shape} do not fit labels of {labels.shape}.")
    return widened(features) if isinstance(features, jax.Array) else features


def matmul(
    features: Float[Array, "rows features"] | SparseMatrix, weights: Float[Array, "features *rest"]
) -> Float[Array, "rows *rest"]:
    if isinstance(features, jax.Array):
        return jnp.tensordot(features, weights, 1, precision="highest")
    return features @ weights


def row_sums(features: Float[Array, "rows features"] | SparseMatrix) -> Float[Array, " rows"]:
    return features.sum(1) if isinstance(features, jax.Array) else features.T.column_sums()


def column_moments(
    features: Float[Array, "rows features"] | SparseMatrix,
) -> tuple[Float[Array, " features"], Float[Array, " features"]]:
    """Each column's mean, and a variance that is kept above zero to scale steps by."""
    if isinstance(features, jax.Array):
        mean, square = features.mean(0), (features**2).mean(0)
    else:
        mean, square = (features.column_sums(power) / features.shape[0] for power in (1, 2))
    return mean, jnp.maximum(square - mean**2, 1e-3 * square + 1e-12)
