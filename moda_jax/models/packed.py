"""Several documents in each row of a batch, and how to pool them apart again."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp

from moda_jax.shapes import Array, Bool, Float, Int


class Packed(NamedTuple):
    """`segments` numbers a row's documents from 0, and is -1 on padding.

    `positions` restart at 0 with each document.
    """

    tokens: Int[Array, "*steps rows length"]
    segments: Int[Array, "*steps rows length"]
    positions: Int[Array, "*steps rows length"]

    @property
    def slots(self) -> int:
        return slots_in(self.tokens.shape[-1])


def slots_in(length: int) -> int:
    """The most documents that a row of this length holds."""
    return max(1, length // 8)


def membership(segments: Int[Array, "rows length"], slots: int) -> Bool[Array, "rows slots length"]:
    return segments[:, None, :] == jnp.arange(slots)[:, None]


def mean_pool(
    states: Float[Array, "rows length width"], segments: Int[Array, "rows length"], slots: int
) -> Float[Array, "rows slots width"]:
    """Each document's mean state. An empty slot's is zero.

    >>> mean_pool(jnp.array([[[1.0], [3.0], [9.0]]]), jnp.array([[0, 0, -1]]), 2).tolist()
    [[[2.0], [0.0]]]
    """
    members = membership(segments, slots)
    shares = members / jnp.maximum(members.sum(-1, keepdims=True), 1)
    return jnp.matmul(shares, states, precision="highest")


def max_pool(
    states: Float[Array, "rows length width"], segments: Int[Array, "rows length"], slots: int
) -> Float[Array, "rows slots width"]:
    """Each document's greatest value in each column. An empty slot's is zero.

    >>> max_pool(jnp.array([[[-1.0], [-3.0], [9.0]]]), jnp.array([[0, 0, -1]]), 2).tolist()
    [[[-1.0], [0.0]]]
    """
    pool = jax.vmap(lambda values, numbers: jax.ops.segment_max(values, numbers, slots))
    greatest = pool(jax.lax.stop_gradient(states), segments)
    # As a mean over the winners, the gradient is a product and not a slow scatter.
    wins = states == jax.vmap(lambda values, numbers: values[numbers])(greatest, segments)
    members = membership(segments, slots).astype(states.dtype)
    totals = jnp.matmul(members, jnp.where(wins, states, 0), precision="highest")
    return totals / jnp.maximum(members @ wins.astype(states.dtype), 1)
