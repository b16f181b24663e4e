"""The techniques of *Modular Domain Adaptation* (section 3), as pure functions.

Each works under `jit`, `vmap` and `grad`. `domains` holds one integer per row; leave it
out when all rows come from one domain.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, overload

import jax
import jax.numpy as jnp

from moda_jax.shapes import Array, ArrayLike, Float, Int
from moda_jax.sparse import SparseMatrix


@partial(jax.jit, static_argnames=("num_classes", "num_domains"))
def label_frequencies(
    labels: Int[ArrayLike, " rows"],
    num_classes: int,
    domains: Int[ArrayLike, " rows"] | None = None,
    num_domains: int | None = None,
    *,
    weights: Float[ArrayLike, " rows"] | None = None,
    smoothing: float = 0.5,
) -> Float[Array, "*domains classes"]:
    """Each class's share of the labels, per domain if `domains` is given.

    `smoothing` is added to every count, so that a class that the sample lacks can still
    be predicted.

    >>> label_frequencies(jnp.array([0, 0, 0]), 2).tolist()
    [0.875, 0.125]
    """
    counts = jax.nn.one_hot(labels, num_classes)
    if weights is not None:
        counts *= jnp.asarray(weights)[:, None]
    totals = (
        counts.sum(0)
        if domains is None
        else jax.ops.segment_sum(counts, domains, required_num_domains(num_domains))
    )
    return smoothed_shares(totals, smoothing)


def smoothed_shares(counts: Any, smoothing: float = 0.5) -> Float[Any, "*domains classes"]:
    """Counts of classes, in NumPy or JAX, as shares after `smoothing` is added to each."""
    return (counts + smoothing) / (counts + smoothing).sum(-1, keepdims=True)


@partial(jax.jit, static_argnames="num_domains")
def domain_means(
    features: Float[Array, "rows *features"] | SparseMatrix,
    domains: Int[ArrayLike, " rows"] | None = None,
    num_domains: int | None = None,
) -> Float[Array, "*domains_features"]:
    """The mean row, per domain if `domains` is given. An empty domain's is zero.

    >>> domain_means(jnp.array([[1.0], [3.0], [8.0]]), jnp.array([0, 0, 1]), 2).tolist()
    [[2.0], [8.0]]
    """
    if domains is None:
        return domain_means(features, jnp.zeros(features.shape[0], int), 1)[0]
    num_domains = required_num_domains(num_domains)
    if isinstance(features, jax.Array):
        totals = jax.ops.segment_sum(features, domains, num_domains)
    else:
        totals = (features.T @ jax.nn.one_hot(domains, num_domains)).T
    sizes = jnp.maximum(jnp.bincount(domains, length=num_domains), 1)
    return totals / jnp.expand_dims(sizes, range(1, totals.ndim))


@jax.jit
def dsbias(
    logits: Float[Array, "rows classes *rest"],
    frequencies: Float[Array, "*domains_classes"],
    domains: Int[ArrayLike, " rows"] | None = None,
) -> Float[Array, "rows classes *rest"]:
    """Domain-specific bias (equation 5): `logits + log(frequencies[domain])`.

    >>> jax.nn.softmax(dsbias(jnp.zeros((1, 2)), jnp.array([0.75, 0.25]))).round(2).tolist()
    [[0.75, 0.25]]
    """
    return logits + _per_row(jnp.log(frequencies), domains)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CentredMatrix:
    """A sparse matrix less its domains' means, never made dense.

    Its product uses `(X - mean[d]) @ W = X @ W - (mean @ W)[d]`.
    """

    matrix: SparseMatrix
    means: Float[Array, "*domains features"]
    domains: Int[ArrayLike, " rows"] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __matmul__(self, dense: Float[Array, "features *rest"]) -> Float[Array, "rows *rest"]:
        return dsnorm(self.matrix @ dense, jnp.tensordot(self.means, dense, 1), self.domains)


@overload
def dsnorm(
    features: SparseMatrix, means: Array, domains: ArrayLike | None = None
) -> CentredMatrix: ...
@overload
def dsnorm(features: Array, means: Array, domains: ArrayLike | None = None) -> Array: ...
@jax.jit
def dsnorm(
    features: Float[Array, "rows *features"] | SparseMatrix,
    means: Float[Array, "*domains_features"],
    domains: Int[ArrayLike, " rows"] | None = None,
) -> Float[Array, "rows *features"] | CentredMatrix:
    """Domain-specific normalisation (equation 6): `features - means[domain]`.

    A linear head commutes with it, so it may be applied to that head's logits instead.
    The means are an argument, so a row's result does not depend on its batch.

    >>> dsnorm(jnp.array([[1.0], [3.0]]), jnp.array([2.0])).tolist()
    [[-1.0], [1.0]]
    """
    if isinstance(features, jax.Array):
        return features - _per_row(means, domains)
    return CentredMatrix(features, means, domains)


@jax.custom_vjp
def reverse_gradient(
    x: Float[Array, "*shape"], strength: Float[ArrayLike, ""] = 1.0
) -> Float[Array, "*shape"]:
    """The identity, whose gradient is multiplied by `-strength` (Ganin et al. 2016).

    >>> float(jax.grad(lambda x: 3 * reverse_gradient(x, 0.5))(1.0))
    -1.5
    """
    return x


reverse_gradient.defvjp(
    lambda x, strength: (x, strength),
    lambda strength, cotangent: ((-strength * cotangent).astype(cotangent.dtype), None),
)


def _per_row(values: Array, domains: ArrayLike | None) -> Array:
    return values if domains is None else values[domains]


def required_num_domains(num_domains: int | None) -> int:
    if num_domains is None:
        raise ValueError("`domains` needs `num_domains`, since shapes must be known under `jit`.")
    return num_domains
