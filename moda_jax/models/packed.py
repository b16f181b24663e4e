"""Several documents in each row of a batch, and how to pool them apart again."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp

from moda_jax.arrays import exact_products, nan_unless, whole_numbers, widened
from moda_jax.shapes import Array, Bool, Float, Int


class Packed(NamedTuple):
    """Rows of tokens, each of which holds one or more documents end to end.

    Attributes:
        tokens: Each token's number in the vocabulary.
        segments: Each token's document, numbered in order from 0 within its row, and -1 on
            padding. This is not an attention mask: see `from_mask`.
        positions: Each token's place in its document, from 0.

    >>> Packed.from_mask(jnp.array([[7, 8, 0]]), jnp.array([[1, 1, 0]])).segments.tolist()
    [[0, 0, -1]]
    """

    tokens: Int[Array, "*steps rows length"]
    segments: Int[Array, "*steps rows length"]
    positions: Int[Array, "*steps rows length"]

    @staticmethod
    def from_mask(
        input_ids: Int[Array, "rows length"], attention_mask: Int[Array, "rows length"]
    ) -> Packed:
        """One document in each row, from what a Hugging Face tokenizer gives.

        Args:
            input_ids: The tokens, padded on either side.
            attention_mask: 1 on tokens, and 0 on padding. With other values, a model gives NaN.
        """
        if jnp.shape(input_ids) != jnp.shape(attention_mask):
            raise ValueError("`input_ids` and `attention_mask` must have one shape.")
        is_token = jnp.asarray(attention_mask) != 0
        is_mask = (is_token == attention_mask).all(-1, keepdims=True)
        tokens = jnp.where(is_mask, jnp.where(is_token, whole_numbers(input_ids), 0), -1)
        return Packed(tokens, is_token.astype(int) - 1, jnp.maximum(is_token.cumsum(-1) - 1, 0))

    @property
    def slots(self) -> int:
        """The number of documents that each row has room for."""
        return slots_in(self.tokens.shape[-1])


def slots_in(length: int) -> int:
    """The most documents that a row of this length holds."""
    return max(1, length // 8)


def membership(segments: Int[Array, "rows length"], slots: int) -> Bool[Array, "rows slots length"]:
    return segments[:, None, :] == jnp.arange(slots)[:, None]


def checked(
    pooled: Float[Array, "rows slots width"], segments: Int[Array, "rows length"]
) -> Float[Array, "rows slots width"]:
    """NaN for a row whose documents are more than its slots, or not numbered in order from 0.

    An attention mask that is given as `segments` is such a row, unless it is padded on the left:
    it then reads as two documents.
    """
    if not jnp.issubdtype(jnp.result_type(segments), jnp.signedinteger):
        raise TypeError("`segments` must be signed integers. For a mask, see `Packed.from_mask`.")
    latest = jax.lax.cummax(jnp.maximum(segments, -1), 1)
    in_order = (jnp.diff(latest, prepend=-1) <= 1) & ((segments == latest) | (segments < 0))
    is_valid = (in_order & (segments < pooled.shape[1])).all(1)
    return nan_unless(is_valid[:, None, None], pooled)


def mean_pool(
    states: Float[Array, "rows length width"], segments: Int[Array, "rows length"], slots: int
) -> Float[Array, "rows slots width"]:
    """Each document's mean state. An empty slot's is zero.

    Args:
        states: A vector for each token.
        segments: As in `Packed`. A row gets NaN if they are out of order, or pass `slots`.
        slots: The most documents in a row.

    >>> mean_pool(jnp.array([[[1.0], [3.0], [9.0]]]), jnp.array([[0, 0, -1]]), 2).tolist()
    [[[2.0], [0.0]]]
    """
    states = widened(states)
    members = membership(segments, slots).astype(states.dtype)
    shares = members / jnp.maximum(members.sum(-1, keepdims=True), 1)
    return checked(jnp.matmul(shares, states, precision="highest"), segments)


def max_pool(
    states: Float[Array, "rows length width"], segments: Int[Array, "rows length"], slots: int
) -> Float[Array, "rows slots width"]:
    """Each document's greatest value in each column. An empty slot's is zero.

    Args:
        states: A vector for each token.
        segments: As in `Packed`. A row gets NaN if they are out of order, or pass `slots`.
        slots: The most documents in a row.

    >>> max_pool(jnp.array([[[-1.0], [-3.0], [9.0]]]), jnp.array([[0, 0, -1]]), 2).tolist()
    [[[-1.0], [0.0]]]
    """
    states = widened(states)
    pool = jax.vmap(lambda values, numbers: jax.ops.segment_max(values, numbers, slots))
    greatest = pool(jax.lax.stop_gradient(states), segments)
    # As a mean over the winners, the gradient is a product and not a slow scatter.
    wins = states == jax.vmap(lambda values, numbers: values[numbers])(greatest, segments)
    members = membership(segments, slots).astype(states.dtype)
    winners = jnp.where(wins | (jnp.isnan(states) & (segments >= 0)[..., None]), states, 0)
    with exact_products():
        totals, counts = members @ winners, members @ wins.astype(states.dtype)
    return checked(totals / jnp.maximum(counts, 1), segments)
