"""The techniques of *Modular Domain Adaptation* (section 3), as pure functions.

`domains` holds one integer per row, from 0. Leave it out when all rows come from one domain.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, overload

import jax
import jax.numpy as jnp

from moda_jax.arrays import (
    Tree,
    in_range,
    nan_unless,
    rows_at,
    varying_like,
    whole_numbers,
    widened,
)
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

    A label or a domain that is out of range gives NaN, unless its row has weight zero.

    Args:
        labels: Each row's class, from 0.
        num_classes: The number of classes.
        domains: Each row's domain.
        num_domains: The number of domains, which `domains` needs.
        weights: How many rows each row counts as.
        smoothing: Added to every count, so that a class that the sample lacks can be predicted.

    >>> label_frequencies(jnp.array([0, 0, 0]), 2).tolist()
    [0.875, 0.125]
    """
    ids, count = domain_ids(domains, num_domains, jnp.size(labels))
    weights = jnp.ones(len(ids)) if weights is None else widened(weights)
    if not jnp.shape(labels) == weights.shape == ids.shape:
        raise ValueError(
            "`labels` and `weights` must each have one axis, with a value for each row."
        )
    members = jax.nn.one_hot(whole_numbers(labels), num_classes, dtype=weights.dtype)
    totals = jax.ops.segment_sum(members * weights[:, None], ids, count)
    is_counted = in_range(labels, num_classes) & in_range(ids, count) & (weights > 0)
    shares = nan_unless((is_counted | (weights == 0)).all(), smoothed_shares(totals, smoothing))
    return shares[0] if domains is None else shares


def smoothed_shares(counts: Any, smoothing: float = 0.5) -> Float[Any, "*domains classes"]:
    """Counts of classes, in NumPy or JAX, as shares after `smoothing` is added to each."""
    return (counts + smoothing) / (counts + smoothing).sum(-1, keepdims=True)


@partial(jax.jit, static_argnames="num_domains")
def domain_means(
    features: Float[Array, "rows *features"] | SparseMatrix,
    domains: Int[ArrayLike, " rows"] | None = None,
    num_domains: int | None = None,
) -> Float[Array, "*domains_features"]:
    """The mean row, per domain if `domains` is given, in floats of at least 32 bits.

    An empty domain's mean is zero. A domain that is out of range makes every mean NaN.

    Args:
        features: An array with rows first, or a sparse matrix.
        domains: Each row's domain.
        num_domains: The number of domains, which `domains` needs.

    >>> domain_means(jnp.array([[1.0], [3.0], [8.0]]), jnp.array([0, 0, 1]), 2).tolist()
    [[2.0], [8.0]]
    """
    ids, count = domain_ids(domains, num_domains, features.shape[0])
    if isinstance(features, jax.Array):
        totals = jax.ops.segment_sum(widened(features), ids, count)
    else:
        totals = (features.T @ jax.nn.one_hot(ids, count, dtype=jnp.float32)).T
    sizes = jnp.maximum(jnp.bincount(ids, length=count), 1).astype(totals.dtype)
    sizes = nan_unless(in_range(ids, count).all(), sizes)
    means = totals / jnp.expand_dims(sizes, range(1, totals.ndim))
    return means[0] if domains is None else means


@jax.jit
def dsbias(
    logits: Float[Array, "rows classes *rest"],
    frequencies: Float[Array, "*domains_classes"],
    domains: Int[ArrayLike, " rows"] | None = None,
) -> Float[Array, "rows classes *rest"]:
    """Domain-specific bias (equation 5): `logits + log(frequencies[domain])`.

    A row gets NaN if `frequencies` lacks its domain. For an unseen domain, give that domain's own
    frequencies and no `domains`.

    Args:
        logits: Classes are the axis after the rows, or the only axis of a single row.
        frequencies: Each class's share, in each domain if `domains` is given. Further axes match
            those of `logits` that follow the classes.
        domains: Each row's domain.

    >>> jax.nn.softmax(dsbias(jnp.zeros((1, 2)), jnp.array([0.75, 0.25]))).round(2).tolist()
    [[0.75, 0.25]]
    """
    row_axes = min(1, logits.ndim - 1) if domains is None else jnp.ndim(domains)
    row, own = logits.shape[row_axes:], frequencies.shape[domains is not None :]
    if not own or own != row[: len(own)] or not _fits(domains, logits):
        raise _mismatch("frequencies", frequencies, logits, domains)
    bias = _per_row(jnp.log(widened(frequencies)), domains)
    bias = jnp.expand_dims(bias, range(bias.ndim, bias.ndim + len(row) - len(own)))
    return (logits + bias).astype(jnp.result_type(logits, float))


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
        means = jnp.tensordot(self.means, dense, 1, precision="highest")
        return self.matrix @ dense - _per_row(means, self.domains)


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

    A linear head commutes with it, so it may be applied to that head's logits instead. A row gets
    NaN if `means` lacks its domain. For an unseen domain, give its own mean and no `domains`.

    Args:
        features: An array, or a sparse matrix, which then stays sparse and offers `@`.
        means: From `domain_means`. They are an argument so that no row depends on its batch.
        domains: Each row's domain.

    >>> dsnorm(jnp.array([[1.0], [3.0]]), jnp.array([2.0])).tolist()
    [[-1.0], [1.0]]
    """
    row_axes = min(1, len(features.shape) - 1) if domains is None else jnp.ndim(domains)
    row, own = features.shape[row_axes:], means.shape[domains is not None :]
    has_axes = len(own) <= len(row) if domains is None else len(own) == len(row)
    if not (has_axes and own[-1:] in ((), row[-1:]) and _fits(domains, features)):
        raise _mismatch("means", means, features, domains)
    if isinstance(features, jax.Array):
        centred = widened(features) - _per_row(means, domains)
        return centred.astype(jnp.result_type(features, float))
    return CentredMatrix(features, means, domains)


def reverse_gradient(x: Tree, strength: Float[ArrayLike, ""] = 1.0) -> Tree:
    """The identity, whose gradient is multiplied by `-strength` (Ganin et al. 2016).

    Args:
        x: An array, or any pytree of arrays.
        strength: 0 stops the gradient, and 1 reverses it in full.

    >>> float(jax.grad(lambda x: 3 * reverse_gradient(x, 0.5))(1.0))
    -1.5
    """

    def reversed_leaf(leaf: Array) -> Array:
        is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
        return _scale_gradient(varying_like(leaf, strength), -1.0 * strength) if is_float else leaf

    return jax.tree.map(reversed_leaf, x)


@jax.custom_jvp
def _scale_gradient(x: Array, factor: Float[ArrayLike, ""]) -> Array:
    return x


_scale_gradient.defjvps(lambda tangent, _, x, factor: (factor * tangent).astype(x.dtype), None)


def domain_ids(
    domains: Int[ArrayLike, " rows"] | None, num_domains: int | None, rows: int
) -> tuple[Int[Array, " rows"], int]:
    """Each row's domain and the number of domains. With no `domains` there is one."""
    if domains is None:
        return jnp.zeros(rows, int), 1
    if num_domains is None:
        raise ValueError("`domains` needs `num_domains`, since shapes must be known under `jit`.")
    if jnp.shape(domains) != (rows,):
        raise ValueError(f"`domains` has the shape {jnp.shape(domains)}, for {rows} rows.")
    return whole_numbers(domains), num_domains


def _fits(domains: ArrayLike | None, rows: Any) -> bool:
    return domains is None or jnp.shape(domains) == rows.shape[: jnp.ndim(domains)]


def _per_row(values: Array, domains: ArrayLike | None) -> Array:
    return values if domains is None else rows_at(values, domains)


def _mismatch(name: str, values: Array, rows: Any, domains: ArrayLike | None) -> ValueError:
    how = "no `domains`" if domains is None else f"`domains` of shape {jnp.shape(domains)}"
    return ValueError(
        f"`{name}` of shape {values.shape} do not fit rows of shape {rows.shape} with {how}. They "
        "start with an axis of domains exactly if `domains` is given."
    )
